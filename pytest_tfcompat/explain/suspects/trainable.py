"""Layers and weights that were frozen after they were made, which no config records."""

from __future__ import annotations

import contextlib
from dataclasses import dataclass, field
from typing import Any, Dict, Iterator, List

from ..cause import Cause, Claim
from ..failure import Failure
from ..reload.first_load import FirstLoad, Loaded
from ..reload.originals import LiveModel
from ..reload.trial import Trial, Turn
from ..script_edits import ScriptEdits
from ..suspect import LoadSuspect
from .weights import keras_layers, own_weights

TRAINABLE_NOT_SAVED = Cause(
    "trainable-not-saved",
    summary="A sublayer or weight was frozen after it was made, and no config records that.",
    fix=(
        "make the freezing a constructor argument that get_config() returns, or set trainable"
        " again after loading"
    ),
)


@dataclass(frozen=True)
class _Flags:
    of_layer: bool
    by_weight: Dict[str, bool]


@dataclass(frozen=True)
class _Changed:
    layer: str
    #: Empty for the layer's own flag.
    weight: str
    was_trainable: bool


@dataclass(eq=False)
class Trainable(LoadSuspect):
    """One suspect stands for all flags, since setting a layer's also sets those inside it."""

    kind = "trainable"
    recorded_type = Dict[str, _Flags]

    changed: List[_Changed] = field(default_factory=list)

    @classmethod
    def record(cls, model: LiveModel) -> dict[str, _Flags]:
        return {key: _flags(layer) for key, layer in keras_layers(model.parts).items()}

    @classmethod
    def find(cls, load: FirstLoad) -> Iterator[LoadSuspect]:
        twins, changed = load.twins_of(load.recorded(cls)), []
        for key, twin in twins.items():
            saved, loaded = load.recorded(cls)[key], _flags(twin)
            if saved.of_layer != loaded.of_layer:
                changed.append(_Changed(key, "", saved.of_layer))
            for name, trains in saved.by_weight.items():
                if loaded.by_weight.get(name, trains) != trains:
                    changed.append(_Changed(key, name, trains))
        if changed:
            first = changed[0]
            yield cls(first.weight, type(twins[first.layer]).__name__, first.layer, changed=changed)

    def put_back(self, trial: Trial) -> None:
        saved = trial.first_load.recorded(Trainable)

        def set_flags(loaded: Loaded) -> None:
            # Parents come first, since a layer's flag overwrites those of all that is inside it.
            for key, twin in loaded.twins.items():
                if key in saved:
                    _set_flags(twin, saved[key])

        trial.after_loading(set_flags, Turn.STRUCTURE)

    def change(self) -> str:
        return "the same weights are frozen as before"

    def layer_keys(self) -> list[str]:
        return [flag.layer for flag in self.changed]

    def explain(self, failure: Failure) -> Claim:
        layer, was_trainable = failure.layer(self.layer), self.changed[0].was_trainable
        title = f"the weight {self.name!r} of {layer}" if self.name else layer
        text = (
            f"{title} had trainable={was_trainable}, and loads with trainable={not was_trainable}"
        )
        is_configured = layer and layer.custom and failure.rebuilt_from_config and not self.name
        if layer and is_configured and layer.config is not None and "trainable" not in layer.config:
            fix = "start get_config() from super().get_config(), and pass **kwargs on in __init__"
            return TRAINABLE_NOT_SAVED.claim(f"{text}: its config leaves out 'trainable'", fix)
        return TRAINABLE_NOT_SAVED.claim(text)

    def edit_script(self, script: ScriptEdits) -> None:
        for flag in self.changed:
            layer = None if flag.weight else script.layer(flag.layer)
            if layer:
                script.after_building(f"{layer}.trainable = {flag.was_trainable}")


def _flags(layer: Any) -> _Flags:
    by_weight = {name: weight.trainable for name, weight in own_weights(layer).items()}
    return _Flags(bool(layer.trainable), by_weight)


def _set_flags(layer: Any, flags: _Flags) -> None:
    if bool(layer.trainable) != flags.of_layer:
        layer.trainable = flags.of_layer
    for name, weight in own_weights(layer).items():
        if flags.by_weight.get(name, weight.trainable) != weight.trainable:
            with contextlib.suppress(AttributeError):  # Keras 2 has no such setter.
                weight.source.trainable = flags.by_weight[name]
