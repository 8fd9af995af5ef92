"""The part of the summary that says what discovery covered, and what it did not."""

from __future__ import annotations

from collections import Counter

from .. import options
from ..report import sentences
from ..report.text import wrapped
from ..results import UNCHECKED
from . import known_failures, packages
from .findings import Findings
from .verdicts import Rules, Verdict

#: The length of each list without `-v`.
_MOST_LISTED = 20


def summary_lines(
    findings: Findings, verdicts: list[Verdict], rules: Rules, verbose: bool
) -> list[str]:
    """Return the lines of the section "tfcompat discovery". `verdicts` has one for each class."""
    skipped = []
    for verdict in verdicts:
        if verdict.outcome == "skipped" and not verdict.fails_with:
            skipped.append(f"{verdict.name}: {verdict.message}")
    unmatched = known_failures.unmatched(rules.known, findings)

    lines = [_headline(findings, verdicts, rules), *_unregistered(verdicts, verbose)]
    lines += _titled_list("passed with a warning", _passed_with_warnings(verdicts), verbose)
    lines += _titled_list("skipped", skipped, verbose)
    lines += _titled_list("never checked in a format", _skipped_formats(findings), verbose)
    lines += _titled_list("no test called", _never_called(findings, rules), verbose)
    lines += _titled_list("never checked off their default", _always_at_default(findings), verbose)
    lines += _titled_list("in tf_discover_known, but no such class", unmatched, show_all=True)
    return wrapped(lines) + known_failures.entries_to_paste(verdicts)


def _headline(findings: Findings, verdicts: list[Verdict], rules: Rules) -> str:
    packages = ", ".join(rules.packages)
    if not verdicts:
        return f"{packages}: the tests use none of its classes"

    words = [_word(verdict) for verdict in verdicts]
    checked = [word for word in words if word not in ("skipped", UNCHECKED)]
    instances = sum(len(class_findings.checked) for class_findings in findings.classes)
    noun = "instance" if instances == 1 else "instances"
    headline = (
        f"{packages}: checked {len(checked)} of the {len(verdicts)} classes that the tests use"
        f" ({instances} {noun} in {findings.seconds:.0f}s)"
    )
    if not checked:
        return headline
    counts = Counter(checked)
    outcomes = ", ".join(f"{count} {outcome}" for outcome, count in sorted(counts.items()))
    return f"{headline}: {outcomes}"


def _word(verdict: Verdict) -> str:
    if verdict.fails_with:
        return "with another's fault"
    return "known" if verdict.outcome == "xfailed" else verdict.outcome


def _warnings(verdict: Verdict) -> dict[str, str]:
    """Return the first text under each id."""
    texts: dict[str, str] = {}
    for check in verdict.checks:
        for warning in check.warnings:
            texts.setdefault(warning.id, warning.message)
    return texts


def _unregistered(verdicts: list[Verdict], verbose: bool) -> list[str]:
    names = [verdict.name for verdict in verdicts if "not-registered" in _warnings(verdict)]
    if not names:
        return []
    listed = sentences.some(names, len(names) if verbose else 3)
    return [f"load only with custom_objects: {listed}  [not-registered]"]


def _passed_with_warnings(verdicts: list[Verdict]) -> list[str]:
    """Return each warning once, after the classes that have it."""
    names_by_text: dict[str, list[str]] = {}
    for verdict in verdicts:
        for id, text in _warnings(verdict).items():
            if verdict.outcome in ("passed", "xfailed") and id != "not-registered":
                names_by_text.setdefault(f"{text}  [{id}]", []).append(verdict.name)
    return [f"{', '.join(names)}: {text}" for text, names in names_by_text.items()]


def _skipped_formats(findings: Findings) -> list[str]:
    """Return each reason for which a format was skipped, after the classes that have it."""
    names_by_reason: dict[str, list[str]] = {}
    for class_findings in findings.classes:
        tried = set()
        reasons = {}
        for trial in class_findings.checked:
            tried |= trial.passed_formats | trial.failed_formats
            for result in trial.check.results:
                if result.status == "skipped" and not options.is_gpu(result.device):
                    reasons[result.format] = result.message
        for format, reason in reasons.items():
            if format not in tried:
                names_by_reason.setdefault(reason, []).append(class_findings.name)
    return [f"{', '.join(names)}: {reason}" for reason, names in names_by_reason.items()]


def _never_called(findings: Findings, rules: Rules) -> list[str]:
    """Return the classes that no test called. A call of a subclass counts for its bases too."""
    called = set()
    for class_findings in findings.classes:
        called.add(class_findings.name)
        called.update(class_findings.bases)
    uncalled = []
    for name in findings.defined:
        if name not in called and any(
            packages.is_selected(name, target) for target in rules.packages
        ):
            uncalled.append(name)
    return uncalled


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
