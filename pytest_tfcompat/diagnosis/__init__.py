"""Names the cause of a failure. A wrong diagnosis is worse than none."""

from __future__ import annotations

import warnings
from typing import Iterable

from ..errors import blame
from ..results import Diagnosis, PluginWarning
from .catalogue import ENTRIES, Rule
from .failure import Failure


def diagnose(failure: Failure) -> Diagnosis | None:
    for id, entry in ENTRIES.items():
        cause = _apply(entry.rule, failure) if entry.applies(failure) else None
        if cause:
            return known(id, cause)
    return None


def clue(failure: Failure) -> str | None:
    """Names the first layer that differs, or whose config drops an argument."""
    warn_of_faults([*failure.original.faults, *failure.loaded.faults])
    return _apply(Failure.clue, failure)


def known(id: str, cause: str) -> Diagnosis:
    return Diagnosis(id, cause, ENTRIES[id].fix)


def warn_of_faults(tracebacks: Iterable[str]) -> None:
    for text in tracebacks:
        remark = "a fault in pytest-tfcompat may have left a failure without its diagnosis"
        try:
            warnings.warn(f"{remark}:\n{text}", PluginWarning, stacklevel=2)
        except PluginWarning as warning:  # Under `-W error` it would replace the model's failure.
            warnings.showwarning(warning, PluginWarning, __file__, 0)


def _apply(rule: Rule | None, failure: Failure) -> str | None:
    """A rule that raises must not hide the failure that it was to explain."""
    try:
        return next(iter(rule(failure)), None) if rule else None
    except Exception as error:
        warn_of_faults([blame.traceback_of(error)])
        return None
