"""A model that builds its layer in its own `build()`, as Keras 3 asks of a subclassed model.

Loading then calls no layer, so each weight that a `build()` leaves for the first call is lost.
"""

from __future__ import annotations

import contextlib
from typing import Any

import keras
import numpy as np

from ..bundle.tree import Tree
from ..errors import blame


class BuildingParent(keras.Model):
    def __init__(self, layer: keras.Layer, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.layer = layer

    def build(self, input_shape: tuple[int | None, ...]) -> None:
        self.layer.build(input_shape)

    def call(self, inputs: Tree) -> Tree:
        return self.layer(inputs)

    def get_config(self) -> dict[str, Any]:
        return {"layer": keras.saving.serialize_keras_object(self.layer)}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> BuildingParent:
        return cls(keras.saving.deserialize_keras_object(config["layer"]))


def around_copy_of(layer: keras.Layer, inputs: Tree) -> BuildingParent | None:
    """Return None unless the layer has a `build()` that makes fewer weights than a call does."""
    defining = next(base for base in type(layer).__mro__ if "build" in vars(base))
    if not (blame.is_project_code(defining) and isinstance(inputs, np.ndarray) and layer.weights):
        return None
    with contextlib.suppress(Exception):
        built, unbuilt = (type(layer).from_config(layer.get_config()) for _ in range(2))
        built.build(inputs.shape)
        if len(built.weights) < len(layer.weights):
            return BuildingParent(unbuilt)
    return None
