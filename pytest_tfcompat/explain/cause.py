"""A cause in general, and a claim that it is this failure's."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from ..results import Diagnosis, Site

if TYPE_CHECKING:
    from .remedies import Remedy

#: Every cause that has been defined, by its id. Importing `suspects` defines those of a round trip.
CAUSES: dict[str, Cause] = {}


@dataclass(frozen=True)
class Cause:
    """Users' markers name the `id`, so never change one. docs/failures.md is made from these."""

    id: str
    #: In general words, as one or two sentences.
    summary: str
    #: What to change in the code, unless a claim knows better. It starts in lower case, and has no
    #: full stop.
    fix: str
    #: Whether a looser tolerance can be the answer to it.
    may_be_rounding: bool = False
    #: The fixes that a check can try: see `remedies.py`.
    remedies: tuple[Remedy, ...] = ()

    def __post_init__(self) -> None:
        if CAUSES.setdefault(self.id, self) != self:
            raise ValueError(f"two causes have the id {self.id!r}")

    def claim(self, text: str, fix: str | None = None, proved: bool | None = None) -> Claim:
        """`text` says it in the model's own terms. `fix` replaces the general ones."""
        return Claim(self, text, fix or self.fix, proved, remedies=() if fix else self.remedies)


@dataclass(frozen=True)
class Claim:
    cause: Cause
    text: str
    fix: str
    #: None leaves that to how it was found: only the claim of a cure is proved.
    proved: bool | None
    #: None leaves that to the cure or the traceback.
    site: Site | None = None
    remedies: tuple[Remedy, ...] = ()

    def with_remedies(self, *remedies: Remedy) -> Claim:
        return replace(self, remedies=remedies)

    def at(self, site: Site) -> Claim:
        return replace(self, site=site)

    def stated(self) -> Diagnosis:
        """For what is certain, with or without an experiment."""
        return Diagnosis(self.cause.id, self.text, self.fix, bool(self.proved), self.site)

    def proved_or_possible(self, is_of_a_cure: bool) -> Diagnosis:
        is_proved = is_of_a_cure if self.proved is None else self.proved
        text = self.text if is_proved else f"possibly {self.text}"
        return Diagnosis(self.cause.id, text, self.fix, is_proved, self.site)
