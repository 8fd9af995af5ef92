"""An instance that a test used, and which of those are worth a check."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, Iterator

from .findings import ClassFindings, Trial
from .recipes import Recipe

#: Checks of one class, in one process.
MOST_TRIALS = 16
_MOST_WAITING = 50


@dataclass
class Sighting:
    kind: type
    test: str
    off_default: frozenset[str]
    recipe: Recipe | None
    #: The instance; for a loss and the like, a function that makes it. None if it was not kept.
    held: Any
    #: None for a loss and the like.
    method: str | None = None
    #: A `CallArguments` of arrays or of specs. None if the model must say what it takes.
    call: Any = None
    has_values: bool = False

    @property
    def shows(self) -> frozenset[str]:
        return shown_by(self.off_default, self.method)


def shown_by(off_default: frozenset[str], method: str | None) -> frozenset[str]:
    return off_default | {f"{method}()"}


@dataclass
class Candidates:
    """One class's sightings in the running test, and what earlier checks have covered."""

    findings: ClassFindings
    waiting: list[Sighting] = field(default_factory=list)
    covered: set[str] = field(default_factory=set)

    def wants(self, shows: frozenset[str], has_values: bool = True) -> bool:
        as_good = [one.shows for one in self.waiting if one.has_values >= has_values]
        if len(self.waiting) >= _MOST_WAITING:
            as_good = [frozenset().union(*as_good)]
        new = shows - self.covered
        return self._is_open and bool(new) and not any(new <= one for one in as_good)

    def wants_part(self, shows: frozenset[str]) -> bool:
        """A constructor that raises is noticed only at the check, so several alike are kept."""
        has_room = len(self.waiting) < _MOST_WAITING or self.wants(shows, has_values=False)
        return self._is_open and has_room and not shows <= self.covered

    def note(self, sighting: Sighting, trial: Trial | None) -> None:
        self.findings.trials += [trial] if trial else []
        if trial and (trial.passed_formats or trial.failed_formats):
            self.covered |= sighting.shows

    def best_first(self) -> Iterator[Sighting]:
        """Each time, the one that adds most to what has been noted."""
        while self._is_open:
            self.waiting = [one for one in self.waiting if not one.shows <= self.covered]
            if not self.waiting:
                break
            ranks = [(len(one.shows - self.covered), one.has_values) for one in self.waiting]
            yield self.waiting.pop(ranks.index(max(ranks)))
        self.waiting = []

    @property
    def _is_open(self) -> bool:
        trials = self.findings.trials
        return len(trials) < MOST_TRIALS and not any(one.failed_formats for one in trials)
