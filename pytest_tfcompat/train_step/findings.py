"""Turns the findings about a training step into a report."""

from __future__ import annotations

from typing import Iterable

from ..checks import conclusion
from ..explain import message as wording
from ..explain.cause import Cause
from ..findings import verdicts
from ..findings.kinds import StepDoubt, StepFault
from ..findings.verdicts import Verdict
from ..pipeline.request import Request
from ..results import Diagnosis, Notice, Report, Result
from . import causes

#: The `format` of each result.
FORMAT = "train_step"
_CAUSES = {cause.id: cause for cause in vars(causes).values() if isinstance(cause, Cause)}
#: The ids that the `allow=` of `tf_train_step` takes.
IDS = list(_CAUSES)


def fault_or_doubt(
    id: str, cause: str, stage: str = "train", error: str = "", *, is_certain: bool
) -> StepFault:
    """A fault if what was seen is certainly wrong, and a doubt if it could be intended."""
    if is_certain:
        return StepFault(id, cause, stage, error)
    return StepDoubt(id, cause, stage, error)


def report(findings: Iterable[StepFault], request: Request, runtime: str) -> Report:
    """Each fault becomes a failed result, and each doubt a warning, unless `allow=` names it.

    `runtime` gives the versions of TensorFlow and Keras, for the headline of a failure.
    """
    results = []
    warnings = []
    device = request.device
    for finding in dict.fromkeys(findings):
        explanation = _CAUSES[finding.id].claim(finding.cause).stated() if finding.id else None
        if not verdicts.not_allowed([finding], request.allow):
            continue
        if explanation and verdicts.with_verdict(Verdict.WARNING, [finding]):
            text = f"{explanation.cause}; if that is not meant, {explanation.fix}"
            warnings.append(Notice(explanation.id, text))
        else:
            results.append(_failure(finding, explanation, runtime, device))
    if not results:
        results.append(Result(FORMAT, "passed", None, f"{FORMAT}: ok", None, device, device))
    return conclusion.concluded(results, [], request, warnings)


def _failure(
    finding: StepFault, explanation: Diagnosis | None, runtime: str, device: str
) -> Result:
    if not explanation:
        headline = finding.cause
    elif finding.stage == "train":
        headline = "the training step is at fault"
    else:
        headline = "evaluation is at fault"
    title = f"{FORMAT}: {headline} ({runtime}, {device})"
    message = "\n  ".join([title, *finding.error.splitlines(), *wording.advice(explanation)])
    return Result(FORMAT, "failed", finding.stage, message, explanation, device, device)
