"""One fault is one failure: the classes that fail through another's code are listed under it."""

from __future__ import annotations

import re
from dataclasses import replace

from .findings import ClassFindings, Findings
from .verdicts import Verdict


def grouped(verdicts: list[Verdict], findings: Findings) -> list[Verdict]:
    """A class is skipped if it has no fault that an earlier failure does not show."""
    by_name = {class_findings.name: class_findings for class_findings in findings.classes}
    faults = {verdict.name: _faults(verdict, by_name[verdict.name]) for verdict in verdicts}
    # A class that a cause names shows the fault best, and so comes first.
    names = sorted(faults, key=lambda name: not _is_blamed(name, faults[name]))

    shown: dict[str, list[str]] = {}
    for name in filter(faults.get, names):
        first = next((other for other in shown if faults[name] <= faults[other]), None)
        if first:
            shown[first].append(name)
        else:
            shown[name] = []

    fails_with = {name: first for first, others in shown.items() for name in others}
    result = []
    for verdict in verdicts:
        if verdict.name in fails_with:
            first = fails_with[verdict.name]
            reason = f"it has the fault that {first} shows"
            verdict = replace(verdict, outcome="skipped", message=reason, fails_with=first)
        elif shown.get(verdict.name):
            origin, _, rest = verdict.message.partition("\n")
            also = f"the same fault breaks {', '.join(shown[verdict.name])}"
            verdict = replace(verdict, message=f"{origin}\n{also}\n{rest}")
        result.append(verdict)
    return result


def _faults(verdict: Verdict, class_findings: ClassFindings) -> set[str]:
    """Return the causes of a failed class. It has none unless each names a method of a class."""
    if verdict.outcome != "failed" or verdict.trial is None:
        return set()
    causes = set()
    for failure in verdict.trial.new_failures:
        cause = failure.diagnosis.cause if failure.diagnosis else ""
        method = re.search(r"(\w+)\.(\w+)\(\)", cause)
        if method is None:
            return set()
        if method[1] == _short(verdict.name) and method[2] in class_findings.inherited:
            cause = cause.replace(method[1], _short(class_findings.inherited[method[2]]))
        causes.add(cause)
    return causes


def _is_blamed(name: str, causes: set[str]) -> bool:
    return any(re.search(rf"\b{re.escape(_short(name))}\.", cause) for cause in causes)


def _short(name: str) -> str:
    return name.rpartition(".")[2]
