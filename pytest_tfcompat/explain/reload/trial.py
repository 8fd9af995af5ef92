"""One more load of the file, with some suspects put back."""

from __future__ import annotations

import contextlib
import enum
from dataclasses import replace
from typing import Any, Callable
from unittest import mock

from ...bundle.outcome import Outcome
from ...pipeline.verify import run_probes
from ...probes import outputs
from ...probes.sides import Candidate
from ...subjects.base import Subject
from ...subjects.description import contents
from ...subjects.state import fit
from ...subjects.state.globals import preserved
from . import hooks
from .first_load import FirstLoad, Loaded


class Turn(enum.IntEnum):
    """The order in which a loaded model is changed."""

    COMPILE = enum.auto()
    #: Its class, and which of its weights train.
    STRUCTURE = enum.auto()
    NEW_OPTIMIZER = enum.auto()
    WEIGHTS = enum.auto()
    ATTRIBUTES = enum.auto()
    OPTIMIZER_STATE = enum.auto()


class Moment(enum.Enum):
    """When the callbacks of a resumed `fit` can be seen or changed."""

    MADE = enum.auto()
    #: Once each has run its `on_train_begin`.
    TRAIN_BEGUN = enum.auto()
    EPOCH_ENDED = enum.auto()


class Trial(contextlib.ExitStack):
    """Use it in a `with` block. A change that outlives the model leaves its undo on this stack."""

    def __init__(self, first_load: FirstLoad) -> None:
        super().__init__()
        self.first_load, self.loader = first_load, first_load.loader
        self._steps: list[tuple[Turn, Callable[[Loaded], None]]] = []
        self._steps_in_fit: list[tuple[Moment, Callable[[list[Any]], None]]] = []

    def __enter__(self) -> Trial:
        self.enter_context(preserved())
        return self

    def patch(self, target: object, name: str, value: object) -> None:
        self.enter_context(mock.patch.object(target, name, value))

    def on_construction(self, class_reference: str, hook: hooks.Hook) -> None:
        """Runs the hook whenever loading makes an object of that class from its config."""
        object_class = contents.resolve(class_reference)
        hooks.on_construction(object_class, self.first_load.instances[object_class], hook, self)

    def before_reading_weights(self, step: Callable[[Any], None]) -> None:
        hooks.before_reading_weights(self.loader.loading.keras, step, self)

    def after_loading(self, step: Callable[[Loaded], None], turn: Turn = Turn.ATTRIBUTES) -> None:
        self._steps.append((turn, step))

    def in_fit(self, moment: Moment, step: Callable[[list[Any]], None]) -> None:
        """Gives `step` the callbacks of a resumed `fit`."""
        self._steps_in_fit.append((moment, step))

    def candidate(self) -> Candidate:
        """A new copy of the model, with the changes."""
        candidate = self.loader.candidate_from(self._load_and_change)
        if self._steps_in_fit:
            candidate.make_callbacks = self._make_callbacks
        return candidate

    def outcome(self) -> Outcome:
        """Up to where the check failed. A later failure has a cause of its own."""
        failure = self.first_load.failure
        if failure.stage == "load":
            try:
                self.loader.load()
            except Exception as error:
                return Outcome.raised("load", "loading failed", error)
            return Outcome("passed")

        candidate = self.candidate()
        if failure.error or failure.differences:
            allow = [*candidate.terms.allow, "setting-lost"]
            candidate.terms = replace(candidate.terms, allow=allow)
        if failure.call is None:
            return run_probes(candidate)
        candidate.subject.reset_recurrent_state()
        calls = candidate.expected.calls
        last = [call.name for call in calls].index(failure.call)
        return outputs.compare_calls(candidate, calls[: last + 1])

    def _make_callbacks(self) -> list[Any]:
        loading = self.loader.loading
        assert loading.callbacks is not None
        callbacks = fit.make(loading.callbacks)

        def run_steps(now: Moment) -> None:
            for moment, step in self._steps_in_fit:
                if moment is now:
                    step(callbacks)

        run_steps(Moment.MADE)
        last = loading.keras.callbacks.LambdaCallback(
            on_train_begin=lambda logs: run_steps(Moment.TRAIN_BEGUN),
            on_epoch_end=lambda epoch, logs: run_steps(Moment.EPOCH_ENDED),
        )
        return [*callbacks, last]

    def _load_and_change(self) -> Subject:
        loaded = self.first_load.load()
        for _, step in sorted(self._steps, key=lambda turn_and_step: turn_and_step[0]):
            step(loaded)
        return loaded.subject
