"""The second round trip that `callbacks=` adds, for the formats that have passed the first."""

from __future__ import annotations

from dataclasses import replace

from ..bundle.folder import Bundle, writing_to
from ..formats import table
from ..pipeline.request import Request
from ..results import WHOLE_CHECK, Report, Result, UsageError
from ..subjects.state import callback_files


def request_after(report: Report, request: Request) -> Request | None:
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


def with_files_in(bundle: Bundle, request: Request) -> Request:
    assert request.callbacks is not None
    with writing_to(bundle.folder):
        callbacks = callback_files.with_paths_copied(request.callbacks, bundle.folder)
    return replace(request, callbacks=callbacks)


def joined(first: Report, of_fit: Report) -> Report:
    """Returns the first report, in which a pass gives way to the failure of its resumed `fit`."""

    def trip_of(result: Result) -> tuple[str, str | None]:
        return result.format, result.load_in

    failures = {trip_of(result): result for result in of_fit.failures}
    results = []
    for result in first.results:
        is_overruled = result.status == "passed" and trip_of(result) in failures
        results.append(failures[trip_of(result)] if is_overruled else result)
    for result in of_fit.results:
        if result.format == WHOLE_CHECK and result not in results:
            results.append(result)
    report = Report(results, first.warnings)
    report._lost_a_process = first._lost_a_process or of_fit._lost_a_process
    return report
