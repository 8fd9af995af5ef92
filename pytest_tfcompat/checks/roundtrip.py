"""The round trip: saves a model, loads it in a fresh process, and compares the two.

`check` is the way in for every kind of subject, and `check_model` runs the steps for a live model.
"""

from __future__ import annotations

import warnings
from dataclasses import replace
from pathlib import Path
from typing import Callable, Mapping

from .. import options
from ..bundle.folder import Bundle, temporary
from ..bundle.manifest import Artifact
from ..bundle.tree import Tree
from ..codegen import plans
from ..errors import blame
from ..explain import experiments
from ..formats import registry, table
from ..options import Names, Places, Tolerance
from ..pipeline import nudging, placement, prepare, save, submit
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
from . import conclusion, config_roundtrip, fixes, resumed_fit, saved_file

__tracebackhide__ = True


@refusing_unknown
def assert_roundtrip(
    subject: object,
    inputs: Tree = None,
    *,
    formats: table.Formats = None,
    method: str | None = None,
    targets: Tree = None,
    callbacks: Callable[[], object] | None = None,
    rtol: Tolerance = None,
    atol: Tolerance = None,
    random_outputs: Names | bool = None,
    nudge: bool = True,
    custom_objects: Mapping[str, object] | None = None,
    rebuild: Callable[[], object] | None = None,
    device: str | None = None,
    load_device: str | None = None,
    load_in: Places = None,
    isolation: str | None = None,
    timeout: float | None = None,
    allow: Names = (),
    batches: int | None = None,
    strict: bool | None = None,
) -> Report:
    """Save the model in each format, load it in a fresh process, and compare the two.

    This is the check of the `tf_roundtrip` fixture, without pytest. The options that are not listed
    here are those of `tf_roundtrip(...)`, which `RoundTrip.__call__` documents. No marker or flag
    applies to them. docs/reference.md has the details.

    Args:
        subject: A Keras model or layer, a `tf.Module`, a `tf.function`, a `SessionModel`, a loss,
            metric, optimizer or the like, a function without arguments that builds one of those,
            or the path of a saved model.
        inputs: Arrays, tensors or `TensorSpec`s in any nesting, a `Call` for several arguments, or
            a dataset. Default: seeded inputs that are valid for the model.

    Returns:
        The report, with a result for each format. Each of its warnings is also issued as a
        `RoundTripWarning`.

    Raises:
        RoundTripError: A format failed.
        UsageError: An argument is wrong, something could not be checked, or every format was
            skipped.
    """
    arguments = options_among(locals())
    with blame.naming_own_faults():
        request = replace(parse(**arguments), given=given_among(arguments))
        report = check(subject, inputs, request)
    if report.failures:
        raise RoundTripError(report)
    if not report.ok:
        raise UsageError.from_report(report)
    for warning in report.warnings:
        # The user's own call is three frames up, beyond the wrapper of `refusing_unknown`.
        warnings.warn(warning, RoundTripWarning, stacklevel=3)
    return report


def check(subject: object, given: Tree, request: Request, parent: Path | None = None) -> Report:
    """Makes the round trip that suits this kind of subject, with the `given` inputs.

    The bundle is made under `parent`, and stays there if it shows a failure.
    """
    no_gpu_report = report_if_gpu_missing(request)
    if no_gpu_report is not None:
        return no_gpu_report
    if given is None and request.method is None and configured.is_configured(subject):
        return config_roundtrip.check(subject, request)

    request = placement.resolved(request, subject)
    if is_path(subject):
        if request.callbacks:
            raise UsageError("callbacks= needs a model or its builder, and not a file")
        with temporary(parent, request.device) as bundle:
            return saved_file.check(bundle, subject, given, request)

    _refuse_unused_builder(request)
    given = inputs.replayable(given, request.batches)
    reports = []
    for partial_request in _split_by_top1(replace(request, callbacks=None)):
        with temporary(parent, request.device) as bundle:
            reports.append(check_model(bundle, subject, given, partial_request))
    return resumed_fit.check(Report.merged(reports), subject, given, request, parent, check_model)


def check_model(
    bundle: Bundle,
    model: object,
    given: Tree,
    request: Request,
    keep: Callable[[Original, list[Artifact]], None] | None = None,
) -> Report:
    """Runs the round trip that `pipeline/__init__.py` draws:

        subject -> nudge -> record -> save -> BUNDLE -> (fresh process) load -> verify

    `keep` makes a baseline. It is called if nothing failed, while the model is as it was saved.
    """
    with leaving_no_trace(request), Dispatcher(bundle, request) as dispatcher:
        subject, given, builder = prepare.build_subject(model, given, request)
        formats = save.formats_for(subject, request)
        failures = save.failures_if_all_too_large(subject, formats)
        if failures:
            attempts = [Attempt(name, outcome, request.load_device) for name, outcome in failures]
            return conclusion.report(bundle, attempts, request)

        trip = Trip(request, formats, builder, bundle, dispatcher, is_baseline=keep is not None)
        with nudging.nudged(subject, given, trip) as original:
            record(original, request, bundle, trip)
            submit.save_and_submit(original, trip)
            attempts = submit.wait_for_attempts(original, trip)  # Fresh processes load and verify.

            if any(attempt.outcome.failed for attempt in attempts):
                _explain_and_seal(attempts, original, trip, model)
            elif keep:
                keep(original, dispatcher.artifacts)
    fixes.try_all(attempts, original, given, trip, check_model)
    return conclusion.report(bundle, attempts, request, original.findings)


def report_if_gpu_missing(request: Request) -> Report | None:
    """Returns the report of a check that asks for a missing GPU, and None for any other check.

    Its formats are skipped, or failed if a GPU is required.
    """
    needed_here = [request.device]
    # Only a GPU of this interpreter can be known to be missing. A child makes the CPUs it needs.
    if options.is_gpu(request.load_device) and not request.load_in:
        needed_here.append(request.load_device)
    for device in needed_here:
        reason = devices.why_unavailable(device)
        if reason:
            names = request.format_names or ["round trip"]
            return conclusion.report_missing_device(names, reason, request)
    return None


def _refuse_unused_builder(request: Request) -> None:
    """Raises `UsageError` if the call passes `rebuild`, and has no format that could use it."""
    for chosen in request.formats or ():
        format = table.resolve(chosen)
        if format.facts.only_weights or not format._is_built_in:
            return
    # A marker or a flag may choose, for this one run, a format that ignores `rebuild`.
    is_callers_choice = request.formats is None or "formats" in request.given
    if request.rebuild and is_callers_choice:
        names = [f'"{name}"' for name in table.FORMATS if registry.facts_by_name(name).only_weights]
        raise UsageError(f"rebuild= is for the formats {' and '.join(names)}: name one of them")


def _split_by_top1(request: Request) -> list[Request]:
    """Gives the formats with `top1` a round trip of their own, if there are others too.

    `top1` is judged on the user's own weights, while the other formats need them nudged.
    """
    formats = request.formats or []
    with_top1 = [format for format in formats if nudging.has_top1(format)]
    others = [format for format in formats if not nudging.has_top1(format)]
    if not with_top1 or not others:
        return [request]
    return [replace(request, formats=others), replace(request, formats=with_top1, targets=None)]


def _explain_and_seal(
    attempts: list[Attempt], original: Original, trip: Trip, model: object
) -> None:
    """Leaves in the bundle what the diagnosis and the `repro` command need of the live model."""
    bundle, request = trip.bundle, trip.request
    stages = {attempt.outcome.stage for attempt in attempts}
    bundle.description = describe.describe_original(original, load_failed="load" in stages)
    if "compare" in stages and graphs.has_random_op(bundle.description.op_types):
        randomness.refuse_if_rarely_random(original, request.random_outputs, bundle)
    experiments.explain(attempts, bundle, request, original, trip.formats)
    plans.record(attempts, original, trip, model)
    bundle.seal(trip.dispatcher.artifacts)
