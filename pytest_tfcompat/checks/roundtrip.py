"""The round trip of a live model: prepare, expect, save, dispatch, and word the result."""

from __future__ import annotations

import warnings
from dataclasses import replace
from pathlib import Path
from typing import Any, Callable, Mapping

from .. import options
from ..bundle.folder import Bundle, temporary
from ..bundle.manifest import Artifact
from ..bundle.observation import Observation
from ..errors import blame
from ..findings.kinds import NotNudgedForTop1
from ..formats import table
from ..formats.base import Format
from ..options import Names, Places, Tolerance
from ..results import Report, RoundTripError, RoundTripWarning, UsageError
from ..steps import (
    conclusion,
    evidence,
    expect,
    experiments,
    memory,
    noise,
    placement,
    prepare,
    recipe,
    save,
    scouting,
    variant_calls,
)
from ..steps.dispatch import Attempt, Dispatcher
from ..steps.request import Request, given_among, is_path, options_among, parse, refusing_unknown
from ..steps.surroundings import leaving_no_trace
from ..subjects import configured, devices, graphs, inputs
from ..subjects.original import Original
from . import config_roundtrip, saved_file

__tracebackhide__ = True


@refusing_unknown
def assert_roundtrip(
    subject: Any,
    inputs: Any = None,
    *,
    formats: table.Formats = None,
    method: str | None = None,
    targets: Any = None,
    rtol: Tolerance = None,
    atol: Tolerance = None,
    random_outputs: Names | bool = None,
    nudge: bool = True,
    custom_objects: Mapping[str, Any] | None = None,
    rebuild: Callable[[], Any] | None = None,
    device: str | None = None,
    load_device: str | None = None,
    load_in: Places = None,
    isolation: str | None = None,
    timeout: float | None = None,
    allow: Names = (),
    batches: int | None = None,
    strict: bool | None = None,
) -> Report:
    """The `tf_roundtrip` fixture's check, without pytest.

    Raises `RoundTripError` for a failure, and `UsageError` if the check could not be made. Each
    warning of the report is also issued as a `RoundTripWarning`.
    """
    arguments = options_among(locals())
    with blame.naming_own_faults():
        report = check(subject, inputs, replace(parse(**arguments), given=given_among(arguments)))
    if report.failures:
        raise RoundTripError(report)
    if not report.ok:
        raise UsageError.of(report)
    for warning in report.warnings:
        warnings.warn(warning, RoundTripWarning, stacklevel=3)
    return report


def check(subject: Any, given: Any, request: Request, parent: Path | None = None) -> Report:
    """The bundle is made under `parent`, and stays there if it shows a failure."""
    unchecked = without_gpu(request)
    if unchecked is not None:
        return unchecked
    if given is None and request.method is None and configured.is_configured(subject):
        return config_roundtrip.check(subject, request)
    request = placement.resolved(request, subject)
    if is_path(subject):
        with temporary(parent, request.device) as bundle:
            return saved_file.check(bundle, subject, given, request)
    _refuse_idle_builder(request)
    given, reports = inputs.replayable(given, request.batches), []
    for part in _by_weights(request):
        with temporary(parent, request.device) as bundle:
            reports.append(check_model(bundle, subject, given, part))
    return Report.merged(reports)


def _refuse_idle_builder(request: Request) -> None:
    """A marker or flag may choose a format that ignores `rebuild` for this one run."""
    is_callers_choice = request.formats is None or "formats" in request.given
    formats = map(table.resolve, request.formats or ())
    can_use_it = any(it.name in ("weights", "checkpoint") or not it._is_built_in for it in formats)
    if request.rebuild and is_callers_choice and not can_use_it:
        raise UsageError('rebuild= is for the formats "weights" and "checkpoint": name one of them')


def _by_weights(request: Request) -> list[Request]:
    """`top1` is judged on the user's own weights, while the other formats need them moved."""
    with_top1 = [chosen for chosen in request.formats or () if _has_top1(chosen)]
    others = [chosen for chosen in request.formats or () if not _has_top1(chosen)]
    if not (with_top1 and others):
        return [request]
    return [replace(request, formats=others), replace(request, formats=with_top1, targets=None)]


def _has_top1(chosen: str | Format) -> bool:
    return isinstance(chosen, Format) and chosen._acceptable().top1 is not None


def check_model(
    bundle: Bundle,
    model: Any,
    given: Any,
    request: Request,
    keep: Callable[[Original, list[Artifact]], None] | None = None,
) -> Report:
    """`keep` is called if nothing failed, while the model is still as it was saved."""
    with leaving_no_trace(request), Dispatcher(bundle, request) as dispatcher:
        subject, given, builder = prepare.built(model, given, request)
        formats = save.formats_for(subject, request)
        refused = save.all_too_large(subject, formats)
        if refused:
            attempts = [Attempt(name, outcome, request.load_device) for name, outcome in refused]
            return conclusion.report(bundle, attempts, request)
        has_weights = bool(subject.weights())
        memory.warn_if_short(subject, formats)
        (given, *from_dataset), *later = inputs.unpack_batches(given, request.batches)
        batches = [batch[0] for batch in later]
        nudged = request.nudge and not any(map(_has_top1, formats))
        with prepare.prepared(subject, given, nudged, batches) as original:
            if request.nudge and not nudged and not all(map(_has_top1, formats)):
                original.findings.append(NotNudgedForTop1())
            if not has_weights:  # The first call may have made them.
                memory.warn_if_short(subject, formats)
            with_traits = keep is None and expect.needs_traits(subject, formats)
            expect.write(original, request, bundle, with_traits, *from_dataset)
            expect.refuse_unknown_outputs(formats, bundle)
            calls = scouting.safe_variants(original, formats, builder, request, bundle, dispatcher)
            variant_calls.record(original, bundle, calls)
            original.findings += expect.weaknesses(Observation.read(bundle), bundle.manifest.random)
            with_noise = keep is not None or not noise.can_wait(original, formats, request)
            noise.measure_or_assume_none(original, bundle, with_noise)
            saved = save.artifacts(original, formats, builder, request, bundle, dispatcher.forks)
            for artifact in saved:
                dispatcher.submit(artifact)
            original.put_back()
            attempts = dispatcher.attempts()
            if not with_noise and any(noise.is_needed_after(one.outcome) for one in attempts):
                attempts = _allowing_for_noise(attempts, formats, original, bundle, dispatcher)
            if any(attempt.outcome.failed for attempt in attempts):
                load_failed = any(attempt.outcome.stage == "load" for attempt in attempts)
                facts = evidence.of_original(original, load_failed)
                differs = any(attempt.outcome.stage == "compare" for attempt in attempts)
                if differs and graphs.any_draws(facts.op_types or ()):
                    expect.refuse_rare_randomness(original, request, bundle)
                experiments.explain(attempts, facts, bundle, request, original, formats)
                recipe.record(attempts, facts, bundle, original, request, model)
                bundle.seal(facts, dispatcher.artifacts)
            elif keep:
                keep(original, dispatcher.artifacts)
    return conclusion.report(bundle, attempts, request, original.findings)


def _allowing_for_noise(
    attempts: list[Attempt],
    formats: list[Format],
    original: Original,
    bundle: Bundle,
    dispatcher: Dispatcher,
) -> list[Attempt]:
    """Measures the noise, and verifies again each format whose terms that loosens."""
    assumed = bundle.manifest
    noise.measure_after_saving(original, bundle)
    original.put_back()

    def was_too_strict(attempt: Attempt) -> bool:
        is_exact = attempt.artifact is None or formats[attempt.artifact.position]._exact
        return not is_exact and noise.may_excuse(attempt.outcome, assumed, bundle.manifest)

    return [dispatcher.again(one) if was_too_strict(one) else one for one in attempts]


def without_gpu(request: Request) -> Report | None:
    """The report for a check that asks for a missing GPU: skipped, or failed if one is required."""
    # Only a GPU of this interpreter can be known to be missing. A child makes the CPUs it needs.
    loads_here = options.is_gpu(request.load_device) and not request.load_in
    here = [request.device, request.load_device] if loads_here else [request.device]
    reason = next(filter(None, map(devices.missing, here)), None)
    names = [table.name_of(chosen) for chosen in request.formats or ["round trip"]]
    return None if reason is None else conclusion.no_device(names, reason, request)
