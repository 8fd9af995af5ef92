"""The part of the summary that says what discovery covered, and what it did not."""

from __future__ import annotations

from collections import Counter

from ..results import NOT_CHECKED, UNCHECKED
from .findings import Findings
from .verdicts import Rules, Verdict, unmatched_entries

#: The length of each list without `-v`.
_MOST_LISTED = 20


def summary_lines(
    findings: Findings, verdicts: list[Verdict], rules: Rules, verbose: bool
) -> list[str]:
    """Return the lines of the section "tfcompat discovery". `verdicts` has one for each class."""
    skipped = []
    unchecked = []
    for verdict in verdicts:
        if verdict.outcome == "skipped":
            skipped.append(f"{verdict.name}: {verdict.message}")
        elif verdict.outcome == UNCHECKED:
            unchecked.append(verdict.name)
    unmatched = unmatched_entries(findings, rules.known)

    lines = [_headline(findings, verdicts, rules)]
    lines += _titled_list("passed with a warning", _passed_with_warnings(verdicts), verbose)
    lines += _titled_list("skipped", skipped, verbose)
    lines += _titled_list(NOT_CHECKED, unchecked, verbose)
    lines += _titled_list("no test called", _never_called(findings), verbose)
    lines += _titled_list("never checked off their default", _always_at_default(findings), verbose)
    lines += _titled_list("in tf_discover_known, but no such class", unmatched, show_all=True)
    lines += _ini_lines_that_accept_failures(verdicts, rules)
    return lines


def _headline(findings: Findings, verdicts: list[Verdict], rules: Rules) -> str:
    packages = ", ".join(rules.packages)
    if not verdicts:
        return f"{packages}: the tests use none of its classes"

    checked = [verdict for verdict in verdicts if verdict.outcome not in ("skipped", UNCHECKED)]
    instances = sum(len(class_findings.checked) for class_findings in findings.classes)
    noun = "instance" if instances == 1 else "instances"
    headline = (
        f"{packages}: checked {len(checked)} of the {len(verdicts)} classes that the tests use"
        f" ({instances} {noun} in {findings.seconds:.0f}s)"
    )
    if not checked:
        return headline
    counts = Counter(verdict.outcome for verdict in checked)
    outcomes = ", ".join(f"{count} {outcome}" for outcome, count in sorted(counts.items()))
    return f"{headline}: {outcomes}"


def _passed_with_warnings(verdicts: list[Verdict]) -> list[str]:
    """Return each class that passed with warnings, followed by their ids."""
    lines = []
    for verdict in verdicts:
        if verdict.outcome != "passed":
            continue
        ids: set[str] = set()
        for check in verdict.checks:
            ids.update(warning.id for warning in check.warnings)
        if ids:
            lines.append(f"{verdict.name}: {', '.join(sorted(ids))}")
    return lines


def _never_called(findings: Findings) -> list[str]:
    """Return the classes that no test called. A call of a subclass counts for its bases too."""
    called = set()
    for class_findings in findings.classes:
        called.add(class_findings.name)
        called.update(class_findings.bases)
    return [name for name in findings.defined if name not in called]


def _always_at_default(findings: Findings) -> list[str]:
    """Return each class with the arguments that were at their default in all of its checks."""
    lines = []
    for class_findings in findings.classes:
        # The checks of a class end at its first failure, so a failed class has had only some.
        if not class_findings.checked or class_findings.has_failed:
            continue
        varied = set()
        for trial in class_findings.checked:
            varied.update(trial.off_default)
        names = [name for name in class_findings.optional if name not in varied]
        if names:
            lines.append(f"{class_findings.name}: {', '.join(names)}")
    return lines


def _ini_lines_that_accept_failures(verdicts: list[Verdict], rules: Rules) -> list[str]:
    failed = []
    for verdict in verdicts:
        if verdict.outcome in ("failed", UNCHECKED) and verdict.has_fault:
            failed.append(verdict.name)
    if not failed:
        return []
    lines = [
        "to accept these failures for now, put this in pytest's ini file:",
        "tf_discover_known =",
    ]
    for name in [*rules.known, *failed]:
        lines.append(f"    {name}")
    return lines


def _titled_list(title: str, entries: list[str], show_all: bool) -> list[str]:
    if not entries:
        return []
    shown = entries if show_all else entries[:_MOST_LISTED]
    lines = [f"{title} ({len(entries)}):"]
    for entry in shown:
        lines.append(f"  {entry}")
    if len(shown) < len(entries):
        lines.append(f"  and {len(entries) - len(shown)} more, shown by -v")
    return lines
