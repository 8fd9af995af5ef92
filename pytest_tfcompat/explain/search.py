"""In a fresh process: loads the file again with some suspects put back, to find the fewest."""

from __future__ import annotations

import time
from typing import Iterator

from ..bundle.outcome import Outcome
from ..errors import blame
from ..pipeline.load import Loader
from .proof import Proof
from .reload.first_load import FirstLoad
from .reload.originals import Originals
from .reload.trial import Trial
from .shrink import fewest
from .suspect import LoadSuspect
from .suspects import SUSPECTS

#: How many suspects are tried alone, if no larger set ends the failure.
_MOST_ALONE = 12
#: The share of its time limit that the search uses, so that its answer still arrives.
_SHARE_OF_TIME = 0.8


class _OutOfTime(Exception):
    pass


def run(loader: Loader) -> Proof:
    search = _Search(loader)
    try:
        return search.proof()
    except _OutOfTime:
        return Proof(gave_up=loader.job.seconds)
    except Exception as error:
        blame.raise_unless_model_fault(error)
        return Proof()  # The model does not even fail in the same way twice.


class _Search:
    def __init__(self, loader: Loader) -> None:
        assert loader.job.failure is not None
        self._failure = loader.job.failure
        self._load = FirstLoad(loader, self._failure, Originals.read(loader.bundle))
        self._deadline = time.monotonic() + _SHARE_OF_TIME * (loader.job.seconds or 0.0)
        #: What is left of the failure with each set of suspects. None if it could not be tried.
        self._left: dict[frozenset[LoadSuspect], Outcome | None] = {}

    def proof(self) -> Proof:
        suspects = self._find_suspects()
        for chosen in _sets_worth_trying(suspects):
            if chosen and self._cures(chosen):
                return self._proof_of_cure(chosen)
        load = self._load
        return Proof(cleared=self._cleared(suspects), load_error=load.error, rebuilt=load.rebuilt)

    def _find_suspects(self) -> list[LoadSuspect]:
        """In the order of their kinds, which has the likelier causes first."""
        kinds = [kind for kind in SUSPECTS if issubclass(kind, LoadSuspect)]
        early = {kind: self._find(kind) for kind in kinds if kind.is_found_before_loading}
        self._load.run()
        suspects = []
        for kind in kinds:
            suspects += early[kind] if kind in early else self._find(kind)
        return suspects

    def _find(self, kind: type[LoadSuspect]) -> list[LoadSuspect]:
        """A kind that the model does not let us look for leaves the others to be tried."""
        suspects: list[LoadSuspect] = []
        with blame.ignoring_model_errors():
            if self._load.originals.has_record_of(kind):
                suspects.extend(kind.find(self._load))
        return suspects

    def _proof_of_cure(self, enough: list[LoadSuspect]) -> Proof:
        cure = fewest(enough, self._cures)
        if self._cures([]):
            return Proof()  # Loading again was all it took, so no suspect has shown anything.
        # What the error names is the fault that the user met.
        complaint = self._failure.detail.rpartition("Error")[2]
        cure.sort(key=lambda suspect: not (suspect.name and repr(suspect.name) in complaint))
        cure.sort(key=lambda suspect: not suspect.explains_the_others())
        return Proof(list(cure), cleared=self._load.known_arguments())

    def _cleared(self, suspects: list[LoadSuspect]) -> list[str]:
        """Only what had no effect at all. The rest may be one of several faults."""
        without_effect: set[LoadSuspect] = set()
        for chosen, left in self._left.items():
            if left and self._failure.is_repeated_by(left):
                without_effect |= chosen
        cleared, still_open = set(self._load.known_arguments()), set()
        for suspect in suspects:
            names = {suspect.kind, f"{suspect.owner}.{suspect.name}"}
            if suspect in without_effect:
                cleared |= names
            else:
                still_open |= names
        return sorted(cleared - still_open)

    def _cures(self, chosen: list[LoadSuspect]) -> bool:
        key = frozenset(chosen)
        if key not in self._left:
            if time.monotonic() > self._deadline:
                raise _OutOfTime
            self._left[key] = None
            with Trial(self._load) as trial, blame.ignoring_model_errors():
                for suspect in chosen:
                    suspect.put_back(trial)
                self._left[key] = trial.outcome()
        left = self._left[key]
        return left is not None and left.passed


def _sets_worth_trying(suspects: list[LoadSuspect]) -> Iterator[list[LoadSuspect]]:
    """One suspect can spoil what another mends, so smaller sets get a turn too."""
    likely = [suspect for suspect in suspects if not suspect.is_far_fetched]
    by_kind: dict[str, list[LoadSuspect]] = {}
    for suspect in likely:
        by_kind.setdefault(suspect.kind, []).append(suspect)

    yield likely
    yield from by_kind.values()
    for kind in by_kind:
        yield [suspect for suspect in likely if suspect.kind != kind]
    yield [suspect for suspect in suspects if not suspect.replaces_the_load]
    yield suspects
    for suspect in suspects[:_MOST_ALONE]:
        yield [suspect]
    dependent = [suspect for suspect in likely if suspect.needs_other_kinds]
    for of_one_kind in by_kind.values():
        if dependent and not of_one_kind[0].needs_other_kinds:
            yield [*of_one_kind, *dependent]
