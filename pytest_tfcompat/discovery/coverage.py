"""The part of the summary that says what discovery covered, and what it did not."""

from __future__ import annotations

from collections import Counter
from typing import Iterator

from ..results import NOT_CHECKED, UNCHECKED
from . import verdicts
from .findings import Findings
from .verdicts import Rules, Verdict

_MOST_LISTED = 20


def lines(findings: Findings, judged: list[Verdict], rules: Rules, verbose: bool) -> Iterator[str]:
    counts = Counter(one.outcome for one in judged)
    checked = len(judged) - counts.pop("skipped", 0) - counts.pop(UNCHECKED, 0)
    outcomes = ", ".join(f"{count} {outcome}" for outcome, count in sorted(counts.items()))
    instances = sum(len(one.checked) for one in findings.classes)
    headline = f"{', '.join(rules.packages)}: checked {checked} of the {len(judged)} classes"
    if judged:
        effort = f"{instances} instance{'s' * (instances != 1)} in {findings.seconds:.0f}s"
        yield f"{headline} that the tests use ({effort}){': ' if outcomes else ''}{outcomes}"
    else:
        yield f"{', '.join(rules.packages)}: the tests use none of its classes"
    warned = (
        (one.name, {w.id for check in one.checks for w in check.warnings})
        for one in judged
        if one.outcome == "passed"
    )
    remarks = [f"{name}: {', '.join(sorted(ids))}" for name, ids in warned if ids]
    yield from _listed("passed with a warning", remarks, verbose)
    skipped = [f"{one.name}: {one.message}" for one in judged if one.outcome == "skipped"]
    yield from _listed("skipped", skipped, verbose)
    unchecked = [one.name for one in judged if one.outcome == UNCHECKED]
    yield from _listed(NOT_CHECKED, unchecked, verbose)
    yield from _listed("no test called", _never_called(findings), verbose)
    yield from _listed("never checked off their default", _at_default(findings), verbose)
    unmatched = verdicts.unmatched(findings, rules.known)
    yield from _listed("in tf_discover_known, but no such class", unmatched, True)
    failed = [one.name for one in judged if one.outcome in ("failed", UNCHECKED) and one.has_fault]
    if failed:
        yield "to accept these failures for now, put this in pytest's ini file:"
        yield "tf_discover_known ="
        yield from (f"    {name}" for name in [*rules.known, *failed])


def _never_called(findings: Findings) -> list[str]:
    """A base class counts as called with any of its subclasses."""
    used = {name for one in findings.classes for name in (one.name, *one.bases)}
    return [name for name in findings.defined if name not in used]


def _at_default(findings: Findings) -> list[str]:
    listed = []
    # The checks of a class end at its first failure.
    for found in (one for one in findings.classes if one.checked):
        seen = {name for trial in found.checked for name in trial.off_default}
        names = [name for name in found.optional if name not in seen]
        if names and not any(trial.failed_formats for trial in found.trials):
            listed.append(f"{found.name}: {', '.join(names)}")
    return listed


def _listed(title: str, items: list[str], shows_all: bool) -> Iterator[str]:
    shown = items if shows_all else items[:_MOST_LISTED]
    if items:
        yield f"{title} ({len(items)}):"
    yield from (f"  {item}" for item in shown)
    if len(shown) < len(items):
        yield f"  and {len(items) - len(shown)} more, shown by -v"
