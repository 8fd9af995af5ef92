"""Suspects where the project makes the model itself: its state when the weights are read."""

from __future__ import annotations

import functools
from contextlib import ExitStack
from typing import Any, Callable, Iterator
from unittest import mock

from ... import internals
from ...bundle.proof import Suspect
from ...errors import blame
from ...pipeline.load import Loader
from ...subjects.description.evidence import structure
from ...subjects.kinds.keras_model import KerasModel
from ..diagnosis import twins
from .change import Change, Loaded
from .originals import places_of


class Reading:
    def __init__(self, loader: Loader, places: list[Any]) -> None:
        self._loader, self._places = loader, places
        is_projects = bool(loader.loading.builder or loader.job.artifact.format.class_)
        self._applies = is_projects and "Model" in places[0].bases
        #: Each model that read weights, with the optimizer that it had then.
        self._read: list[tuple[Any, Any]] = []

    def watch(self, undo: ExitStack) -> None:
        def note(model: Any) -> None:
            self._read.append((model, getattr(model, "optimizer", None)))

        if self._applies:
            self._before_reading(note, undo)

    def was_compiled_later(self, loaded: Loaded) -> bool:
        """Whether the watched load read weights, and only then made the optimizer."""
        whole = loaded.subject.model
        before = [optimizer for model, optimizer in self._read if model is whole]
        now = getattr(whole, "optimizer", None)
        return bool(before and now and now not in before)

    def call_first(self) -> Iterator[Change]:
        def call(model: Any) -> None:
            KerasModel(model).call(self._loader.loading.inputs)

        if self._applies:
            hook = functools.partial(self._before_reading, call)
            yield Change([Suspect("call-first", "model")], hook, is_far_fetched=True)

    def layer_names(self, loaded: Loaded) -> Iterator[Change]:
        """A file can hold weights by layer name."""
        inner = (one for one in self._places if self._applies and one.key)
        for one in (one for one in inner if getattr(loaded.twins.get(one.key), "weights", None)):
            name = loaded.twins[one.key].name
            if name != one.name:
                suspect = Suspect("layer-name", one.name, one.class_name, one.key, loaded=name)
                yield Change([suspect], functools.partial(self._before_reading, self._rename))
                return

    def _rename(self, model: Any) -> None:
        parts = dict(structure.walk(KerasModel(model)))
        for one, twin in twins.of(self._places, places_of(parts)):
            held = vars(parts[twin.key])
            held.update(dict.fromkeys(held.keys() & internals.NAME.names, one.name))

    def _before_reading(self, step: Callable[[Any], None], undo: ExitStack) -> None:
        kind = self._loader.loading.keras.Model
        load_weights = kind.load_weights

        @functools.wraps(load_weights)
        def load(model: Any, *args: Any, **kwargs: Any) -> Any:
            step(model)
            return blame.call(load_weights, model, *args, **kwargs)

        undo.enter_context(mock.patch.object(kind, "load_weights", load))
