"""Attempts and findings become a `Report`, by the table in `findings/verdicts.py`."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import Iterable, Iterator

from ..bundle.folder import Bundle
from ..bundle.manifest import Needs
from ..bundle.outcome import Outcome
from ..explain import message as messages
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
    again: Path | None = None,
) -> Report:
    """`findings` are about no one format. `again` is the folder that repeats a failure."""
    results: list[Result] = []
    warnings: list[Notice] = []
    for attempt in attempts:
        attempt = replace(attempt, outcome=_as_asked(attempt, request))
        results.append(_result(bundle, attempt, request, again or bundle.folder))
        warnings += _warnings(attempt)
    if bundle.manifest.strayed:
        message = f"device: {bundle.manifest.strayed}"
        results.append(_beside_formats("device", "failed", message, request, "save"))
    of_all = [*findings, *_about_all(bundle, attempts, request)]
    whole = concluded(results, of_all, request, warnings)
    whole._lost_a_process = any(attempt.outcome.is_lost for attempt in attempts)
    whole._lost_a_process |= any(isinstance(it, kinds.VariantEndsProcess) for it in of_all)
    return whole


def concluded(
    results: list[Result],
    findings: Iterable[Finding],
    request: Request,
    warnings: Iterable[Notice] = (),
) -> Report:
    """Adds what the `findings` mean. With `strict`, each warning is also a failure."""
    counted, results = verdicts.not_allowed(findings, request.allow), list(results)
    for finding in verdicts.with_verdict(Verdict.FAILED, counted):
        has_id = verdicts.id_of(finding) is not None
        text = sentences.notice(finding) if has_id else sentences.sentence(finding)
        message = f"{WHOLE_CHECK}: {text}"
        results.append(_beside_formats(WHOLE_CHECK, "failed", message, request, "compare"))
    unchecked = verdicts.with_verdict(Verdict.UNCHECKED, counted)
    if unchecked:
        message = messages.not_checked(unchecked)
        results.append(_beside_formats(WHOLE_CHECK, UNCHECKED, message, request))
    notices = map(sentences.notice, verdicts.with_verdict(Verdict.WARNING, counted))
    # Formats that lose the same thing share one warning.
    warnings = list(dict.fromkeys([*notices, *warnings]))
    if request.strict:
        for warning in warnings:
            message = f"strict: {warning}\n  {messages.way_to_allow([warning.id])}"
            results.append(_beside_formats("strict", "failed", message, request, "compare"))
    return Report(results, warnings)


def no_device(names: list[str], reason: str, request: Request) -> Report:
    status = "failed" if request.require_gpu else "skipped"
    word = "failed, as a GPU is required" if request.require_gpu else status
    return Report(_beside_formats(it, status, f"{it}: {word}: {reason}", request) for it in names)


def _as_asked(attempt: Attempt, request: Request) -> Outcome:
    """Without what the user allows. A format that the user named is never just skipped."""
    outcome = attempt.outcome
    was_never_saved = attempt.artifact is not None and attempt.artifact.outcome is not None
    is_named = request.formats is not None and not request.lenient
    if outcome.status == "skipped" and was_never_saved and is_named and not outcome.findings:
        outcome = outcome.with_findings([kinds.FormatNotRun("the baseline holds no such file")])
    return replace(outcome, findings=verdicts.not_allowed(outcome.findings, request.allow))


def _result(bundle: Bundle, attempt: Attempt, request: Request, again: Path) -> Result:
    outcome, status, stage, diagnosis = attempt.outcome, attempt.outcome.status, None, None
    unchecked = verdicts.with_verdict(Verdict.UNCHECKED, outcome.findings)
    if outcome.failed:
        stage = outcome.stage
        message, diagnosis = messages.for_failure(bundle, attempt, request, again)
    elif unchecked:
        status, message = UNCHECKED, f"{attempt.name}: {messages.not_checked(unchecked)}"
    else:
        message = f"{attempt.name}: {'ok' if outcome.passed else outcome.headline}"
    places = bundle.manifest.device, attempt.load_device, attempt.load_in
    return Result(attempt.name, status, stage, message, diagnosis, *places)


def _warnings(attempt: Attempt) -> Iterator[Notice]:
    """A failure's message has its own findings."""
    if attempt.outcome.failed:
        return
    for finding in verdicts.with_verdict(Verdict.WARNING, attempt.outcome.findings):
        notice = sentences.notice(finding)
        if isinstance(finding, kinds.OverflowsFarOut):
            notice = Notice(notice.id, f"{attempt.name}: {notice.message}")
        yield notice


def _about_all(bundle: Bundle, attempts: list[Attempt], request: Request) -> Iterator[Finding]:
    manifest = bundle.manifest
    passed = [attempt for attempt in attempts if attempt.outcome.passed]
    if request.trains and passed and not any(it.outcome.failed for it in attempts):
        if manifest.resume and not any(attempt.outcome.resumed for attempt in passed):
            yield kinds.NothingTrains()
        elif manifest.baseline and not (manifest.resume or manifest.gradients):
            yield kinds.TargetsNotRecorded()
        elif manifest.resume and not manifest.resume.repeatable:
            yield kinds.RandomStep()
    if manifest.baseline and manifest.version < 2:
        yield kinds.BaselineOutdated()
    as_graphs = [attempt.name for attempt in passed if _has_no_keras(attempt)]
    if manifest.masked and as_graphs:
        yield kinds.MaskLost(list(dict.fromkeys(as_graphs)))
    for attempt in passed:
        if attempt.load_device != request.load_device:
            yield kinds.RunsOnCpu(attempt.name)


def _has_no_keras(attempt: Attempt) -> bool:
    is_graph = attempt.artifact is not None and attempt.artifact.needs == Needs.TENSORFLOW
    return is_graph and not attempt.compares_two_models


def _beside_formats(
    name: str, status: str, message: str, request: Request, stage: str | None = None
) -> Result:
    return Result(name, status, stage, message, None, request.device, request.load_device)
