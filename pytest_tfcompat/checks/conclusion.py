"""Turns attempts and findings into a `Report`, by the table in `findings/verdicts.py`."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import Iterable

from ..bundle.folder import Bundle
from ..bundle.manifest import Manifest, Needs
from ..bundle.observation import VARIANTS
from ..bundle.outcome import Outcome
from ..explain import message
from ..findings import kinds, verdicts
from ..findings.kinds import Finding
from ..findings.verdicts import Verdict
from ..pipeline.dispatch import Attempt
from ..pipeline.request import Request
from ..report import sentences
from ..results import UNCHECKED, WHOLE_CHECK, Notice, Report, Result


def report(
    bundle: Bundle,
    attempts: list[Attempt],
    request: Request,
    findings: Iterable[Finding] = (),
    repeat_from: Path | None = None,
) -> Report:
    """Returns a report with a result for each attempt, and with what the findings mean.

    Args:
        bundle: The bundle that the attempts were made on.
        attempts: Each format in each interpreter.
        request: The options of the check.
        findings: Those that concern the whole check, and no single format.
        repeat_from: The folder that the commands in a failure's message name. Default: the
            bundle's own.
    """
    results: list[Result] = []
    warnings: list[Notice] = []
    for attempt in attempts:
        attempt = replace(attempt, outcome=_outcome_that_counts(attempt, request))
        results.append(_result_of_attempt(bundle, attempt, request, repeat_from or bundle.folder))
        warnings += _warnings_of_attempt(attempt)
    if bundle.manifest.strayed:
        text = f"device: {bundle.manifest.strayed}"
        results.append(_plain_result("device", "failed", text, request, "save"))

    all_findings = [*findings, *_findings_across_attempts(bundle.manifest, attempts, request)]
    whole = concluded(results, all_findings, request, warnings)
    lost_in_load = any(attempt.outcome.is_lost for attempt in attempts)
    lost_in_scout = any(isinstance(finding, kinds.VariantEndsProcess) for finding in all_findings)
    whole._lost_a_process = lost_in_load or lost_in_scout
    whole._failed_on_variant = any(attempt.outcome.call in VARIANTS for attempt in attempts)
    return whole


def concluded(
    results: list[Result],
    findings: Iterable[Finding],
    request: Request,
    warnings: Iterable[Notice] = (),
) -> Report:
    """Returns a report of these results and warnings, and of those that the `findings` add.

    If the request is `strict`, each warning is also a failure.
    """
    counted = verdicts.not_allowed(findings, request.allow)
    results = list(results)
    for finding in verdicts.with_verdict(Verdict.FAILED, counted):
        if verdicts.id_of(finding) is None:
            text = f"{WHOLE_CHECK}: {sentences.sentence(finding)}"
        else:
            text = f"{WHOLE_CHECK}: {sentences.notice(finding)}"
        results.append(_plain_result(WHOLE_CHECK, "failed", text, request, "compare"))

    unchecked = verdicts.with_verdict(Verdict.UNCHECKED, counted)
    if unchecked:
        text = message.not_checked(unchecked)
        results.append(_plain_result(WHOLE_CHECK, UNCHECKED, text, request))

    warning_findings = verdicts.with_verdict(Verdict.WARNING, counted)
    notices = [sentences.notice(finding) for finding in warning_findings]
    # Formats that lose the same thing share one warning.
    warnings = list(dict.fromkeys([*notices, *warnings]))
    if request.strict:
        for warning in warnings:
            text = f"strict: {warning}\n  {message.way_to_allow([warning.id])}"
            results.append(_plain_result("strict", "failed", text, request, "compare"))
    return Report(results, warnings)


def report_missing_device(names: list[str], reason: str, request: Request) -> Report:
    """Returns a report that skips each of these formats, or fails it if a GPU is required."""
    if request.require_gpu:
        status, verdict = "failed", "failed, as a GPU is required"
    else:
        status, verdict = "skipped", "skipped"
    results = []
    for name in names:
        results.append(_plain_result(name, status, f"{name}: {verdict}: {reason}", request))
    return Report(results)


def _outcome_that_counts(attempt: Attempt, request: Request) -> Outcome:
    """Returns the attempt's outcome without the findings that the user allows.

    A format that the user has named is never just skipped: it gets a finding that it did not run.
    """
    outcome = attempt.outcome
    was_never_saved = attempt.artifact is not None and attempt.artifact.outcome is not None
    is_named = request.formats is not None and not request.lenient
    if outcome.status == "skipped" and was_never_saved and is_named and not outcome.findings:
        outcome = outcome.with_findings([kinds.FormatNotRun("the baseline holds no such file")])
    return replace(outcome, findings=verdicts.not_allowed(outcome.findings, request.allow))


def _result_of_attempt(
    bundle: Bundle, attempt: Attempt, request: Request, repeat_from: Path
) -> Result:
    outcome = attempt.outcome
    status = outcome.status
    stage, diagnosis = None, None
    unchecked = verdicts.with_verdict(Verdict.UNCHECKED, outcome.findings)
    if outcome.failed:
        stage = outcome.stage
        text, diagnosis = message.for_failure(bundle, attempt, request, repeat_from)
    elif unchecked:
        status = UNCHECKED
        text = f"{attempt.name}: {message.not_checked(unchecked)}"
    elif outcome.passed:
        text = f"{attempt.name}: ok"
    else:
        text = f"{attempt.name}: {outcome.headline}"
    return Result(
        attempt.name,
        status,
        stage,
        text,
        diagnosis,
        device=bundle.manifest.device,
        load_device=attempt.load_device,
        load_in=attempt.load_in,
        runtime=outcome.loaded_with,
    )


def _warnings_of_attempt(attempt: Attempt) -> list[Notice]:
    """Returns the attempt's warnings. A failure has none, since its message holds its findings."""
    if attempt.outcome.failed:
        return []
    warnings = []
    for finding in verdicts.with_verdict(Verdict.WARNING, attempt.outcome.findings):
        notice = sentences.notice(finding)
        if isinstance(finding, kinds.OverflowsFarOut):
            notice = Notice(notice.id, f"{attempt.name}: {notice.message}")
        warnings.append(notice)
    return warnings


def _findings_across_attempts(
    manifest: Manifest, attempts: list[Attempt], request: Request
) -> list[Finding]:
    """Returns the findings that show only once every attempt is in."""
    passed = [attempt for attempt in attempts if attempt.outcome.passed]
    has_failure = any(attempt.outcome.failed for attempt in attempts)
    findings: list[Finding] = []
    if request.trains and passed and not has_failure:
        findings += _findings_about_training(manifest, passed)
    if manifest.baseline and manifest.version < 2:
        findings.append(kinds.BaselineOutdated())
    graphs = filter(_is_loaded_without_keras, passed)
    graph_names = list(dict.fromkeys(attempt.name for attempt in graphs))
    if manifest.masked and graph_names:
        findings.append(kinds.MaskLost(graph_names))
    if manifest.averaging_optimizer and graph_names:
        findings.append(kinds.AveragesNotExported(manifest.averaging_optimizer, graph_names))
    for attempt in passed:
        if attempt.load_device != request.load_device:
            findings.append(kinds.RunsOnCpu(attempt.name))
    return findings


def _findings_about_training(manifest: Manifest, passed: list[Attempt]) -> list[Finding]:
    """Says why the user's `targets` proved less than they should have, if they did."""
    has_resumed = any(attempt.outcome.resumed for attempt in passed)
    if manifest.resume and has_resumed:
        return [] if manifest.resume.repeatable else [kinds.RandomStep()]
    if has_resumed or manifest.gradients:
        return []
    if manifest.baseline and not manifest.resume:
        return [kinds.TargetsNotRecorded()]
    # A match has a finding of its own for a model without gradients.
    is_match = not manifest.baseline and any(attempt.compares_two_models for attempt in passed)
    return [] if is_match else [kinds.NothingTrains()]


def _is_loaded_without_keras(attempt: Attempt) -> bool:
    """Whether the attempt has loaded a copy of the original as a plain graph."""
    is_graph = attempt.artifact is not None and attempt.artifact.needs == Needs.TENSORFLOW
    return is_graph and not attempt.compares_two_models


def _plain_result(
    name: str, status: str, text: str, request: Request, stage: str | None = None
) -> Result:
    """Returns a result that comes from no attempt, and so has the request's devices."""
    return Result(name, status, stage, text, None, request.device, request.load_device)
