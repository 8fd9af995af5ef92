"""Gives a command's check the outcome that a test with that check would have."""

from __future__ import annotations

from ..checks.known import KnownFailure
from ..report.runs import CheckEntry, Entry
from ..results import Report


def from_report(id: str, model: str, report: Report, known: list[KnownFailure]) -> Entry:
    """The entry is `xfailed` if each failure is one of the `known`."""
    is_known = [any(failure.explains(result) for failure in known) for result in report.results]
    entry = Entry(id, "passed", "", [CheckEntry.from_report(model, report, is_known)])
    unexpected = [result for result in entry.checks[0].results if not result.known]
    if any(result.status == "failed" for result in unexpected):
        entry.outcome = "failed"
    elif report.unchecked:
        entry.outcome, entry.unchecked = "error", True
    elif report.failures:
        entry.outcome = "xfailed"
    elif not report.ok:
        entry.outcome = "skipped"
    if entry.outcome != "passed":
        entry.message = known[0].reason if entry.outcome == "xfailed" else str(report)
    return entry


def hold_to_known(entry: Entry, report: Report, known: list[KnownFailure]) -> None:
    """Fails the entry unless each known failure has happened, and in the stated way."""
    if entry.unchecked:
        return
    for failure in known:
        instead = failure.what_happened_instead(report.results)
        if instead is None:
            continue
        otherwise = [result for result in report.failures if failure.concerns(result)]
        how = failure.mismatch(otherwise[0]) if otherwise else f"it {instead}"
        lines = [entry.message] if entry.outcome == "failed" else []
        lines.append(f"{failure.format} is {failure.reason} to fail, but {how}")
        entry.outcome, entry.message = "failed", "\n".join(lines)
