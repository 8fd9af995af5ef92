"""One fault is one failure: the classes that fail through another's code are listed under it."""

from __future__ import annotations

import inspect
from dataclasses import replace

from ..results import Diagnosis, Result, Site
from .findings import Fault
from .packages import Packages, full_name
from .verdicts import Verdict


def locate(failures: list[Result], classes: set[type], packages: Packages) -> list[Fault]:
    """Return the faults of one instance, or none if some failure has no known site.

    `classes` are those of the instance and its parts. A failure without a cause is taken to have
    that of another format which fails at the same stage.
    """
    explained_stages = {failure.stage for failure in failures if failure.diagnosis}
    faults = []
    for failure in failures:
        if failure.diagnosis is None and failure.stage in explained_stages:
            continue
        fault = _fault(failure.diagnosis, classes, packages) if failure.diagnosis else None
        if fault is None:
            return []
        faults.append(fault)
    return faults


def _fault(diagnosis: Diagnosis, classes: set[type], packages: Packages) -> Fault | None:
    site = diagnosis.site
    if site is None:
        return None
    if not site.class_name:
        return Fault(diagnosis.id, "", site.function, site.names)
    named = [cls for cls in classes if cls.__name__ == site.class_name]
    if len(named) != 1:
        return None
    owner = next((base for base in named[0].__mro__ if _has_code_of(site, base)), named[0])
    if not packages.has_module(owner.__module__):
        owner = named[0]
    return Fault(diagnosis.id, full_name(owner), site.function, site.names)


def _has_code_of(site: Site, cls: type) -> bool:
    """Whether the class itself defines the method, or brings in one of the arguments at fault."""
    if site.function in vars(cls):
        return True
    is_inherited = any(_takes_argument(site, base) for base in cls.__mro__[1:])
    # Without a method, the fault may be in what a constructor hands on to its base.
    return _takes_argument(site, cls) and not (is_inherited and site.function)


def _takes_argument(site: Site, cls: type) -> bool:
    constructor = vars(cls).get("__init__")
    if not inspect.isfunction(constructor):
        return False
    return not inspect.signature(constructor).parameters.keys().isdisjoint(site.names.split(","))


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
    if verdict.outcome != "failed" or verdict.trial is None:
        return set()
    return set(verdict.trial.faults)


def _is_at_fault(name: str, faults: set[Fault]) -> bool:
    return any(fault.owner == name for fault in faults)
