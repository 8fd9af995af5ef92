"""What the checks of a training step report."""

from __future__ import annotations

from typing import Iterable

from ..checks import conclusion
from ..explain import diagnosis, wording
from ..findings import verdicts
from ..findings.kinds import StepDoubt, StepFault
from ..findings.verdicts import Verdict
from ..pipeline.request import Request
from ..results import Notice, Report, Result

FORMAT = "train_step"
IDS = [id for id, one in diagnosis.ENTRIES.items() if one.of_training_step]


def fault_if(is_certain: object) -> type[StepFault]:
    """The kind for something that is wrong only in some circumstances, and else can be meant."""
    return StepFault if is_certain else StepDoubt


def report(findings: Iterable[StepFault], request: Request, setting: str) -> Report:
    results, warnings, device = [], [], request.device
    for finding in dict.fromkeys(findings):
        found = diagnosis.known(finding.id, finding.cause) if finding.id else None
        counted = verdicts.not_allowed([finding], request.allow)
        if found and verdicts.having(Verdict.WARNING, counted):
            warnings.append(Notice(found.id, f"{found.cause}; if that is not meant, {found.fix}"))
        elif counted:
            step = "the training step" if finding.stage == "train" else "evaluation"
            headline = f"{step} is at fault" if found else finding.cause
            title = f"{FORMAT}: {headline} ({setting}, {device})"
            message = "\n  ".join([title, *finding.error.splitlines(), *wording.advice(found)])
            results.append(Result(FORMAT, "failed", finding.stage, message, found, device, device))
    passed = Result(FORMAT, "passed", None, f"{FORMAT}: ok", None, device, device)
    return conclusion.concluded(results or [passed], [], request, warnings)
