"""Two models, each with its own weights: records the reference, and holds the subject to it."""

from __future__ import annotations

import contextlib
from dataclasses import replace
from pathlib import Path
from typing import Any

from .. import versions
from ..bundle.folder import Bundle, temporary
from ..bundle.job import FileRequest, Reply
from ..bundle.manifest import Artifact, Match
from ..bundle.outcome import Outcome
from ..bundle.ports import Ports
from ..formats import table
from ..pipeline import match, placement, prepare, reference, save, user_files
from ..pipeline.dispatch import Attempt, Dispatcher
from ..pipeline.request import Request, interpreters, is_builder, is_path
from ..pipeline.surroundings import leaving_no_trace
from ..results import NOT_CHECKED, UNCHECKED, Report, UsageError
from ..subjects import inputs
from ..subjects.base import Subject
from ..subjects.description import describe
from ..subjects.inputs.arrange import ports_of
from ..subjects.kinds import adapt
from . import conclusion, roundtrip

__tracebackhide__ = True
#: The formats of the results: the comparison, and a reference that could not be run.
MATCH, REFERENCE = "match", "reference"


def check(
    subject: Any, old: Any, given: Any, request: Request, reference_in: Any, parent: Path | None
) -> Report:
    place = _place(reference_in, subject, old, request)
    unchecked = roundtrip.without_gpu(replace(request, formats=[MATCH]))
    if unchecked is not None:
        return unchecked
    request = placement.resolved(request, old if is_path(subject) else subject)
    with contextlib.ExitStack() as stack:
        bundle = stack.enter_context(temporary(parent, request.device))
        stack.enter_context(leaving_no_trace(request))
        dispatcher = Dispatcher(bundle, request, reference_in=place, is_confined=True)
        stack.enter_context(dispatcher)
        file = user_files.copy_in(subject, request, bundle) if is_path(subject) else None
        if file and file.outcome:
            return conclusion.report(
                bundle, [Attempt(MATCH, file.outcome, request.device)], request
            )
        live, given = (None, given) if file else live_model(subject, given, request)
        if is_path(old) or place:
            old_file = _as_artifact(old, request, bundle)
            reply = _read(old_file, live, given, place, request, bundle, dispatcher)
            if not reply.outcome.passed:
                return _without_reference(old, old_file, reply.outcome, place, request, bundle)
        else:
            old_file, reply = None, _record(old, live, given, request, bundle)
        bundle.description = reply.description
        if live is not None:
            attempts = [of_live(MATCH, live, bundle, request)]
        else:
            assert file is not None
            attempts = of_file(MATCH, subject, file, old_file, request, bundle, dispatcher)
    return conclusion.report(bundle, attempts, request, reply.findings)


def live_model(model: Any, given: Any, request: Request) -> tuple[Subject, Any]:
    """The subject, and the inputs: those given, or else a builder's."""
    model, own_inputs = adapt.build(model) if is_builder(model) else (model, None)
    subject = adapt.adapt_to_match(model, request.method, None, None)
    return subject, own_inputs if given is None else given


def of_live(name: str, subject: Subject, bundle: Bundle, request: Request) -> Attempt:
    # The manifest has the tolerances by output path, which only the reference could work out.
    outcome = match.verify_model(subject, bundle, request.allow)
    flavour = subject.keras_flavour()
    runtime = versions.runtime(flavour, with_keras=flavour is not None)
    return Attempt(name, replace(outcome, loaded_with=runtime), request.device, of_two_models=True)


def of_file(
    name: str,
    path: Any,
    file: Artifact,
    old: Artifact | None,
    request: Request,
    bundle: Bundle,
    dispatcher: Dispatcher,
) -> list[Attempt]:
    """Seals the bundle after a failure, so that the `verify` command can repeat it."""
    replaces = old.folder if old and old.name == "saved_model" else None
    has_same_clients = old is not None and old.name == file.name
    file = replace(file, match=Match(request.method, replaces, has_same_clients))
    # The file is loaded by the Keras of its interpreter, whichever the reference had.
    dispatcher.submit(replace(file, name=name), lambda job: replace(job, keras_flavour=None))
    attempts = [
        replace(one, outcome=user_files.about(path, one.outcome, file, bundle))
        if one.name == name
        else one
        for one in dispatcher.attempts()
    ]
    if any(attempt.outcome.failed for attempt in attempts):
        bundle.seal(dispatcher.artifacts)
    return attempts


def _place(reference_in: Any, subject: Any, old: Any, request: Request) -> str | None:
    places = interpreters(reference_in, "reference_in")
    if len(places) > 1:
        raise UsageError("reference_in: expected one interpreter, not several")
    if places and not (is_path(old) or is_builder(old)):
        raise UsageError("reference_in needs a path or a builder: a live model cannot travel")
    if places and request.isolation == "none":
        raise UsageError('reference_in needs another process, so not isolation="none"')
    if request.load_in and not is_path(subject):
        raise UsageError("load_in needs a path as the subject: a live model cannot travel")
    return places[0] if places else None


def _as_artifact(old: Any, request: Request, bundle: Bundle) -> Artifact:
    if is_path(old):
        return user_files.copy_in(old, request, bundle)
    # A builder needs no file, so its artifact is an empty one of a format that rebuilds.
    format = table.resolve("weights")
    return save.with_references(save.new_artifact(format, 0, bundle), format, {}, {}, old)


def _read(
    file: Artifact,
    live: Subject | None,
    given: Any,
    place: str | None,
    request: Request,
    bundle: Bundle,
    dispatcher: Dispatcher,
) -> Reply:
    shows_layers = file.name in ("keras", "h5", "weights")
    batches, ports = _batches(given, live, request, generate=not shows_layers)
    user_files.write_given(batches, request, bundle)
    asked = FileRequest([], False, False, request.method, request.random_outputs, True, ports)
    reply = user_files.read(file, asked, place, request, dispatcher)
    bundle.read_manifest()
    return reply


def _record(old: Any, live: Subject | None, given: Any, request: Request, bundle: Bundle) -> Reply:
    subject, given = live_model(old, given, request)
    batches, ports = _batches(given, live, request, generate=subject.example() is None)
    with reference.recorded(subject, batches, ports, request, bundle) as original:
        description = describe.describe_reference(original)
    return Reply(Outcome("passed"), findings=original.findings, description=description)


def _batches(
    given: Any, live: Subject | None, request: Request, generate: bool
) -> tuple[list[Any], Ports | None]:
    """A live subject says what the inputs are called. With `generate`, it also makes them up."""
    batches = inputs.unpack_batches(given, request.batches)
    first = batches[0][0]
    if live is None or live.example() is None:
        return batches, None
    if inputs.holds_specs(first) or (first is None and generate):
        # If the subject does not run, the comparison says so.
        with contextlib.suppress(UsageError), prepare.prepared(live, first, nudged=False) as ready:
            batches = [(ready.inputs, None, None)]
    first = batches[0][0]
    if first is None or inputs.holds_specs(first):
        return batches, None
    return batches, ports_of(live, inputs.plain(first))


def _without_reference(
    old: Any, file: Artifact, outcome: Outcome, place: str | None, request: Request, bundle: Bundle
) -> Report:
    outcome = user_files.about(old, outcome, file, bundle) if is_path(old) else outcome
    if outcome.failed and outcome.description and place is None:
        outcome = outcome.with_remarks('if another TensorFlow wrote it, pass reference_in="2.15"')
    attempt = Attempt(REFERENCE, outcome, request.device, place, replace(file, outcome=outcome))
    (result,) = conclusion.report(bundle, [attempt], request).results
    if result.status == "failed":
        # Nothing is known of the subject, which is what the check is about.
        message = f"{NOT_CHECKED}: the reference does not run\n{result.message}"
        result = replace(result, status=UNCHECKED, message=message)
    return Report([result])
