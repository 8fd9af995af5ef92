"""Whether a class passes, once every test has run, and the message that says so."""

from __future__ import annotations

import fnmatch
import shlex
from dataclasses import dataclass, replace
from typing import Iterator

from .. import options
from ..findings.kinds import FailsAlone
from ..report import sentences
from ..report.runs import CheckEntry, WarningEntry
from ..results import NOT_CHECKED, UNCHECKED, Notice, Report
from .findings import ClassFindings, Findings, Trial

_HOLD_CONFIGS = {"config", "keras", "h5"}


@dataclass(frozen=True)
class Rules:
    packages: list[str]
    known: list[str]
    strict: bool
    #: False if only some tests ran, which may have left out the one that shows a known failure.
    is_whole_run: bool
    #: Whether this run is there to check the packages, and does not just inherit the setting.
    must_check_something: bool


@dataclass(frozen=True)
class Verdict:
    name: str
    #: passed, failed, unchecked, skipped or xfailed.
    outcome: str
    message: str
    checks: list[CheckEntry]
    #: Whether a check of it failed or could not be made, whatever came of that.
    has_fault: bool = False


def of(findings: Findings, rules: Rules) -> list[Verdict]:
    by_name = {one.name: one for one in findings.classes}
    verdicts = [_verdict(one, by_name, rules) for one in findings.classes]
    faulty = [one.name for one in verdicts if one.has_fault]
    # A glob is out of date only once every class that it matches passes.
    stale = [entry for entry in rules.known if not _matching(faulty, entry)]
    return [_against_known(one, rules, stale) for one in verdicts]


def of_the_run(findings: Findings, judged: list[Verdict], rules: Rules) -> Iterator[Verdict]:
    """What no class shows: that classes, a whole package or a GPU went unchecked."""
    results = (
        it for found in findings.classes for trial in found.trials for it in trial.check.results
    )
    statuses: dict[str, set[str]] = {}
    for result in results:
        statuses.setdefault(result.device, set()).add(result.status)
    for device in filter(options.is_gpu, sorted(statuses)):
        if statuses[device] == {"skipped"}:
            yield Verdict(device, "skipped", f"no class was checked on {device}", [])
    if findings.gaps:
        yield Verdict("discovery", UNCHECKED, f"{NOT_CHECKED}: {'; '.join(findings.gaps)}", [])
    for package in rules.packages if rules.must_check_something else ():
        inside = [verdict for verdict in judged if verdict.name.startswith(f"{package}.")]
        if all(verdict.outcome == "skipped" for verdict in inside):
            if inside:
                why = "each that the tests use was skipped, for the reasons in the summary"
            else:
                why = "the tests use none under that name. Name the package as they import it"
            message = f"{NOT_CHECKED}: no class of {package} was checked: {why}"
            yield Verdict(package, UNCHECKED, message, [])


def unmatched(findings: Findings, known: list[str]) -> list[str]:
    names = [*findings.defined, *(one.name for one in findings.classes)]
    return [entry for entry in known if not _matching(names, entry)]


def _matching(names: list[str], entry: str) -> list[str]:
    return [name for name in names if fnmatch.fnmatchcase(name, entry)]


def _verdict(found: ClassFindings, by_name: dict[str, ClassFindings], rules: Rules) -> Verdict:
    unchecked = [trial for trial in found.trials if trial.unchecked]
    if not (found.checked or unchecked):
        reasons = [one.message for trial in found.trials for one in trial.check.results]
        return Verdict(found.name, "skipped", [*reasons, str(found.obstacle)][0], [])
    failed = [one for one in found.checked if one.failed_formats]
    # One that only a parent makes need not be registered.
    checks = [
        _without(one.check, "not-registered") if one.parents else one.check for one in found.checked
    ]
    for trial in sorted(failed, key=lambda one: bool(one.parents)):
        parents = [by_name[name] for name in trial.parents if name in by_name]
        if not trial.parents or rules.strict or _parents_fail_too(trial, parents):
            return Verdict(found.name, "failed", _message(trial, rules), checks, True)
        if not any(one.checked for one in parents):
            reason = f"{_fails_alone(trial).message}; no check shows whether that parent survives"
            return Verdict(found.name, UNCHECKED, f"{NOT_CHECKED}: {reason}", [], True)
    if unchecked:
        lines = [_origin(unchecked[0]), *unchecked[0].unchecked]
        return Verdict(found.name, UNCHECKED, "\n".join(lines), [unchecked[0].check], True)
    if failed:
        warnings = [*checks[0].warnings, _fails_alone(failed[0])]
        checks[0] = replace(checks[0], warnings=warnings)
    return Verdict(found.name, "passed", "", checks, bool(failed))


def _without(check: CheckEntry, id: str) -> CheckEntry:
    return replace(check, warnings=[one for one in check.warnings if one.id != id])


def _parents_fail_too(trial: Trial, parents: list[ClassFindings]) -> bool:
    """Whether in some format that it fails, a parent fails as well, and none survives."""
    for format in trial.failed_formats:
        alike = _HOLD_CONFIGS if format in _HOLD_CONFIGS else {format}
        tried = [one for one in parents if _tried(one, alike)]
        if tried and all(any(one.failed_formats & alike for one in p.trials) for p in tried):
            return True
    return False


def _tried(found: ClassFindings, formats: set[str]) -> bool:
    return any((one.failed_formats | one.passed_formats) & formats for one in found.trials)


def _fails_alone(trial: Trial) -> WarningEntry:
    first = next(one for one in trial.check.results if one.status == "failed")
    cause = first.diagnosis.cause if first.diagnosis else None
    notice = sentences.notice(FailsAlone(_parents(trial), first.format, cause))
    return WarningEntry(notice.id, notice.message)


def _parents(trial: Trial) -> list[str]:
    return list(dict.fromkeys(name.rpartition(".")[2] for name in trial.parents))


def _origin(trial: Trial) -> str:
    inside = f", inside {sentences.some(_parents(trial), 3)}" if trial.parents else ""
    return f"{trial.check.model}, from {trial.test or 'the import of the tests'}{inside}"


def _message(trial: Trial, rules: Rules) -> str:
    warnings = [Notice(one.id, one.message) for one in trial.check.warnings]
    report = Report(trial.check.results, () if rules.strict else warnings)
    return "\n".join([_origin(trial), str(report), "", *_repeating(trial, rules)])


def _repeating(trial: Trial, rules: Rules) -> Iterator[str]:
    if trial.pasted:
        yield from ("This test repeats it:", "", trial.pasted)
        return
    flags = [*(f"--tf-discover={name}" for name in rules.packages), *["--tf-strict"] * rules.strict]
    command = ["pytest", "-p", "pytest_tfcompat", *flags, *filter(None, [trial.test])]
    yield "No short test was found that repeats it. This command does:"
    yield f"  {' '.join(map(shlex.quote, command))}"


def _against_known(verdict: Verdict, rules: Rules, stale: list[str]) -> Verdict:
    entries = [entry for entry in rules.known if _matching([verdict.name], entry)]
    if entries and verdict.outcome in ("failed", UNCHECKED):
        checks = [
            replace(one, results=[replace(r, known=r.status == "failed") for r in one.results])
            for one in verdict.checks
        ]
        return Verdict(verdict.name, "xfailed", "listed in tf_discover_known", checks, True)
    outdated = [entry for entry in entries if entry in stale]
    if outdated and verdict.outcome == "passed" and rules.is_whole_run:
        message = f"it was to fail, but passed: remove {outdated[0]} from tf_discover_known"
        return replace(verdict, outcome="failed", message=message)
    return verdict
