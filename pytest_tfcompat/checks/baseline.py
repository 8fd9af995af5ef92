"""Writes and checks a baseline: a bundle that is kept in git.

Its old files must still give the old outputs on today's runtime, and so must today's code with the
old weights. `file_baseline.py` checks a baseline that was made from a path.
"""

from __future__ import annotations

import contextlib
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Callable, Mapping

from .. import compare, spelling, versions
from ..bundle import storing
from ..bundle.folder import Bundle, temporary
from ..bundle.job import Job
from ..bundle.manifest import Artifact
from ..bundle.observation import FIRST, Observation
from ..bundle.outcome import Outcome
from ..bundle.ports import tensors_of
from ..bundle.tree import Tree
from ..compare import pairing
from ..explain import diagnosis
from ..formats.built_in import Saved
from ..pipeline import placement, prepare, save, weaknesses
from ..pipeline.dispatch import Attempt, Dispatcher
from ..pipeline.request import Builder, Request, is_path
from ..pipeline.surroundings import leaving_no_trace
from ..pipeline.verify import verify
from ..probes import output_paths, terms
from ..probes.sides import Candidate
from ..probes.terms import Role, Terms
from ..report import activity
from ..results import Report, UsageError
from ..subjects import objects, output_names
from ..subjects.base import Subject
from ..subjects.description import describe
from ..subjects.original import Original
from ..subjects.variables import Variable, by_name
from . import conclusion, file_baseline, roundtrip, saved_file, stored_baseline, todays_export

if TYPE_CHECKING:
    import numpy as np

__tracebackhide__ = True

_HOW_TO_RECORD = "run pytest --tf-update-baselines, and commit the folder"
#: How many of the weights that do not fit a message lists.
_MOST_MISFITS = 8


@dataclass(frozen=True)
class _TodaysModel:
    """The model that the test passes today, with the options that depend on it."""

    subject: Subject
    builder: Builder | None
    keras_flavour: str | None
    #: The request's tolerances, by the paths of the baseline's outputs.
    rtol: dict[str, float]
    atol: dict[str, float]


def is_missing(folder: Path) -> bool:
    """Whether there is no baseline in the folder, once any update of it has ended."""
    with storing.reading(folder, activity.tell):
        return not folder.exists()


def write(
    folder: Path,
    test: str,
    model: object,
    given: Tree,
    request: Request,
    parent: Path,
    replaced: dict[str, str] | None = None,
) -> Report:
    """Makes a round trip and, only if that passes, stores its whole bundle as the baseline.

    Args:
        folder: Where the baseline belongs.
        test: The id of the test that owns it.
        model: A model, a builder or a path.
        given: The user's inputs, if any.
        request: The options of the round trip.
        parent: The folder under which the bundle is made.
        replaced: None keeps a baseline that exists already. A dict has it replaced, and if the old
            one fails today, gets the first line of that failure under the name of the folder.
    """
    _refuse_without_isolation(request)
    placed_request = placement.resolved(request, model)
    with temporary(parent, placed_request.device) as bundle:
        report = _record(bundle, folder, test, model, given, placed_request)
        if report.ok:
            diagnosis.warn_of_faults(bundle.description.faults)
        if not report.failures:
            bundle.outlives_check = False  # It was sealed only to be copied into the repository.
        if not report.ok:
            return report

        if replaced is None:
            storing.put(folder, bundle.folder, replaces=False, tell=activity.tell)
        else:
            # The old baseline is checked last, since its inputs would have built an unbuilt model
            # for their own shapes.
            old_failure = _first_line_of_failure(folder, model, request, parent)
            storing.put(folder, bundle.folder, replaces=True, tell=activity.tell)
            if old_failure:
                replaced[str(folder)] = old_failure
    return report


def _record(
    bundle: Bundle, folder: Path, test: str, model: object, given: Tree, request: Request
) -> Report:
    """Makes the round trip, and if nothing fails, seals the bundle as a baseline for `folder`."""

    def seal(artifacts: list[Artifact]) -> None:
        portable = [storing.portable(artifact, folder) for artifact in artifacts]
        bundle.seal(portable, baseline_of=test)

    def seal_with_model(original: Original, artifacts: list[Artifact]) -> None:
        bundle.write("variables", _variables_by_group(original))
        bundle.description = describe.describe_original(original)
        seal(artifacts)

    if is_path(model):
        return saved_file.check(bundle, model, given, request, keep=seal)
    return roundtrip.check_model(bundle, model, given, request, keep=seal_with_model)


def _first_line_of_failure(
    folder: Path, model: object, request: Request, parent: Path
) -> str | None:
    """Checks a baseline that is about to be replaced. Returns None if it passes or is missing."""
    if is_missing(folder):
        return None
    try:
        report = check(folder, model, request, parent, if_missing=lambda: "")
    except UsageError as error:
        return str(error).partition("\n")[0]
    problems = [*report.failures, *report.unchecked]
    if not problems:
        return None
    return problems[0].message.partition("\n")[0]


def check(
    folder: Path, model: object, request: Request, parent: Path, if_missing: Callable[[], str]
) -> Report:
    """Checks the baseline in `folder`, with today's runtime and today's model.

    If there is none, the error starts its advice with the text that `if_missing` returns.
    """
    _refuse_without_isolation(request)
    with storing.reading(folder, activity.tell):
        if not folder.exists():
            raise UsageError(f"there is no baseline at {folder}: {if_missing()}{_HOW_TO_RECORD}")
        bundle = Bundle.open(folder)
        request = placement.resolved(request, model)

        is_of_a_file = any(artifact.copied for artifact in bundle.manifest.artifacts)
        if is_path(model) and not is_of_a_file:
            problem = "the baseline was made from a model, not from a file"
            raise UsageError(f"{problem}: {_how_to_replace()}")
        artifacts = bundle.select(request.format_names, remedy=f": {_how_to_replace()}")
        if is_of_a_file:
            return file_baseline.check(bundle, model, request, parent, artifacts)
        return _check_live_model(bundle, model, request, parent, artifacts)


def _how_to_replace() -> str:
    return f"run this check with {spelling.run_flag('replace_baselines')}, and commit the folder"


def _refuse_without_isolation(request: Request) -> None:
    if request.isolation == "none":
        raise UsageError('a baseline is for a later process, so it cannot go with isolation="none"')


def _check_live_model(
    bundle: Bundle, model: object, request: Request, parent: Path, artifacts: list[Artifact]
) -> Report:
    """Has fresh processes verify the old files, and meanwhile verifies today's model and export."""
    expected = Observation.read(bundle)
    with leaving_no_trace(request), Dispatcher(bundle, request) as dispatcher:
        today = _build_todays_model(model, expected, request)
        with contextlib.ExitStack() as stack:
            original = None
            try:
                prepared = prepare.prepared(today.subject, expected.inputs_of(FIRST), nudged=False)
                original = stack.enter_context(prepared)
            except prepare.ProvesNothing as error:
                live = prepare.failure_to_run("today's model fails on the baseline's inputs", error)

            _submit_old_files(artifacts, today, request, bundle, dispatcher)
            held_to = _terms_for(today, request, bundle)
            if original is not None:
                live = _verify_with_old_weights(original, expected, held_to, request, bundle)
            # The export's answers are compared only if the model's own are right.
            export_terms = held_to if live.passed else None
            export = todays_export.judge(
                today.subject, bundle, artifacts, request, parent, export_terms
            )
        attempts = dispatcher.attempts()
        code_attempt = _attempt_for_code(live, export, today, request)

    repeat_from = None
    if any(attempt.outcome.failed for attempt in attempts):
        repeat_from = _keep_copy(bundle, dispatcher.artifacts, today, request, parent)
    findings = weaknesses.find(expected, bundle.manifest.random)
    return conclusion.report(bundle, [*attempts, code_attempt], request, findings, repeat_from)


def _build_todays_model(model: object, expected: Observation, request: Request) -> _TodaysModel:
    subject, _, builder = prepare.build_subject(model, None, request)
    keras_flavour = subject.keras_flavour()
    outputs = expected.outputs[FIRST]
    aliases = output_names.aliases(subject, outputs)
    rtol = output_paths.tolerance_by_path(request.rtol, aliases, outputs, "rtol")
    atol = output_paths.tolerance_by_path(request.atol, aliases, outputs, "atol")
    return _TodaysModel(subject, builder, keras_flavour, rtol, atol)


def _submit_old_files(
    artifacts: list[Artifact],
    today: _TodaysModel,
    request: Request,
    bundle: Bundle,
    dispatcher: Dispatcher,
) -> None:
    """Starts loading the baseline's files, with today's classes, Keras and tolerances."""

    def with_todays_options(job: Job) -> Job:
        keras_flavour = today.keras_flavour or bundle.manifest.keras_flavour
        return replace(job, rtol=today.rtol, atol=today.atol, keras_flavour=keras_flavour)

    for artifact in artifacts:
        dispatcher.submit(_with_todays_code(artifact, today, request, bundle), with_todays_options)


def _with_todays_code(
    artifact: Artifact, today: _TodaysModel, request: Request, bundle: Bundle
) -> Artifact:
    """Refers anew to the model's classes and its builder, since they may have moved."""
    if artifact.outcome is not None:
        return artifact
    artifact, format = stored_baseline.with_todays_format(artifact, request, bundle)
    builder = None
    if artifact.builder:
        builder = today.builder or type(today.subject.model)
    names = None if artifact.uses is None else set(artifact.uses)
    saved = Saved(names, artifact.rebuilds, builder)
    return save.with_code(artifact, format, saved, today.subject, request.custom_objects)


def _terms_for(today: _TodaysModel, request: Request, bundle: Bundle) -> Terms:
    return terms.for_live_model(
        Role.SAME_WEIGHTS,
        bundle.manifest,
        today.subject,
        "with the baseline's weights",
        request.allow,
        today.rtol,
        today.atol,
    )


def _verify_with_old_weights(
    original: Original, expected: Observation, held_to: Terms, request: Request, bundle: Bundle
) -> Outcome:
    """Gives today's model the baseline's weights, and compares its outputs with the old ones."""
    may_add = _has_more_outputs(original, expected)
    failure = _write_old_weights(original, bundle, may_add)
    if failure is not None:
        return failure
    on_device = replace(held_to, device=request.named_device)
    # Outputs that today's model has gained are left out of the comparison.
    nest = pairing.without_additions
    return verify(Candidate(original.subject, bundle, expected, on_device, nest))


def _attempt_for_code(
    live: Outcome, export: Outcome, today: _TodaysModel, request: Request
) -> Attempt:
    """Joins the outcomes of today's model and of its export into the one result "code"."""
    if export.failed:
        # A changed interface also explains why the old inputs are refused, so it comes first.
        outcome = export
    elif live.passed:
        outcome = live.then(export)
    else:
        outcome = live
    runtime = versions.runtime(today.keras_flavour, with_keras=today.keras_flavour is not None)
    outcome = replace(outcome, loaded_with=runtime)
    return Attempt(
        "code", outcome, request.device, of_todays_code=not export.failed, of_two_models=True
    )


def _keep_copy(
    bundle: Bundle, artifacts: list[Artifact], today: _TodaysModel, request: Request, parent: Path
) -> Path:
    """Returns a sealed copy of the baseline, from which the `verify` command repeats a failure."""
    manifest = stored_baseline.with_todays_options(
        bundle.manifest, request.allow, today.rtol, today.atol
    )
    manifest = replace(manifest, keras_flavour=today.keras_flavour or manifest.keras_flavour)
    with stored_baseline.temporary_copy(bundle, manifest, parent) as copy:
        copy.seal(artifacts)
    return copy.folder


def _has_more_outputs(original: Original, expected: Observation) -> bool:
    outputs = original.call(original.inputs)
    old_outputs = pairing.without_additions(expected.outputs[FIRST], outputs)
    return len(tensors_of(old_outputs)) < len(tensors_of(outputs))


def _write_old_weights(original: Original, bundle: Bundle, may_add: bool) -> Outcome | None:
    """Writes the baseline's values into today's model, or returns a failure if they do not fit.

    `may_add` lets the model have further variables, as it needs for a new output.
    """
    values_by_group = bundle.read("variables")
    for group, variables in _variables_by_group(original).items():
        old_values = values_by_group[group]
        pairs = _pair_names(old_values, variables, original.subject, may_add)
        misfits = _describe_misfits(old_values, variables, pairs, may_add)
        if misfits:
            headline = "the baseline's weights do not fit today's model"
            return Outcome("failed", "load", headline, "\n".join(misfits[:_MOST_MISFITS]))
        for name, value in old_values.items():
            variable = variables[pairs[name]]
            variable.write(value.astype(variable.read().dtype))

    for layer in original.subject.layers():
        if objects.is_a(layer, "Normalization") and hasattr(layer, "finalize_state"):
            layer.finalize_state()
    return None


def _pair_names(
    old_values: Mapping[str, np.ndarray],
    variables: Mapping[str, Variable],
    subject: Subject,
    may_add: bool,
) -> dict[str, str]:
    """Maps the name of each old value to that of today's variable for it, if there is one.

    A new head may come before the old ones. So with `may_add`, the variables of a layer that the
    user has named are paired by their names first.
    """
    is_generated = output_names.generated_names(subject)
    pairs = {}
    if may_add:
        for name in old_values:
            if name in variables and not is_generated(_layer_name(name)):
                pairs[name] = name
    unpaired_values = {name: old_values[name] for name in old_values if name not in pairs}
    unpaired_variables = {name: variables[name] for name in variables if name not in pairs}
    pairs.update(compare.pair_weights(unpaired_values, unpaired_variables, by_value=False))
    return pairs


def _layer_name(variable_name: str) -> str:
    """Returns `head` for `model/head/kernel`. A name without a slash is returned as it is."""
    parts = variable_name.split("/")
    return parts[-2] if len(parts) > 1 else variable_name


def _describe_misfits(
    old_values: Mapping[str, np.ndarray],
    variables: Mapping[str, Variable],
    pairs: Mapping[str, str],
    may_add: bool,
) -> list[str]:
    """Returns a line for each old value without a variable of its shape, and each new variable."""
    misfits = []
    for name, value in old_values.items():
        if name not in pairs or variables[pairs[name]].shape != value.shape:
            misfits.append(f"{name} {value.shape} is gone")
    if not may_add:
        for name, variable in variables.items():
            if name not in pairs.values():
                misfits.append(f"{name} {variable.shape} is new")
    return misfits


def _variables_by_group(original: Original) -> dict[str, dict[str, Variable]]:
    """Returns the model's weights, and the other variables that a call reads, each by name.

    The others include no seeds, since those differ between versions of Keras.
    """
    weights = original.subject.weights() or []
    excluded_keys = {variable.key for variable in [*weights, *original.state]}
    others = []
    for variable in original.read:
        if variable.key not in excluded_keys and not variable.is_seed:
            others.append(variable)
    return {"weights": by_name(weights), "others": by_name(others)}
