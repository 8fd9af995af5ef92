"""Fits a layer into a functional model that would refuse it, though plain calls of it work.

Such a layer returns None among its outputs, or cannot state their shapes or their number.

Users' stored files name this module, the adapter's class and the keys of its config, so none of
them may change.
"""

from __future__ import annotations

import functools
import json
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from ..bundle import tree
from ..bundle.tree import Tree
from .call import as_arguments

if TYPE_CHECKING:
    from types import ModuleType

    import tensorflow as tf
    from keras import Layer

#: The name of the adapter's class, as stored configs hold it.
ADAPTER = "TfcompatAdapter"


def without_none(outputs: Tree) -> Tree:
    """Removes each None from nested outputs. A tuple that loses an element becomes a list."""
    if tree.children(outputs) is None:
        return outputs
    cleaned = tree.map_children(without_none, outputs)
    kept = {key: child for key, child in tree.children(cleaned) or () if not _is_none(child)}
    if len(kept) == len(cleaned):
        return cleaned
    if isinstance(cleaned, Mapping):
        return kept
    return list(kept.values())


@functools.lru_cache(maxsize=None)
def adapter(keras: Any) -> type[Layer]:
    """Returns the class that wraps a layer, given the module of Keras 3.

    Keras finds the outputs of the wrapper by tracing its call.
    """

    class TfcompatAdapter(keras.layers.Layer):
        def __init__(self, layer: Layer, layout: str, name: str | None = None) -> None:
            """`layout` is JSON that nests a list of tensors into the layer's arguments."""
            super().__init__(name=name, autocast=False)
            self.layer = layer
            self.layout = layout
            self.supports_masking = layer.supports_masking

        def call(self, tensors: list[tf.Tensor]) -> Tree:
            inputs = tree.unflatten(json.loads(self.layout), tensors)
            args, kwargs = as_arguments(inputs)
            return without_none(self.layer(*args, **kwargs))

        def get_config(self) -> dict[str, Any]:
            layer_config = keras.layers.serialize(self.layer)
            return {"layer": layer_config, "layout": self.layout, "name": self.name}

        @classmethod
        def from_config(cls, config: dict[str, Any]) -> TfcompatAdapter:
            layer = keras.layers.deserialize(config["layer"])
            return cls(layer, config["layout"], config["name"])

    return TfcompatAdapter


def call_through_adapter(keras: ModuleType, layer: Layer, inputs: Tree) -> Tree:
    """Wraps the layer in an adapter, and calls that on symbolic inputs."""
    tensors, layout = tree.flatten(inputs)
    wrapper = adapter(keras)(layer, json.dumps(layout))
    return wrapper(tensors)


def unwrapped(layer: Layer) -> Layer:
    """Returns the layer inside an adapter, and any other layer as it is."""
    return layer.layer if type(layer).__name__ == ADAPTER else layer


def _is_none(output: object) -> bool:
    if output is None:
        return True
    # In a Keras 2 model that is being built, None has become a symbolic tensor.
    spec = getattr(output, "type_spec", None)
    return type(spec).__name__ == "NoneTensorSpec"
