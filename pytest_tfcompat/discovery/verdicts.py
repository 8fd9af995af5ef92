"""Decides whether each class passes, once every test has run, and words the message.

A class that a test uses directly fails if a check of it fails. A class that is used only inside
other classes, its parents, fails only if those fail too.
"""

from __future__ import annotations

import shlex
from dataclasses import dataclass, replace

from .. import options
from ..checks.overrides import Overrides
from ..findings.kinds import FailsAlone
from ..report import sentences
from ..report.runs import CheckEntry, ResultEntry, WarningEntry
from ..results import NOT_CHECKED, UNCHECKED, Notice, Report
from ..spelling import OVERRIDES_TABLE
from . import packages
from .findings import FORMATS_WITH_CONFIG, ClassFindings, Findings, Trial


@dataclass(frozen=True)
class Rules:
    """What the verdicts depend on, apart from the findings."""

    packages: list[str]
    #: The entries of `tf_discover_known`: names of classes, or globs.
    known: list[str]
    overrides: Overrides
    strict: bool
    #: False if only some tests ran, which may have left out the one that shows a known failure.
    is_whole_run: bool
    #: Whether this run is there to check the packages, and does not just inherit the setting.
    must_check_something: bool


@dataclass(frozen=True)
class Verdict:
    """The outcome that is reported as one test. It is usually that of a class."""

    name: str
    #: One of passed, failed, unchecked, skipped and xfailed.
    outcome: str
    message: str
    checks: list[CheckEntry]
    #: Whether a check of the class failed or could not be made, whatever the outcome is.
    has_fault: bool = False
    #: For a failure: the trial that shows it.
    trial: Trial | None = None
    #: The class under whose failure this one's is listed.
    fails_with: str | None = None


def judge_classes(findings: Findings, rules: Rules) -> list[Verdict]:
    """Return a verdict for each class that the tests use."""
    by_name = {class_findings.name: class_findings for class_findings in findings.classes}
    return [_judge_class(class_findings, by_name, rules) for class_findings in findings.classes]


def judge_run(findings: Findings, class_verdicts: list[Verdict], rules: Rules) -> list[Verdict]:
    """Return verdicts for what no class shows: a GPU, some classes or a package went unchecked."""
    verdicts = []
    for device in _skipped_gpus(findings):
        verdicts.append(Verdict(device, "skipped", f"no class was checked on {device}", []))
    if findings.gaps:
        message = f"{NOT_CHECKED}: {'; '.join(findings.gaps)}"
        verdicts.append(Verdict("discovery", UNCHECKED, message, []))
    if rules.must_check_something:
        for package in rules.packages:
            reason = _why_nothing_was_checked(package, class_verdicts)
            if reason:
                message = f"{NOT_CHECKED}: no class of {package} was checked: {reason}"
                verdicts.append(Verdict(package, UNCHECKED, message, []))
    return verdicts


def _skipped_gpus(findings: Findings) -> list[str]:
    """Return the GPUs on which every result was a skip."""
    statuses_by_device: dict[str, set[str]] = {}
    for class_findings in findings.classes:
        for trial in class_findings.trials:
            for result in trial.check.results:
                statuses_by_device.setdefault(result.device, set()).add(result.status)
    gpus = [device for device in sorted(statuses_by_device) if options.is_gpu(device)]
    return [gpu for gpu in gpus if statuses_by_device[gpu] == {"skipped"}]


def _why_nothing_was_checked(package: str, class_verdicts: list[Verdict]) -> str | None:
    """Return the reason if the tests use no class of the package, or only skipped ones."""
    verdicts = [
        verdict for verdict in class_verdicts if packages.is_selected(verdict.name, package)
    ]
    if not verdicts:
        return "the tests use none under that name. Name it as they import it"
    if all(verdict.outcome == "skipped" for verdict in verdicts):
        return "each that the tests use was skipped, for the reasons in the summary"
    return None


def _judge_class(
    class_findings: ClassFindings, by_name: dict[str, ClassFindings], rules: Rules
) -> Verdict:
    name = class_findings.name
    unchecked = [trial for trial in class_findings.trials if trial.unchecked_messages]
    if not class_findings.checked and not unchecked:
        return Verdict(name, "skipped", _reason_for_skip(class_findings), [])

    checks = [_check_to_report(trial) for trial in class_findings.checked]
    failed = [trial for trial in class_findings.checked if trial.new_failures]
    # The failures in direct use come first.
    for trial in sorted(failed, key=lambda trial: bool(trial.parents)):
        parents = [by_name[parent] for parent in trial.parents if parent in by_name]
        if not trial.parents or rules.strict or _parents_fail_too(trial, parents):
            message = _failure_message(name, trial, rules)
            return Verdict(name, "failed", message, checks, has_fault=True, trial=trial)
        if not any(parent.checked for parent in parents):
            warning = _fails_alone_warning(trial)
            reason = f"{warning.message}; no check shows whether that parent survives"
            return Verdict(
                name, UNCHECKED, f"{NOT_CHECKED}: {reason}", [], has_fault=True, trial=trial
            )

    if unchecked:
        trial = unchecked[0]
        message = "\n".join([_describe_origin(trial), *trial.unchecked_messages])
        return Verdict(name, UNCHECKED, message, [trial.check], has_fault=True, trial=trial)
    if failed:
        # The class fails alone, but its parents survive.
        warnings = [*checks[0].warnings, _fails_alone_warning(failed[0])]
        checks[0] = replace(checks[0], warnings=warnings)
    if any(result.known for check in checks for result in check.results):
        return Verdict(name, "xfailed", f"known in {OVERRIDES_TABLE}", checks, has_fault=True)
    return Verdict(name, "passed", "", checks, has_fault=bool(failed))


def _reason_for_skip(class_findings: ClassFindings) -> str:
    for trial in class_findings.trials:
        if trial.check.results:
            return trial.check.results[0].message
    return str(class_findings.obstacle)


def _check_to_report(trial: Trial) -> CheckEntry:
    if not trial.parents:
        return trial.check
    # An instance that only a parent makes need not be registered.
    warnings = [warning for warning in trial.check.warnings if warning.id != "not-registered"]
    return replace(trial.check, warnings=warnings)


def _parents_fail_too(trial: Trial, parents: list[ClassFindings]) -> bool:
    """Whether, in some format that the trial fails, a parent fails as well and none survives."""
    parents = [_as_used_by(trial.test, parent) for parent in parents]
    for format in {failure.format for failure in trial.new_failures}:
        formats = FORMATS_WITH_CONFIG if format in FORMATS_WITH_CONFIG else {format}
        checked_parents = [parent for parent in parents if _was_checked_in(parent, formats)]
        have_failed = all(_has_failed_in(parent, formats) for parent in checked_parents)
        is_unrelated = all(_fails_for_other_faults(parent, trial) for parent in checked_parents)
        if have_failed and not is_unrelated:
            return True
    return False


def _as_used_by(test: str, parent: ClassFindings) -> ClassFindings:
    """Keep the trials from that test, if there are any. Another test's may hold other parts."""
    trials = [trial for trial in parent.checked if trial.test == test]
    return replace(parent, trials=trials) if trials else parent


def _fails_for_other_faults(parent: ClassFindings, trial: Trial) -> bool:
    """Whether the sites of the trial's failures and of the parent's are known, and all differ."""
    if not trial.faults:
        return False
    failed = [own for own in parent.trials if own.failed_formats]
    return all(own.faults and set(own.faults).isdisjoint(trial.faults) for own in failed)


def _was_checked_in(class_findings: ClassFindings, formats: set[str]) -> bool:
    for trial in class_findings.trials:
        if (trial.failed_formats | trial.passed_formats) & formats:
            return True
    return False


def _has_failed_in(class_findings: ClassFindings, formats: set[str]) -> bool:
    return any(trial.failed_formats & formats for trial in class_findings.trials)


def _fails_alone_warning(trial: Trial) -> WarningEntry:
    first = trial.new_failures[0]
    cause = first.diagnosis.cause if first.diagnosis else None
    notice = sentences.notice(FailsAlone(_short_parent_names(trial), first.format, cause))
    return WarningEntry(notice.id, notice.message)


def _short_parent_names(trial: Trial) -> list[str]:
    return list(dict.fromkeys(name.rpartition(".")[2] for name in trial.parents))


def _describe_origin(trial: Trial) -> str:
    """Say which instance was checked, which test used it, and inside which classes."""
    origin = f"{trial.check.model}, from {trial.test or 'the import of the tests'}"
    if trial.varied:
        origin += f", but with {trial.varied}"
    if trial.parents:
        origin += f", inside {sentences.some(_short_parent_names(trial), 3)}"
    return origin


def _failure_message(name: str, trial: Trial, rules: Rules) -> str:
    # Under --tf-strict the warnings are among the results already.
    warnings = []
    if not rules.strict:
        warnings = [Notice(warning.id, warning.message) for warning in trial.check.warnings]
    warnings = [warning for warning in warnings if warning.id != "not-registered"]
    results = [result for result in trial.check.results if not result.known]
    report = Report(_each_cause_once(results), warnings)
    lines = [_describe_origin(trial), str(report)]
    for known in rules.overrides.for_class(name).known:
        for failure in filter(known.concerns, trial.new_failures):
            lines.append(f"{known.format} is {known.reason} to fail, but {known.mismatch(failure)}")
    return "\n".join([*lines, "", *_how_to_repeat(name, trial, rules)])


def _each_cause_once(results: list[ResultEntry]) -> list[ResultEntry]:
    """Shorten the message of a format that fails for the same reason as an earlier one."""
    first_formats: dict[str, str] = {}
    shortened = []
    for result in results:
        if result.diagnosis:
            first = first_formats.setdefault(result.diagnosis.cause, result.format)
            if first != result.format:
                result = replace(result, message=f"{result.format}: fails as {first} does")
        shortened.append(result)
    return shortened


def _how_to_repeat(name: str, trial: Trial, rules: Rules) -> list[str]:
    """Return the lines with a test that repeats the failure, or else with a command."""
    if trial.pasted:
        return ["This test repeats it:", "", trial.pasted]
    command = ["pytest", "-p", "pytest_tfcompat"]
    # A class that is used inside others is judged by their checks too.
    for target in rules.packages if trial.parents or not packages.may_be_class(name) else [name]:
        command.append(f"--tf-discover={target}")
    if rules.strict:
        command.append("--tf-strict")
    if trial.test and not trial.may_need_other_tests:
        command.append(trial.test)
    quoted = " ".join(shlex.quote(argument) for argument in command)
    return ["No short test was found that repeats it. This command does:", f"  {quoted}"]
