"""Checks that two models, each with its own weights, give the same outputs.

The reference is recorded in a bundle, and the subject is verified against that. Either may be a
live model, a builder or a path.
"""

from __future__ import annotations

import contextlib
from dataclasses import replace
from pathlib import Path

from .. import spelling, versions
from ..bundle.folder import Bundle, temporary
from ..bundle.job import FileRequest, Job, Reply
from ..bundle.manifest import Artifact, Match
from ..bundle.outcome import Outcome
from ..bundle.ports import Ports
from ..bundle.tree import Tree
from ..explain import experiments
from ..formats import registry, table
from ..pipeline import match, placement, prepare, reference, save, user_files
from ..pipeline.dispatch import Attempt, Dispatcher
from ..pipeline.request import Batch, Request, UserPath, interpreters, is_builder, is_path
from ..pipeline.surroundings import leaving_no_trace
from ..results import NOT_CHECKED, UNCHECKED, Report, UsageError
from ..subjects import inputs
from ..subjects.base import Subject
from ..subjects.description import describe
from ..subjects.inputs.arrange import ports_of
from ..subjects.kinds import adapt
from . import conclusion, roundtrip
from .gate import Gate

__tracebackhide__ = True

#: The name of the comparison's result.
MATCH = "match"
#: The name of the result for a reference that could not be run.
REFERENCE = "reference"


def check(
    subject: object,
    reference_model: object,
    given: Tree,
    request: Request,
    reference_in: object,
    parent: Path | None,
    gate: Gate | None = None,
) -> Report:
    """Runs `tf_roundtrip.matches`, which documents the arguments. `parent` gets the bundle."""
    if gate:
        given = inputs.replayable(given, request.batches)
        request = gate.request_for(request, given)
    place = _interpreter_for_reference(reference_in, subject, reference_model, request)
    no_gpu_report = roundtrip.report_if_gpu_missing(replace(request, formats=[MATCH]))
    if no_gpu_report is not None:
        return no_gpu_report
    request = placement.resolved(request, reference_model if is_path(subject) else subject)

    with contextlib.ExitStack() as stack:
        bundle = stack.enter_context(temporary(parent, request.device))
        stack.enter_context(leaving_no_trace(request))
        dispatcher = Dispatcher(bundle, request, reference_in=place, is_confined=True)
        stack.enter_context(dispatcher)

        live = None
        if is_path(subject):
            file = user_files.copy_in(subject, request, bundle)
            if file.outcome:
                attempt = Attempt(MATCH, file.outcome, request.device)
                return conclusion.report(bundle, [attempt], request)
        else:
            live, given = build_live_model(subject, given, request)

        reference_file = None
        if is_path(reference_model) or place:
            reference_file = _artifact_for_reference(reference_model, request, bundle)
            reply = _record_elsewhere(
                reference_file, live, given, place, request, bundle, dispatcher
            )
            if not reply.outcome.passed:
                return _report_broken_reference(
                    reference_model, reference_file, reply.outcome, place, request, bundle
                )
        else:
            reply = _record_here(reference_model, live, given, request, bundle)
        bundle.description = reply.description
        if gate:
            gate.write(bundle, given, request)

        if is_path(subject):
            attempts = compare_file(
                MATCH, subject, file, reference_file, request, bundle, dispatcher
            )
        else:
            assert live is not None
            attempts = [compare_live_model(MATCH, live, bundle, request)]
    return conclusion.report(bundle, attempts, request, reply.findings)


def build_live_model(model: object, given: Tree, request: Request) -> tuple[Subject, Tree]:
    """Returns the model, or a builder's, as a subject, with the given inputs or the builder's."""
    if is_builder(model):
        model, builders_inputs = adapt.build(model)
        if given is None:
            given = builders_inputs
    return adapt.adapt_to_match(model, request.method, None, None), given


def compare_live_model(name: str, subject: Subject, bundle: Bundle, request: Request) -> Attempt:
    """Verifies a model in this process against the reference that the bundle has recorded."""
    # The tolerances come from the manifest, since only the reference could work out their paths.
    outcome = match.verify_model(subject, bundle, request.allow)
    flavour = subject.keras_flavour()
    runtime = versions.runtime(flavour, with_keras=flavour is not None)
    return Attempt(name, replace(outcome, loaded_with=runtime), request.device, of_two_models=True)


def compare_file(
    name: str,
    path: UserPath,
    file: Artifact,
    reference_file: Artifact | None,
    request: Request,
    bundle: Bundle,
    dispatcher: Dispatcher,
) -> list[Attempt]:
    """Has `file`, the copy of the user's `path`, verified against the bundle's reference.

    Returns all the dispatcher's attempts, among which those of this file have that `name`. After a
    failure it seals the bundle, so that the `verify` command can repeat it.
    """
    replaces, has_same_clients = None, False
    if reference_file is not None:
        has_same_clients = reference_file.name == file.name
        if has_same_clients and registry.facts_of(file.format).is_graph:
            replaces = reference_file.folder
    file = replace(file, match=Match(request.method, replaces, has_same_clients))
    dispatcher.submit(replace(file, name=name), _with_interpreters_keras)

    attempts = []
    for attempt in dispatcher.attempts():
        if attempt.name == name:
            outcome = user_files.with_users_path(path, attempt.outcome, file, bundle)
            attempt = replace(attempt, outcome=outcome)
        attempts.append(attempt)
    if any(attempt.outcome.failed for attempt in attempts):
        experiments.explain(attempts, bundle, request)
        bundle.seal(dispatcher.artifacts)
    return attempts


def _with_interpreters_keras(job: Job) -> Job:
    """Has a file loaded by the Keras of its interpreter, whichever Keras the reference had."""
    return replace(job, keras_flavour=None)


def _interpreter_for_reference(
    reference_in: object, subject: object, reference_model: object, request: Request
) -> str | None:
    """Returns the interpreter that `reference_in` names, if any, and refuses one that cannot work.

    It refuses `load_in` for a live subject too.
    """
    places = interpreters(reference_in, spelling.name("reference_in"))
    if len(places) > 1:
        raise UsageError("reference_in: expected one interpreter, not several")
    if places and not (is_path(reference_model) or is_builder(reference_model)):
        raise UsageError("reference_in needs a path or a builder: a live model cannot travel")
    if places and request.isolation == "none":
        raise UsageError('reference_in needs another process, so not isolation="none"')
    if request.load_in and not is_path(subject):
        raise UsageError("load_in needs a path as the subject: a live model cannot travel")
    return places[0] if places else None


def _artifact_for_reference(path_or_builder: object, request: Request, bundle: Bundle) -> Artifact:
    """Returns the artifact from which another process gets the reference."""
    if is_path(path_or_builder):
        return user_files.copy_in(path_or_builder, request, bundle)
    assert is_builder(path_or_builder)
    # A builder needs no file, so its artifact is an empty one of a format that rebuilds the model.
    format = table.resolve("weights")
    artifact = save.new_artifact(format, 0, bundle)
    return save.with_references(
        artifact, format, used={}, custom_objects={}, builder=path_or_builder
    )


def _record_elsewhere(
    file: Artifact,
    live: Subject | None,
    given: Tree,
    place: str | None,
    request: Request,
    bundle: Bundle,
    dispatcher: Dispatcher,
) -> Reply:
    """Has a fresh process record the reference in `file`. `live` is the subject, if it is live."""
    shows_layers = file.name in ("keras", "h5", "weights")
    batches, ports = _choose_inputs(given, live, request, subject_generates=not shows_layers)
    user_files.write_given(batches, request, bundle)
    asked = FileRequest(
        formats=[],
        named=False,
        lenient=False,
        method=request.method,
        random_outputs=request.random_outputs,
        is_reference=True,
        ports=ports,
    )
    reply = user_files.read(file, asked, place, request, dispatcher)
    bundle.read_manifest()
    return reply


def _record_here(
    model: object, live: Subject | None, given: Tree, request: Request, bundle: Bundle
) -> Reply:
    """Records a live reference, and replies as a fresh process would have."""
    live_reference, given = build_live_model(model, given, request)
    has_no_example = live_reference.example() is None
    batches, ports = _choose_inputs(given, live, request, subject_generates=has_no_example)
    with reference.recorded(live_reference, batches, ports, request, bundle) as original:
        description = describe.describe_reference(original)
    return Reply(Outcome("passed"), findings=original.findings, description=description)


def _choose_inputs(
    given: Tree, live: Subject | None, request: Request, subject_generates: bool
) -> tuple[list[Batch], Ports | None]:
    """Returns the batches for the reference, and what a `live` subject calls their inputs.

    Such a subject generates the inputs if the user gave specs. If the user gave nothing, it does so
    only with `subject_generates`, and otherwise leaves that to the reference.
    """
    batches = inputs.unpack_batches(given, request.batches)
    if live is None or live.example() is None:
        return batches, None

    first, _, _ = batches[0]
    if inputs.holds_specs(first) or (first is None and subject_generates):
        # If the subject does not run, the comparison says so later.
        with contextlib.suppress(UsageError), prepare.prepared(live, first, nudged=False) as ready:
            first = ready.inputs
            batches = [(first, None, None)]
    if first is None or inputs.holds_specs(first):
        return batches, None
    return batches, ports_of(live, inputs.plain(first))


def _report_broken_reference(
    reference_model: object,
    file: Artifact,
    outcome: Outcome,
    place: str | None,
    request: Request,
    bundle: Bundle,
) -> Report:
    """Returns the report for a reference that did not run. It is unchecked, and not failed."""
    if is_path(reference_model):
        outcome = user_files.with_users_path(reference_model, outcome, file, bundle)
    if outcome.failed and outcome.description and place is None:
        outcome = outcome.with_remarks(
            f"if another TensorFlow wrote it, {spelling.advice('reference_in', '2.15')}"
        )
    attempt = Attempt(REFERENCE, outcome, request.device, place, replace(file, outcome=outcome))
    if file.copied:
        experiments.explain([attempt], bundle, request)
    (result,) = conclusion.report(bundle, [attempt], request).results
    if result.status == "failed":
        # Nothing is known of the subject, which is what the check is about.
        message = f"{NOT_CHECKED}: the reference does not run\n{result.message}"
        result = replace(result, status=UNCHECKED, message=message)
    return Report([result])
