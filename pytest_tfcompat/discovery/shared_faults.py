"""One fault is one failure: the classes that fail through another's code are listed under it."""

from __future__ import annotations

from dataclasses import replace
from typing import Iterable

from ..results import Result
from .findings import Fault
from .packages import Packages, full_name
from .verdicts import Verdict


def fault_of(failure: Result, classes: Iterable[type], packages: Packages) -> Fault:
    """`classes` are those of the checked instance and its parts. The cause names one."""
    diagnosis = failure.diagnosis
    if diagnosis is None or diagnosis.site is None:
        return Fault(f"{failure.format} {failure.stage}")
    site = diagnosis.site
    if not site.class_name:
        return Fault(diagnosis.id, "", site.function, site.names)
    named = {cls for cls in classes if cls.__name__ == site.class_name}
    if len(named) != 1:
        return Fault(f"{failure.format} {failure.stage}")
    (owner,) = named
    # An inherited method is the fault of the class that defines it, if that is the project's.
    defining = next((base for base in owner.__mro__ if site.function in vars(base)), owner)
    if packages.has_module(defining.__module__):
        owner = defining
    return Fault(diagnosis.id, full_name(owner), site.function, site.names)


def grouped(verdicts: list[Verdict]) -> list[Verdict]:
    """A class is skipped if it has no fault that an earlier failure does not show."""
    faults = {verdict.name: _faults(verdict) for verdict in verdicts}
    # The class that has the faulty code shows the fault best, and so comes first.
    names = sorted(faults, key=lambda name: not _is_at_fault(name, faults[name]))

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


def _faults(verdict: Verdict) -> set[Fault]:
    """Return the faults of a failed class. It shares none unless the site of one is known."""
    if verdict.outcome != "failed" or verdict.trial is None:
        return set()
    faults = set(verdict.trial.faults)
    return faults if any(fault.is_located for fault in faults) else set()


def _is_at_fault(name: str, faults: set[Fault]) -> bool:
    return any(fault.owner == name for fault in faults)
