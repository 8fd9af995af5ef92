"""The round trip of a live model: the way in, and the function that runs its steps."""

from __future__ import annotations

import warnings
from dataclasses import replace
from pathlib import Path
from typing import Any, Callable, Mapping

from .. import options
from ..bundle.folder import Bundle, temporary
from ..bundle.manifest import Artifact
from ..codegen import plans
from ..errors import blame
from ..explain import experiments
from ..formats import table
from ..options import Names, Places, Tolerance
from ..pipeline import (
    nudging,
    placement,
    prepare,
    save,
    submit,
)
from ..pipeline.dispatch import Attempt, Dispatcher
from ..pipeline.record import record
from ..pipeline.request import Request, given_among, is_path, options_among, parse, refusing_unknown
from ..pipeline.surroundings import leaving_no_trace
from ..pipeline.trip import Trip
from ..probes import randomness
from ..results import Report, RoundTripError, RoundTripWarning, UsageError
from ..subjects import devices, graphs, inputs
from ..subjects.description import describe
from ..subjects.kinds import configured
from ..subjects.original import Original
from . import conclusion, config_roundtrip, saved_file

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
        raise UsageError.from_report(report)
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
    with_top1 = [chosen for chosen in request.formats or () if nudging.has_top1(chosen)]
    others = [chosen for chosen in request.formats or () if not nudging.has_top1(chosen)]
    if not (with_top1 and others):
        return [request]
    return [replace(request, formats=others), replace(request, formats=with_top1, targets=None)]


def check_model(
    bundle: Bundle,
    model: Any,
    given: Any,
    request: Request,
    keep: Callable[[Original, list[Artifact]], None] | None = None,
) -> Report:
    """The round trip that `pipeline/__init__.py` draws.

    `keep` makes a baseline. It is called if nothing failed, while the model is as it was saved.
    """
    with leaving_no_trace(request), Dispatcher(bundle, request) as dispatcher:
        subject, given, builder = prepare.built(model, given, request)
        formats = save.formats_for(subject, request)
        refused = save.all_too_large(subject, formats)
        if refused:
            attempts = [Attempt(name, outcome, request.load_device) for name, outcome in refused]
            return conclusion.report(bundle, attempts, request)

        trip = Trip(request, formats, builder, bundle, dispatcher, is_baseline=keep is not None)
        with nudging.nudged(subject, given, trip) as original:
            record(original, request, bundle, trip)
            submit.save_and_submit(original, trip)
            attempts = submit.attempts(original, trip)
            if any(attempt.outcome.failed for attempt in attempts):
                _explain(attempts, original, trip, model)
            elif keep:
                keep(original, dispatcher.artifacts)
    return conclusion.report(bundle, attempts, request, original.findings)


def _explain(attempts: list[Attempt], original: Original, trip: Trip, model: Any) -> None:
    """Leaves in the bundle what the diagnosis and the `repro` command need of the live model."""
    bundle, request = trip.bundle, trip.request
    stages = {attempt.outcome.stage for attempt in attempts}
    bundle.description = describe.describe_original(original, load_failed="load" in stages)
    if "compare" in stages and graphs.has_random_op(bundle.description.op_types):
        randomness.refuse_if_rarely_random(original, request.random_outputs, bundle)
    experiments.explain(attempts, bundle, request, original, trip.formats)
    plans.record(attempts, original, trip, model)
    bundle.seal(trip.dispatcher.artifacts)


def without_gpu(request: Request) -> Report | None:
    """The report for a check that asks for a missing GPU: skipped, or failed if one is required."""
    # Only a GPU of this interpreter can be known to be missing. A child makes the CPUs it needs.
    loads_here = options.is_gpu(request.load_device) and not request.load_in
    here = [request.device, request.load_device] if loads_here else [request.device]
    reason = next(filter(None, map(devices.why_unavailable, here)), None)
    names = [table.name_of(chosen) for chosen in request.formats or ["round trip"]]
    return None if reason is None else conclusion.no_device(names, reason, request)
