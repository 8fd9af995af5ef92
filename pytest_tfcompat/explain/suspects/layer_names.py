"""Layers that the project's code rebuilds under other names, where a file holds weights by name."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Iterator

from ... import internals
from ..cause import Claim
from ..failure import Failure
from ..reload.first_load import FirstLoad
from ..reload.trial import Trial
from ..suspect import LoadSuspect
from .weights import WEIGHT_NOT_RESTORED


@dataclass(eq=False)
class LayerName(LoadSuspect):
    """It names the first such layer, and puts back the names of all."""

    kind = "layer-name"

    new_name: str = ""

    @classmethod
    def find(cls, load: FirstLoad) -> Iterator[LoadSuspect]:
        if load.loaded is None or not load.is_rebuilt_by_project:
            return
        for layer in load.originals.layers[1:]:
            twin = load.loaded.twins.get(layer.key)
            if twin is not None and getattr(twin, "weights", None) and twin.name != layer.name:
                yield cls(layer.name, layer.class_name, layer.key, new_name=twin.name)
                return

    def put_back(self, trial: Trial) -> None:
        def rename(model: object) -> None:
            twins = trial.first_load.twins_in(model)
            for layer in trial.first_load.originals.layers:
                attributes = vars(twins[layer.key]) if layer.key in twins else {}
                for name in attributes.keys() & internals.NAME.names:
                    attributes[name] = layer.name

        trial.before_reading_weights(rename)

    def change(self) -> str:
        return "the layers get their old names before the weights are read"

    def explain(self, failure: Failure) -> Claim:
        layer = failure.layer(self.layer)
        text = f"weights are read by layer name, and {layer} is now {self.new_name!r}"
        fix = (
            "give each layer a name=, since Keras numbers the others by what the process"
            " built before"
        )
        return WEIGHT_NOT_RESTORED.claim(text, fix)
