"""The round trips that `callbacks=` adds, for the formats that have passed without them."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

from ..bundle.folder import Bundle, temporary, writing_to
from ..bundle.tree import Tree
from ..formats import table
from ..pipeline.request import Request
from ..results import WHOLE_CHECK, Report, Result, UsageError
from ..subjects.state import callback_files
from .fixes import CheckModel


def check(
    report: Report,
    model: object,
    given: Tree,
    request: Request,
    parent: Path | None,
    check_model: CheckModel,
) -> Report:
    """Adds to the report of the plain round trip.

    The `fit` is interrupted early on its plateau. If a callback changes the learning rate after
    that, it is also interrupted just then, since some state exists only once a callback has acted.
    """
    interrupts_after = None
    while True:
        of_fit = _request_after(report, request)
        if of_fit is None:
            return report
        with temporary(parent, request.device) as bundle:
            of_fit = replace(_with_files_in(bundle, of_fit), interrupts_after=interrupts_after)
            report = _joined(report, check_model(bundle, model, given, of_fit))
            course = bundle.manifest.course
        if interrupts_after or not (course and course.acts_at):
            return report
        interrupts_after = course.acts_at


def _request_after(report: Report, request: Request) -> Request | None:
    """Returns None if there are no callbacks, or no format is left to try them on."""
    if request.callbacks is None or not request.trains:
        return None
    passed = [result.format for result in report.results if result.status == "passed"]
    formats = []
    for chosen in request.formats or dict.fromkeys(passed):
        if table.name_of(chosen) in passed and table.resolve(chosen).facts.loads_code:
            formats.append(chosen)
    if not formats:
        if report.ok:
            raise UsageError('callbacks= needs a format that gives back a model, such as "keras"')
        return None
    # The first round trip has compared all else.
    allow = [*request.allow, "serving", "variants"]
    return replace(request, formats=formats, allow=allow, strict=False)


def _with_files_in(bundle: Bundle, request: Request) -> Request:
    assert request.callbacks is not None
    with writing_to(bundle.folder):
        callbacks = callback_files.with_paths_copied(request.callbacks, bundle.folder)
    return replace(request, callbacks=callbacks)


def _joined(first: Report, of_fit: Report) -> Report:
    """Returns the first report, in which a pass gives way to any other result of its `fit`."""

    def trip_of(result: Result) -> tuple[str, str | None]:
        return result.format, result.load_in

    not_passed = {trip_of(result): result for result in of_fit.results if result.status != "passed"}
    results = []
    for result in first.results:
        is_overruled = result.status == "passed" and trip_of(result) in not_passed
        results.append(not_passed[trip_of(result)] if is_overruled else result)
    for result in of_fit.results:
        if result.format == WHOLE_CHECK and result not in results:
            results.append(result)
    report = Report(results, first.warnings)
    report._lost_a_process = first._lost_a_process or of_fit._lost_a_process
    return report
