"""In a fresh process: loads the file again with some suspects put back, to find the fewest."""

from __future__ import annotations

import contextlib
import functools
import time
from dataclasses import replace
from typing import Any, Iterator

from ...bundle.outcome import Outcome
from ...bundle.proof import Proof, Suspect
from ...errors import blame
from ...formats import rebuild
from ...pipeline.load import Loader
from ...subjects.base import Subject
from ...subjects.description import portable
from ...subjects.description.evidence import structure
from ...subjects.kinds.keras_model import KerasModel
from ...subjects.state.globals import preserved
from ...subjects.state.snapshot import Snapshot
from ..diagnosis import twins
from ..diagnosis.shrink import fewest
from . import arguments, attributes, loading, optimizers, reading, shared, stumble, weights
from .change import Change, Loaded
from .originals import FILE, places_of

#: How many suspects are tried alone, if all of them together do not end the failure.
_MOST_ALONE = 12
#: The share of its time limit that the search uses, so that its answer still arrives.
_SHARE = 0.8


class _OutOfTime(Exception):
    pass


def search(loader: Loader) -> Proof:
    trials = _Trials(loader)
    try:
        return trials.proof()
    except _OutOfTime:
        return Proof(gave_up=loader.job.seconds)
    except Exception as error:
        blame.raise_unless_model_fault(error)
        return Proof()  # The model does not even fail in the same way twice.


class _Trials:
    def __init__(self, loader: Loader) -> None:
        assert loader.job.failure is not None
        self._loader, self._failure = loader, loader.job.failure
        self._known = loader.bundle.read(FILE)
        self._deadline = time.monotonic() + _SHARE * (loader.job.seconds or 0.0)
        self._seen = Proof()
        #: What is left of the failure with each set of changes. None if they could not be made.
        self._left: dict[frozenset[Change], Outcome | None] = {}

    def proof(self) -> Proof:
        changes, known_arguments = self._changes()
        enough = next(filter(self._cures, self._worth_trying(changes)), None)
        if enough is None:
            return replace(self._seen, cleared=self._cleared(changes, known_arguments))
        needed = fewest(enough, self._cures)
        if self._cures([]):
            return Proof()  # Loading again was all it took, so no change has shown anything.
        cure = [one for change in needed for one in change.suspects]
        # What the error names is the fault that the user met.
        complaint = self._failure.detail.rpartition("Error")[2]
        cure.sort(key=lambda one: not (one.name and repr(one.name) in complaint))
        # What the model's own compile() sets explains the rest of what compiling would have.
        cure.sort(key=lambda one: one.kind != "attribute" or "compile" not in one.set_in)
        return Proof(weights.looked_up(cure, self._known["weights"], self._loader), known_arguments)

    def _cleared(self, changes: list[Change], known_arguments: list[str]) -> list[str]:
        """Only what had no effect at all. The rest may be one of several faults."""
        same = (
            one for one, left in self._left.items() if left and self._failure.is_repeated_by(left)
        )
        idle = {change for chosen in same for change in chosen}
        names = {one: {one.kind, *(f"{s.owner}.{s.name}" for s in one.suspects)} for one in changes}
        still_open = {name for one in changes if one not in idle for name in names[one]}
        return sorted(
            {*known_arguments, *(name for one in idle for name in names[one])} - still_open
        )

    def _changes(self) -> tuple[list[Change], list[str]]:
        """The likelier causes first; and the arguments whose original values are known."""
        known, loader, failure = self._known, self._loader, self._failure
        constructors = arguments.Constructors(known["arguments"], known["attributes"], loader)
        ambient, names = (
            shared.changes(known["shared"], loader),
            loading.names(known["names"], loader),
        )
        made, read = constructors.changes(failure), reading.Reading(loader, known["places"])
        if failure.stage == "load":
            self._watch_failed_load(constructors)
            kinds = [
                names,
                made,
                ambient,
                constructors.before_building(),
                read.call_first(),
                loading.otherwise(loader, constructors.named_in(failure)),
            ]
            return _gathered(kinds), constructors.known()
        ambient = iter(_gathered([ambient]))  # Before a load or a call can change them.
        with preserved(), constructors.watched(), contextlib.ExitStack() as undo:
            read.watch(undo)
            loaded = self._paired(self._built(loader.subject(loader.folder)))
        is_new = read.was_compiled_later(loaded)
        kinds = [
            made,
            ambient,
            self._other_classes(loaded),
            read.layer_names(loaded),
            weights.changes(known["weights"], loaded),
            constructors.of_optimizers()
            if failure.stage == "resume" or failure.lost_settings
            else iter(()),
            attributes.changes(known["attributes"], loaded),
            optimizers.changes(known["optimizers"], loaded, loader, is_new),
            names,
            (one for one in constructors.before_building() if one.kind == "late-weight"),
        ]
        return _gathered(kinds), constructors.known()

    def _watch_failed_load(self, constructors: arguments.Constructors) -> None:
        loader, witness = self._loader, stumble.Witness()
        with preserved(), constructors.watched(), contextlib.ExitStack() as stack:
            if self._known["weights"]:
                stack.enter_context(witness.watching(loader.loading.keras, constructors.classes))
            with blame.ignoring_model_errors():
                loader.subject(loader.folder)
        self._seen = Proof(stumble=witness.stumble, misfits=self._misfits(constructors.made))

    def _other_classes(self, loaded: Loaded) -> Iterator[Change]:
        """A subclass of a Keras model can come back as its base class, with all of its layers."""
        for reference, (name, *_) in self._known["names"].items():
            saved, twin = self._known["places"][0], loaded.subject.model
            is_lost = name == saved.class_name != type(twin).__name__ and "Model" in saved.bases
            if is_lost and isinstance(twin, portable.resolve(reference).__mro__[1:-1]):
                suspect = Suspect("class", owner=name, loaded=type(twin).__name__)
                yield Change([suspect], prepare=functools.partial(_set_class, reference))

    def _misfits(self, made: dict[str, Any]) -> list[Suspect]:
        loader = self._loader
        if loader.job.artifact.rebuilds:
            with preserved(), blame.ignoring_model_errors():
                made = self._paired(
                    KerasModel(rebuild.empty_model(loader.loading, loader.folder))
                ).twins
        return stumble.misfits(self._known["weights"], made)

    def _worth_trying(self, changes: list[Change]) -> Iterator[list[Change]]:
        """One change can spoil what another mends, so smaller sets get a turn too."""
        likely = [one for one in changes if not one.is_far_fetched]
        by_kind: dict[str, list[Change]] = {}
        for change in likely:
            by_kind.setdefault(change.kind, []).append(change)
        but_one_kind = ([one for one in likely if one.kind != kind] for kind in by_kind)
        alone = ([one] for one in changes[:_MOST_ALONE])
        as_loaded = [one for one in changes if one.kind not in ("call-first", "load-option")]
        # An optimizer's state fits only once the weights that it trains are as they were.
        state = by_kind.get("optimizer-state", [])
        with_state = ([*some, *state] for some in by_kind.values() if state and some != state)
        sets = [likely, *by_kind.values(), *but_one_kind, as_loaded, changes, *alone, *with_state]
        return filter(None, sets)

    def _cures(self, chosen: list[Change]) -> bool:
        key = frozenset(chosen)
        if key not in self._left:
            if time.monotonic() > self._deadline:
                raise _OutOfTime
            self._left[key] = None
            with preserved(), contextlib.ExitStack() as undo, blame.ignoring_model_errors():
                for change in chosen:
                    change.before(undo)
                self._left[key] = self._outcome(sorted(chosen, key=lambda one: one.turn), undo)
        left = self._left[key]
        return left is not None and left.passed

    def _outcome(self, chosen: list[Change], undo: contextlib.ExitStack) -> Outcome:
        """Up to where the check failed. A later failure has a cause of its own."""
        loader = self._loader
        if self._failure.stage == "load":
            try:
                loader.subject(loader.folder)
            except Exception as error:
                return Outcome.raised("load", "loading failed", error)
            return Outcome("passed")

        def load() -> Subject:
            subject = loader.subject(loader.folder)
            loaded = self._paired(self._built(subject))._replace(undo=undo)
            for change in chosen:
                change.prepare(loaded)
            for change in chosen:
                change.after(loaded)
            return subject

        judge = loader.judge(load)
        if self._failure.error or self._failure.differences:
            judge.terms = replace(judge.terms, allow=[*judge.terms.allow, "setting-lost"])
        if self._failure.call is None:
            return judge.outcome()
        judge.subject.reset_recurrent_state()
        calls = judge.expected.calls
        last = [one.name for one in calls].index(self._failure.call)
        return judge.of_calls(calls[: last + 1])

    def _built(self, subject: Subject) -> Subject:
        """Loading can leave sublayers unbuilt or unmade, and a value then has nowhere to go."""
        parts = dict(structure.walk(subject))
        is_whole = len(parts) >= len(self._known["places"])
        if not (is_whole and all(getattr(one, "built", True) for one in parts.values())):
            before = Snapshot.of(subject)
            with blame.ignoring_model_errors():
                subject.call(self._loader.loading.inputs)
            before.restore_contents()
        return subject

    def _paired(self, subject: Subject) -> Loaded:
        parts = dict(structure.walk(subject))
        pairs = twins.of(self._known["places"], places_of(parts))
        return Loaded(
            subject, {one.key: parts[twin.key] for one, twin in pairs}, contextlib.ExitStack()
        )


def _gathered(kinds: list[Iterator[Change]]) -> list[Change]:
    """A kind of suspect that the model does not let us look for leaves the others to be tried."""
    found: list[Change] = []
    for changes in kinds:
        with blame.ignoring_model_errors():
            found.extend(changes)
    return found


def _set_class(reference: str, loaded: Loaded) -> None:
    blame.call(object.__setattr__, loaded.subject.model, "__class__", portable.resolve(reference))
