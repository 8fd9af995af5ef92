"""Asks the suspects about a failure, and picks the one cause to name."""

from __future__ import annotations

import functools
import warnings
from dataclasses import replace
from typing import Callable, Iterable, Iterator, TypeVar

from .. import spelling
from ..errors import blame
from ..results import Diagnosis, PluginWarning, Site
from . import clues, remedies
from .cause import CAUSES, Claim
from .failure import Failure
from .remedies import Remedy
from .suspect import LoadSuspect, Suspect
from .suspects import SUSPECTS

_Answer = TypeVar("_Answer")
#: How many changes the line of a proof names.
_MOST_NAMED = 3


def diagnose(failure: Failure) -> Diagnosis | None:
    diagnosis = next(candidates(failure), None)
    if diagnosis is None or diagnosis.site:
        return diagnosis
    return replace(diagnosis, site=_site_of(failure))


def _site_of(failure: Failure) -> Site | None:
    """For a claim that names none: what the cure has changed, or else the code that fails."""
    cure = failure.proof.cure
    if cure and cure[0].owner:
        names = {suspect.name for suspect in cure if suspect.owner == cure[0].owner}
        return Site(cure[0].owner, names=",".join(sorted(names)))
    if failure.raised_in_own_code:
        return Site(*failure.raised_in_own_code[-1])
    layer = failure.layer(failure.proof.part.key) if failure.proof.part else None
    return Site(layer.class_name, "call") if layer and layer.custom else None


def candidates(failure: Failure) -> Iterator[Diagnosis]:
    """The likeliest first."""
    for claim, diagnosis in _claims(failure):
        yield replace(diagnosis, fix=remedies.before_fix(claim.remedies, claim.fix, failure))


def remedies_to_try(failure: Failure) -> list[Remedy]:
    """Those of the cause that would be named."""
    for claim, _ in _claims(failure):
        return remedies.not_in_place(claim.remedies, failure)
    return []


def _claims(failure: Failure) -> Iterator[tuple[Claim, Diagnosis]]:
    """What an error states comes first; then the cure, or without one the guesses."""
    kinds = [kind for kind in SUSPECTS if _can_explain(kind, failure)]
    for kind in kinds:
        for claim in _guarded(kind.read_error, failure):
            yield claim, claim.stated()

    if failure.proof.cure:
        cure = failure.proof.cure[0]
        for claim in _guarded(cure.reasons, failure):
            yield claim, claim.proved_or_possible(is_of_a_cure=True)
        for claim in _guarded(functools.partial(_explanation, cure), failure):
            yield claim, claim.proved_or_possible(is_of_a_cure=True)
        return

    for kind in kinds:
        for claim in _guarded(kind.guess, failure):
            yield claim, claim.proved_or_possible(is_of_a_cure=False)


def clue(failure: Failure) -> str | None:
    """A line that says where the failure is, whether or not its cause is known."""
    warn_of_faults([*failure.original.faults, *failure.loaded.faults])
    return next(_guarded(clues.find, failure), None)


def lines_of_proof(failure: Failure, diagnosis: Diagnosis | None) -> list[str]:
    """What the experiments showed."""
    cure, budget = failure.proof.cure, failure.proof.gave_up
    lines = []
    if cure and diagnosis and diagnosis.proved:
        second = next(_guarded(_further_causes, failure), None)
        if second:
            lines.append(f"also:  {second.cause}; {second.fix}")
        lines.append(f"proof: this failure goes when {_listed_changes(cure)}")
    if budget:
        flag = spelling.run_flag("explain")
        lines.append(f"the search for the cause gave up after {budget:g} s: see {flag}")
    return lines


def may_be_rounding(failure: Failure, diagnosis: Diagnosis | None) -> bool:
    if diagnosis:
        return CAUSES[diagnosis.id].may_be_rounding
    return not (failure.proof.cure or failure.is_cleared("quantize"))


def warn_of_faults(tracebacks: Iterable[str]) -> None:
    for text in tracebacks:
        remark = "a fault in pytest-tfcompat may have left a failure without its diagnosis"
        try:
            warnings.warn(f"{remark}:\n{text}", PluginWarning, stacklevel=2)
        except PluginWarning as warning:  # Under `-W error` it would replace the model's failure.
            warnings.showwarning(warning, PluginWarning, __file__, 0)


def _can_explain(kind: type[Suspect], failure: Failure) -> bool:
    if failure.outcome.served:
        return kind.explains_serving
    if failure.is_of_resumed_fit:
        return kind.explains_resumed_fit
    return kind.explains_two_models or not failure.of_two_models


def _explanation(suspect: Suspect, failure: Failure) -> Iterator[Claim]:
    yield suspect.explain(failure)


def _further_causes(failure: Failure) -> Iterator[Diagnosis]:
    """Where the cure also mends other classes' arguments, or more than an optimizer's state."""
    first, *others = failure.proof.cure
    if isinstance(first, LoadSuspect) and first.needs_other_kinds and others:
        yield others[0].explain(failure).proved_or_possible(is_of_a_cure=True)
    separate_kinds = ("argument", "attribute")
    if failure.stage != "compare" or first.kind not in separate_kinds:
        return
    for suspect in others:
        if suspect.kind in separate_kinds and suspect.layer and suspect.owner != first.owner:
            yield suspect.explain(failure).proved_or_possible(is_of_a_cure=True)


def _listed_changes(cure: list[Suspect]) -> str:
    changes = list(dict.fromkeys(suspect.change() for suspect in cure))
    if len(changes) > _MOST_NAMED:
        changes[_MOST_NAMED:] = [f"{len(changes) - _MOST_NAMED} more"]
    return " and ".join(changes)


def _guarded(ask: Callable[[Failure], Iterable[_Answer]], failure: Failure) -> Iterator[_Answer]:
    """A suspect that raises must not hide the failure that it was to explain."""
    try:
        yield from ask(failure)
    except Exception as error:
        warn_of_faults([blame.traceback_of(error)])
