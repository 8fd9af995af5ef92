"""The round trip of a path.

One fresh process reads the file as the original, and converts it. Others then verify the file
itself and its conversions.
"""

from __future__ import annotations

from dataclasses import replace
from typing import Callable

from ..bundle.folder import Bundle
from ..bundle.job import FileRequest, Reply
from ..bundle.manifest import Artifact
from ..bundle.tree import Tree
from ..explain import experiments
from ..formats import registry, table
from ..formats.base import Format
from ..pipeline import user_files
from ..pipeline.dispatch import Attempt, Dispatcher
from ..pipeline.request import Request, UserPath
from ..pipeline.surroundings import leaving_no_trace
from ..results import Report, UsageError
from ..subjects import inputs
from . import conclusion


def check(
    bundle: Bundle,
    path: UserPath,
    given: Tree,
    request: Request,
    keep: Callable[[list[Artifact]], None] | None = None,
) -> Report:
    """Checks the file at `path`. `keep` makes a baseline, and is called if nothing failed."""
    is_baseline = keep is not None
    with leaving_no_trace(request), Dispatcher(bundle, request, is_confined=True) as dispatcher:
        if request.batches > 1 and not is_baseline:
            raise UsageError("batches= needs a model or a builder, not a path")
        if request.rebuild:
            raise UsageError("rebuild= needs a model or a builder, not a path")
        file = user_files.copy_in(path, request, bundle)
        if file.outcome:
            attempt = Attempt(file.name, file.outcome, request.load_device)
            return conclusion.report(bundle, [attempt], request)

        reply = _read_as_original(file, given, request, bundle, dispatcher, is_baseline)
        if reply.outcome.passed:
            _submit_own_formats(file, request, dispatcher, is_baseline)
        else:
            outcome = user_files.with_users_path(path, reply.outcome, file, bundle)
            dispatcher.submit(replace(file, outcome=outcome))
        for converted in reply.artifacts:
            # The file itself has the first position.
            dispatcher.submit(replace(converted, position=converted.position + 1))

        attempts = dispatcher.attempts()
        if any(attempt.outcome.failed for attempt in attempts):
            experiments.explain(attempts, bundle, request)
            bundle.seal(dispatcher.artifacts)
        elif keep:
            keep(dispatcher.artifacts)
    return conclusion.report(bundle, attempts, request, reply.findings)


def _read_as_original(
    file: Artifact,
    given: Tree,
    request: Request,
    bundle: Bundle,
    dispatcher: Dispatcher,
    is_baseline: bool,
) -> Reply:
    """Has the first of the interpreters record the file in the bundle, and convert it."""
    user_files.write_given(inputs.unpack_batches(given, request.batches), request, bundle)
    conversions = _formats_to_convert_to(file, request, is_baseline)
    asked = FileRequest(
        formats=[registry.store(format) for format in conversions],
        named=bool(request.formats),
        lenient=request.lenient,
        method=request.method,
        random_outputs=request.random_outputs,
        is_reference=is_baseline,
    )
    reply = user_files.read(file, asked, request.load_targets[0], request, dispatcher)
    bundle.read_manifest()
    bundle.description = reply.description
    return reply


def _formats_to_convert_to(file: Artifact, request: Request, is_baseline: bool) -> list[Format]:
    """Returns the formats that were asked for, or the defaults, without those that the file has."""
    # A trained file is large, so its baseline holds no conversion that was not asked for.
    if is_baseline and not request.formats:
        return []
    own_names = [file.name]
    if _is_also_loaded_as_graph(file, request):
        own_names.append("saved_model")
    formats = []
    for chosen in request.formats or registry.SERVING:
        if table.name_of(chosen) not in own_names:
            formats.append(table.resolve(chosen))
    return formats


def _submit_own_formats(
    file: Artifact, request: Request, dispatcher: Dispatcher, is_baseline: bool
) -> None:
    """Has the file verified as it is, unless the user has asked only for conversions of it."""
    if is_baseline or not request.formats or file.name in request.format_names:
        dispatcher.submit(file)
    if _is_also_loaded_as_graph(file, request):
        dispatcher.submit(user_files.as_saved_model(file, request))


def _is_also_loaded_as_graph(file: Artifact, request: Request) -> bool:
    """Whether a SavedModel that Keras loads is to be checked as a plain `saved_model` too."""
    return file.name == "keras_saved_model" and "saved_model" in request.format_names
