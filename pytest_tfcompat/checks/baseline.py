"""Bundles kept in git: the old files on today's runtime, and today's code with the old weights."""

from __future__ import annotations

import contextlib
import functools
from dataclasses import replace
from pathlib import Path
from typing import Any, Callable

from .. import compare, versions
from ..bundle import storing
from ..bundle.folder import Bundle, temporary
from ..bundle.manifest import Artifact
from ..bundle.observation import FIRST, Observation
from ..bundle.outcome import Outcome
from ..bundle.ports import tensors_of
from ..compare import pairing
from ..explain import diagnosis
from ..formats import registry, table
from ..formats.built_in import Saved
from ..pipeline import placement, prepare, save, weaknesses
from ..pipeline.dispatch import Attempt, Dispatcher
from ..pipeline.request import Request, is_path
from ..pipeline.surroundings import leaving_no_trace
from ..pipeline.verify import verify
from ..probes import output_paths, terms
from ..probes.sides import Candidate
from ..probes.terms import Role
from ..report import activity
from ..results import Report, UsageError
from ..subjects import objects, output_names
from ..subjects.base import Subject
from ..subjects.description import describe
from ..subjects.original import Original
from ..subjects.variables import Variable, by_name
from . import conclusion, file_baseline, roundtrip, saved_file, todays_export

__tracebackhide__ = True

_TO_RECORD = "run pytest --tf-update-baselines, and commit the folder"
_REMEDY = "run this test with --tf-replace-baselines, and commit the folder"


def is_missing(folder: Path) -> bool:
    with storing.reading(folder, activity.tell):
        return not folder.exists()


def _failure_of(folder: Path, model: Any, request: Request, parent: Path) -> str | None:
    """For a baseline that is about to be replaced: the first line of its failure, if it fails."""
    if is_missing(folder):
        return None
    try:
        report = check(folder, model, request, parent, if_missing=str)
    except UsageError as error:
        return str(error).partition("\n")[0]
    problems = [*report.failures, *report.unchecked]
    return problems[0].message.partition("\n")[0] if problems else None


def write(
    folder: Path,
    test: str,
    model: Any,
    given: Any,
    request: Request,
    parent: Path,
    replaced: dict[str, str] | None = None,
) -> Report:
    """Only if the round trip passes, and then as a whole.

    An old baseline stays unless `replaced` is given. That gets its failure, by its folder.
    """
    _refuse_unsuitable(request)
    asked, request = request, placement.resolved(request, model)

    def keep(original: Original, artifacts: list[Artifact]) -> None:
        bundle.write("variables", _variables(original))
        bundle.description = describe.describe_original(original)
        seal(artifacts)

    def seal(artifacts: list[Artifact]) -> None:
        portable = [storing.portable(artifact, folder) for artifact in artifacts]
        bundle.seal(portable, baseline_of=test)

    with temporary(parent, request.device) as bundle:
        if is_path(model):
            report = saved_file.check(bundle, model, given, request, seal)
        else:
            report = roundtrip.check_model(bundle, model, given, request, keep)
        diagnosis.warn_of_faults(bundle.description.faults if report.ok else ())
        if not report.failures:
            bundle.outlives_check = False
        if report.ok:
            # Only now, since the old inputs would have built an unbuilt model for their shapes.
            failure = None if replaced is None else _failure_of(folder, model, asked, parent)
            storing.put(folder, bundle.folder, replaced is not None, activity.tell)
            if failure and replaced is not None:
                replaced[str(folder)] = failure
    return report


def check(
    folder: Path, model: Any, request: Request, parent: Path, if_missing: Callable[[], str]
) -> Report:
    """`if_missing` gives the advice that comes before making a new baseline."""
    _refuse_unsuitable(request)
    with storing.reading(folder, activity.tell):
        if not folder.exists():
            raise UsageError(f"there is no baseline at {folder}: {if_missing()}{_TO_RECORD}")
        bundle, request = Bundle.open(folder), placement.resolved(request, model)
        if any(artifact.copied for artifact in bundle.manifest.artifacts):
            return file_baseline.check(bundle, model, request, parent, _selected(bundle, request))
        if is_path(model):
            raise UsageError(f"the baseline was made from a model, not from a file: {_REMEDY}")
        return _check(bundle, model, request, parent)


def _selected(bundle: Bundle, request: Request) -> list[Artifact]:
    return bundle.select([table.name_of(one) for one in request.formats or ()], f": {_REMEDY}")


def _check(bundle: Bundle, model: Any, request: Request, parent: Path) -> Report:
    artifacts, expected = _selected(bundle, request), Observation.read(bundle)
    with leaving_no_trace(request), Dispatcher(bundle, request) as dispatcher:
        subject, _, builder = prepare.built(model, None, request)
        flavour, live = subject.keras_flavour(), None
        first = expected.outputs[FIRST]
        aliases = output_names.aliases(subject, first)
        rtol = output_paths.tolerance_by_path(request.rtol, aliases, first, "rtol")
        atol = output_paths.tolerance_by_path(request.atol, aliases, first, "atol")
        loads_with = flavour or bundle.manifest.keras_flavour
        todays = functools.partial(replace, rtol=rtol, atol=atol, keras_flavour=loads_with)
        with contextlib.ExitStack() as stack:
            try:
                inputs = expected.inputs_of(FIRST)
                prepared = prepare.prepared(subject, inputs, nudged=False)
                today = stack.enter_context(prepared)
            except prepare.ProvesNothing as error:
                live = prepare.does_not_run("today's model fails on the baseline's inputs", error)
            for artifact in artifacts:
                updated = _with_todays_code(artifact, subject, builder, request, bundle)
                dispatcher.submit(updated, todays)
            if live is None:
                has_more = _has_more_outputs(today, expected)
                live = _write_old_weights(today, bundle, may_add=has_more)
            when = "with the baseline's weights"
            held_to = terms.for_live_model(
                Role.SAME_WEIGHTS, bundle.manifest, subject, when, request.allow, rtol, atol
            )
            if live is None:
                on_device = replace(held_to, device=request.named_device)
                # Today's model may have gained outputs.
                nest = pairing.without_additions
                live = verify(Candidate(subject, bundle, expected, on_device, nest))
            answers = held_to if live.passed else None
            served = todays_export.judge(subject, bundle, artifacts, request, parent, answers)
        # A changed interface also explains why the old inputs are refused, so it comes first.
        live = served if served.failed else live.then(served) if live.passed else live
        attempts = dispatcher.attempts()
        live = replace(live, loaded_with=versions.runtime(flavour, with_keras=flavour is not None))
    again = None
    if any(attempt.outcome.failed for attempt in attempts):
        old = bundle.manifest
        manifest = replace(old, rtol=rtol or old.rtol, atol=atol or old.atol)
        manifest = replace(manifest, keras_flavour=loads_with, allow=request.allow or None)
        with file_baseline.copied(bundle, manifest, parent) as copy:
            copy.seal(dispatcher.artifacts)
        again = copy.folder
    about = {"of_todays_code": not served.failed, "of_two_models": True}
    attempts.append(Attempt("code", live, request.device, None, None, **about))
    findings = weaknesses.find(expected, bundle.manifest.random)
    return conclusion.report(bundle, attempts, request, findings, again)


def _refuse_unsuitable(request: Request) -> None:
    if request.isolation == "none":
        raise UsageError('a baseline is for a later process, so it cannot go with isolation="none"')


def _with_todays_code(
    artifact: Artifact, subject: Subject, builder: Any, request: Request, bundle: Bundle
) -> Artifact:
    """Refers to the classes and the builder anew, since they may have moved."""
    if artifact.outcome is not None:
        return artifact
    given = request.format_object(artifact.name)
    format = given or registry.restore(artifact.format, bundle.folder)
    builder = (builder or type(subject.model)) if artifact.builder else None
    saved = Saved(None if artifact.uses is None else set(artifact.uses), artifact.rebuilds, builder)
    artifact = replace(artifact, format=registry.store(format))
    return save.with_code(artifact, format, saved, subject, request.custom_objects)


def _has_more_outputs(today: Original, expected: Observation) -> bool:
    outputs = today.call(today.inputs)
    kept = pairing.without_additions(expected.outputs[FIRST], outputs)
    return len(tensors_of(kept)) < len(tensors_of(outputs))


def _write_old_weights(original: Original, bundle: Bundle, may_add: bool) -> Outcome | None:
    """Returns a failure if they do not fit. `may_add` allows new ones, for a new output."""
    old = bundle.read("variables")
    for group, today in _variables(original).items():
        saved = old[group]
        pairs = _paired(saved, today, original.subject, may_add)
        fitting = {name for name in pairs if today[pairs[name]].shape == saved[name].shape}
        misfits = [f"{one} {saved[one].shape} is gone" for one in saved if one not in fitting]
        new = (name for name in today if name not in pairs.values() and not may_add)
        misfits += [f"{name} {today[name].shape} is new" for name in new]
        if misfits:
            headline = "the baseline's weights do not fit today's model"
            return Outcome("failed", "load", headline, "\n".join(misfits[:8]))
        for name, value in saved.items():
            today[pairs[name]].write(value.astype(today[pairs[name]].read().dtype))
    for layer in original.subject.layers():
        if objects.is_a(layer, "Normalization") and hasattr(layer, "finalize_state"):
            layer.finalize_state()
    return None


def _paired(saved: Any, today: Any, subject: Subject, may_add: bool) -> dict[str, str]:
    """A new head may come before the old ones, so a layer that the user named goes by its name."""
    is_generated = output_names.generated_names(subject)
    shared = (name for name in saved if name in today and may_add)
    named = {name: name for name in shared if not is_generated(name.split("/")[-2:][0])}
    old, new = ({name: side[name] for name in side if name not in named} for side in (saved, today))
    return {**named, **compare.pair_weights(old, new, by_value=False)}


def _variables(original: Original) -> dict[str, dict[str, Variable]]:
    """The weights, and the other variables that a call reads. Seeds differ by Keras version."""
    weights = original.subject.weights() or []
    listed = {variable.key for variable in [*weights, *original.state]}
    others = (one for one in original.read if one.key not in listed and not one.is_seed)
    return {"weights": by_name(weights), "others": by_name(others)}
