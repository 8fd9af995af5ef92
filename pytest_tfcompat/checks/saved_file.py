"""A path as the subject. One fresh process reads the file as the original, and others verify it."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, Callable

from ..bundle.folder import Bundle
from ..bundle.job import FileRequest
from ..bundle.manifest import Artifact
from ..explain import experiments
from ..formats import registry, table
from ..pipeline import user_files
from ..pipeline.dispatch import Attempt, Dispatcher
from ..pipeline.request import Request
from ..pipeline.surroundings import leaving_no_trace
from ..results import Report, UsageError
from ..subjects import inputs
from . import conclusion


def check(
    bundle: Bundle,
    path: Any,
    given: Any,
    request: Request,
    keep: Callable[[list[Artifact]], None] | None = None,
) -> Report:
    """`keep` is for a baseline, and is called if nothing failed."""
    with leaving_no_trace(request), Dispatcher(bundle, request, is_confined=True) as dispatcher:
        if request.batches > 1 and keep is None:
            raise UsageError("batches= needs a model or a builder, not a path")
        if request.rebuild:
            raise UsageError("rebuild= needs a model or a builder, not a path")
        file = user_files.copy_in(path, request, bundle)
        if file.outcome:
            attempt = Attempt(file.name, file.outcome, request.load_device)
            return conclusion.report(bundle, [attempt], request)
        user_files.write_given(inputs.unpack_batches(given, request.batches), request, bundle)
        asked = _file_request(file, request, is_reference=keep is not None)
        reply = user_files.read(file, asked, request.load_targets[0], request, dispatcher)
        bundle.read_manifest()
        bundle.description = reply.description
        if not reply.outcome.passed:
            outcome = user_files.about(path, reply.outcome, file, bundle)
            dispatcher.submit(replace(file, outcome=outcome))
        elif keep or file.name in map(table.name_of, request.formats or [file.name]):
            dispatcher.submit(file)
        if reply.outcome.passed and _is_also_served(file, request):
            dispatcher.submit(user_files.as_saved_model(file, request))
        for converted in reply.artifacts:
            dispatcher.submit(replace(converted, position=converted.position + 1))
        attempts = dispatcher.attempts()
        if any(attempt.outcome.failed for attempt in attempts):
            experiments.explain(attempts, bundle, request)
            bundle.seal(dispatcher.artifacts)
        elif keep:
            keep(dispatcher.artifacts)
    return conclusion.report(bundle, attempts, request, reply.findings)


def _is_also_served(file: Artifact, request: Request) -> bool:
    asked = map(table.name_of, request.formats or ())
    return file.name == "keras_saved_model" and "saved_model" in asked


def _file_request(file: Artifact, request: Request, is_reference: bool) -> FileRequest:
    # A trained file is large, so its baseline holds no conversion that was not asked for.
    formats = request.formats or (() if is_reference else registry.SERVING)
    own = [file.name, *["saved_model"] * _is_also_served(file, request)]
    others = [table.resolve(one) for one in formats if table.name_of(one) not in own]
    stored, named = list(map(registry.store, others)), bool(request.formats)
    options = request.lenient, request.method, request.random_outputs
    return FileRequest(stored, named, *options, is_reference)
