"""Names the cause of a failure. A wrong diagnosis is worse than none."""

from __future__ import annotations

import warnings
from typing import Callable, Iterable, Iterator, TypeVar

from ...errors import blame
from ...results import Diagnosis, PluginWarning
from . import cures, findings
from .catalogue import ENTRIES, Entry
from .failure import Answer, Claim, Failure

_Found = TypeVar("_Found")
#: A looser tolerance can be the answer to these causes, and to no other.
_ROUNDING = (
    "quantisation-error",
    "runtime-optimisation",
    "layer-does-not-convert",
    "other-runtime",
)


def diagnose(failure: Failure) -> Diagnosis | None:
    """What is certain comes first; then a guess; and last what only says where the fault is."""
    entries = [entry for entry in ENTRIES.values() if entry.applies(failure)]
    cure, cleared = failure.proof.cure, set(failure.proof.cleared)
    for entry in entries:
        is_proved = bool(cure) and cure[0].kind in entry.proved_by
        claim = _claim(entry, failure) if is_proved or entry.by_error else None
        if claim:
            is_proved = any(one.kind in entry.proved_by for one in cure) or bool(claim.proved)
            return known(entry.id, claim.cause, is_proved, claim.fix)
    if cure:
        return _general(cures.explain, failure)
    for entry in (one for one in entries if not one.by_error and cleared.isdisjoint(one.proved_by)):
        claim = _claim(entry, failure)
        if claim:
            return _worded(entry.id, claim, bool(claim.proved))
    return _general(findings.explain, failure)


def clue(failure: Failure) -> str | None:
    """Names the first layer that differs, or whose config drops an argument."""
    warn_of_faults([*failure.original.faults, *failure.loaded.faults])
    return _first(Failure.clue, failure)


def shown(failure: Failure, found: Diagnosis | None) -> list[str]:
    """The lines that tell what the experiments showed."""
    cure, budget = failure.proof.cure, failure.proof.gave_up
    lines = []
    if cure and found and found.proved:
        second = _general(cures.further, failure)
        lines += [f"also:  {second.cause}; {second.fix}"] if second else []
        lines.append(f"proof: {cures.summary(cure)}")
    if budget:
        lines.append(f"the search for the cause gave up after {budget:g} s: see --tf-explain")
    return lines


def may_be_rounding(failure: Failure, found: Diagnosis | None) -> bool:
    if found:
        return found.id in _ROUNDING
    return not (failure.proof.cure or "quantize" in failure.proof.cleared)


def known(id: str, cause: str, proved: bool = False, fix: str | None = None) -> Diagnosis:
    return Diagnosis(id, cause, fix or ENTRIES[id].fix, proved)


def warn_of_faults(tracebacks: Iterable[str]) -> None:
    for text in tracebacks:
        remark = "a fault in pytest-tfcompat may have left a failure without its diagnosis"
        try:
            warnings.warn(f"{remark}:\n{text}", PluginWarning, stacklevel=2)
        except PluginWarning as warning:  # Under `-W error` it would replace the model's failure.
            warnings.showwarning(warning, PluginWarning, __file__, 0)


def _claim(entry: Entry, failure: Failure) -> Claim | None:
    answer = _first(entry.rule, failure) if entry.rule else None
    return Claim(answer) if isinstance(answer, str) else answer


def _general(explain: Callable[[Failure], Iterator[Answer]], failure: Failure) -> Diagnosis | None:
    answer = _first(explain, failure)
    return _worded(*answer, answer[1].proved is not False) if answer else None


def _worded(id: str, claim: Claim, is_proved: bool) -> Diagnosis:
    return known(id, claim.cause if is_proved else f"possibly {claim.cause}", is_proved, claim.fix)


def _first(rule: Callable[[Failure], Iterable[_Found]], failure: Failure) -> _Found | None:
    """A rule that raises must not hide the failure that it was to explain."""
    try:
        return next(iter(rule(failure)), None)
    except Exception as error:
        warn_of_faults([blame.traceback_of(error)])
        return None
