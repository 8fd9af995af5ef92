"""The round trip of a path.

One fresh process reads the file as the original, and converts it. Others then verify the file
itself and its conversions.
"""

from __future__ import annotations

import textwrap
from dataclasses import replace
from typing import Callable

from ..bundle.folder import Bundle
from ..bundle.job import FileRequest, Reply
from ..bundle.manifest import Artifact
from ..bundle.observation import FIRST
from ..bundle.outcome import Outcome
from ..bundle.tree import Tree
from ..explain import experiments
from ..findings import kinds
from ..formats import registry, table
from ..formats.base import Format
from ..pipeline import user_files
from ..pipeline.dispatch import Attempt, Dispatcher
from ..pipeline.request import Request, UserPath
from ..pipeline.surroundings import leaving_no_trace
from ..results import Report, SetupError, UsageError
from ..subjects import inputs
from . import conclusion


def check(
    bundle: Bundle,
    path: UserPath,
    given: Tree,
    request: Request,
    keep: Callable[[list[Artifact]], None] | None = None,
    compares_here: bool = True,
) -> Report:
    """Checks the file at `path`. `keep` makes a baseline, and is called if nothing failed.

    With `compares_here`, a file that `load_in` sends elsewhere must answer there as it does here.
    """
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

        reply, targets = _read_as_original(file, given, request, bundle, dispatcher, is_baseline)
        own_formats = _own_formats(file, request, is_baseline) if targets else []
        for artifact in own_formats:
            dispatcher.submit(artifact, targets=targets)
        for converted in reply.artifacts:
            # The file itself has the first position.
            dispatcher.submit(replace(converted, position=converted.position + 1))

        attempts_here = []
        if request.load_in and compares_here and not is_baseline:
            attempts_here = [_verify_here(artifact, dispatcher) for artifact in own_formats]
        attempts_there = _held_to_python(dispatcher.attempts(), attempts_here, bundle, dispatcher)
        attempts = []
        for attempt in [*attempts_there, *attempts_here]:
            if attempt.artifact and attempt.artifact.copied:
                outcome = user_files.with_users_path(path, attempt.outcome, file, bundle)
                attempt = replace(attempt, outcome=outcome)
            attempts.append(attempt)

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
) -> tuple[Reply, list[str | None]]:
    """Has the first interpreter that runs the file record it in the bundle, and convert it.

    Returns its reply, and that interpreter with those after it. The dispatcher gets the outcomes of
    those before it.
    """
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
    targets = request.load_targets
    while targets:
        reply = user_files.read(file, asked, targets[0], request, dispatcher)
        if reply.outcome.passed:
            break
        dispatcher.submit(replace(file, outcome=reply.outcome), targets=[targets.pop(0)])
    bundle.read_manifest()
    bundle.description = reply.description
    return reply, targets


def _verify_here(artifact: Artifact, dispatcher: Dispatcher) -> Attempt:
    """Only other answers fail here. That the file runs here too was not asked."""
    device = dispatcher.device_for(artifact)
    try:
        outcome = dispatcher.start("verify", artifact, None, device)().outcome
    except SetupError as error:
        outcome = Outcome.not_run(error)
    # Without a headline, nothing has raised or crashed: the outcome is one of the comparison.
    if outcome.headline and outcome.call in (None, FIRST):
        problem = textwrap.shorten(f"{outcome.headline}: {outcome.detail}", 200).rstrip(":")
        outcome = replace(
            Outcome.skipped("it does not run in this interpreter"),
            findings=[kinds.NotComparedHere(problem)],
            loaded_with=outcome.loaded_with,
        )
    return Attempt(artifact.name, outcome, device, None, artifact)


def _held_to_python(
    attempts: list[Attempt], attempts_here: list[Attempt], bundle: Bundle, dispatcher: Dispatcher
) -> list[Attempt]:
    """Repeats each load that fell back on a session, without that way out if Python loads it here.

    A script that works in this interpreter would otherwise break in the other after a green check.
    """
    passed_here = [attempt for attempt in attempts_here if attempt.outcome.passed]
    if not passed_here or any(map(_needed_a_session, passed_here)):
        return attempts
    held = []
    for attempt in attempts:
        if _needed_a_session(attempt):
            bundle.update_manifest(loads_in_python=True)
            attempt = dispatcher.verify_again(attempt)
        held.append(attempt)
    return held


def _needed_a_session(attempt: Attempt) -> bool:
    return any(isinstance(finding, kinds.OnlyInSession) for finding in attempt.outcome.findings)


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


def _own_formats(file: Artifact, request: Request, is_baseline: bool) -> list[Artifact]:
    """The ways to verify the file as it is. The user may have asked only for conversions of it."""
    artifacts = []
    if is_baseline or not request.formats or file.name in request.format_names:
        artifacts.append(file)
    if _is_also_loaded_as_graph(file, request):
        artifacts.append(user_files.as_saved_model(file, request))
    return artifacts


def _is_also_loaded_as_graph(file: Artifact, request: Request) -> bool:
    """Whether a SavedModel that Keras loads is to be checked as a plain `saved_model` too."""
    return file.name == "keras_saved_model" and "saved_model" in request.format_names
