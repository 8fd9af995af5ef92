"""An instance that a test used, and which of those are worth a check."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, Callable, Iterator

from .circumstances import Circumstances
from .findings import ClassFindings, Trial
from .recipes import Recipe

#: Checks of one class, in one process.
MOST_CHECKS = 16
#: Later checks are kept for arguments that no check has had off their default.
_MOST_FOR_VARIETY = 8
_MOST_SKIPS = 50
_MOST_WAITING = 50


@dataclass(frozen=True)
class Shows:
    """What the check of an instance would cover."""

    #: The arguments that are off their defaults, and the method.
    basics: frozenset[str]
    #: Their values, where those name a mode, and how the instance is called with each.
    variety: frozenset[str] = frozenset()


@dataclass
class Sighting:
    kind: type
    test: str
    off_default: frozenset[str]
    recipe: Recipe | None
    shows: Shows
    circumstances: Circumstances
    #: The packages' classes whose code made or called it. Empty if a test did.
    parents: list[str] = field(default_factory=list)
    #: None if it was not kept.
    instance: Any = None
    #: For a loss and the like: calls the constructor again, in place of `instance`.
    make: Callable[[], Any] | None = None
    #: None for a loss and the like.
    method: str | None = None
    #: A `CallArguments` of arrays or of specs. None for a model that was only made.
    call: Any = None
    has_values: bool = False

    @property
    def rank(self) -> tuple[bool, bool, bool]:
        return not self.parents, self.call is not None, self.has_values

    def is_as_good_as(self, other: Sighting) -> bool:
        return all(own >= others for own, others in zip(self.rank, other.rank))


def shown_by(arguments: dict[str, str], method: str | None, call: str | None = None) -> Shows:
    """`arguments` holds the mode of each that is off its default, and `call` the kind of call."""
    variety = {f"{name}={mode}" for name, mode in arguments.items()}
    if call is not None:
        variety |= {f"{method}({call}) {name}" for name in ("", *arguments)}
    return Shows(frozenset({*arguments, f"{method}()"}), frozenset(variety))


@dataclass
class Candidates:
    """One class's sightings in the running test, and what earlier checks have covered."""

    findings: ClassFindings
    waiting: list[Sighting] = field(default_factory=list)
    covered: set[str] = field(default_factory=set)
    is_given_up: bool = False

    def lacks(self, shows: Shows) -> frozenset[str]:
        """What no check has covered yet. Nothing, once the class needs no more checks."""
        checked = self.findings.checked
        is_done = self.is_given_up or any(one.failed_formats and not one.parents for one in checked)
        skips = len(self.findings.trials) - len(checked)
        if is_done or len(checked) >= MOST_CHECKS or skips >= _MOST_SKIPS:
            return frozenset()
        variety = shows.variety if len(checked) < _MOST_FOR_VARIETY else frozenset()
        return (shows.basics | variety) - self.covered

    def wants(self, sighting: Sighting) -> bool:
        new = self._added_by(sighting)
        # A constructor that raises is noticed only at the check, so several alike are kept.
        if sighting.method is None and len(self.waiting) < _MOST_WAITING:
            return bool(new)
        rivals = [self.lacks(one.shows) for one in self.waiting if one.is_as_good_as(sighting)]
        if len(self.waiting) >= _MOST_WAITING:
            rivals = [frozenset().union(*rivals)]
        return bool(new) and not any(new <= one for one in rivals)

    def note(self, sighting: Sighting, trial: Trial | None) -> None:
        if trial is None:
            return
        self.findings.trials.append(trial)
        if trial.passed_formats and not trial.failed_formats:
            self.covered |= sighting.shows.basics | sighting.shows.variety

    def best_first(self) -> Iterator[Sighting]:
        """Each time, the one that adds most to what has been noted."""
        while True:
            self.waiting = [one for one in self.waiting if self._added_by(one)]
            if not self.waiting:
                return
            ranks = [self._worth(one) for one in self.waiting]
            yield self.waiting.pop(ranks.index(max(ranks)))

    def _worth(self, sighting: Sighting) -> tuple[Any, ...]:
        new = self._added_by(sighting)
        return len(new & sighting.shows.basics), sighting.rank, len(new)

    def _added_by(self, sighting: Sighting) -> frozenset[str]:
        """After a failure inside a parent, only a direct use can change the class's outcome."""
        has_failed = any(one.failed_formats for one in self.findings.trials)
        return frozenset() if has_failed and sighting.parents else self.lacks(sighting.shows)
