"""Fits a layer into a functional model that would refuse it, though plain calls of it work.

Such a layer returns None among its outputs, or cannot state their shapes or their number.
"""

from __future__ import annotations

import functools
import json
from collections.abc import Mapping
from typing import Any

from ..bundle import tree
from .call import arguments

#: Stored configs hold this name.
ADAPTER = "TfcompatAdapter"


def without_none(outputs: Any) -> Any:
    if tree.children(outputs) is None:
        return outputs
    inner = tree.map_children(without_none, outputs)
    kept = {key: one for key, one in tree.children(inner) or () if not _is_none(one)}
    if len(kept) == len(inner):
        return inner
    return kept if isinstance(inner, Mapping) else list(kept.values())


@functools.lru_cache(maxsize=None)
def adapter(keras: Any) -> Any:
    """A class to wrap a layer in, for Keras 3. Keras finds its outputs by tracing its call."""

    class TfcompatAdapter(keras.layers.Layer):
        def __init__(self, layer: Any, layout: str, name: str | None = None) -> None:
            """`layout` is JSON that nests a list of tensors into the layer's arguments."""
            super().__init__(name=name, autocast=False)
            self.layer, self.layout, self.supports_masking = layer, layout, layer.supports_masking

        def call(self, tensors: list[Any]) -> Any:
            args, kwargs = arguments(tree.unflatten(json.loads(self.layout), tensors))
            return without_none(self.layer(*args, **kwargs))

        def get_config(self) -> dict[str, Any]:
            layer = keras.layers.serialize(self.layer)
            return {"layer": layer, "layout": self.layout, "name": self.name}

        @classmethod
        def from_config(cls, config: dict[str, Any]) -> Any:
            return cls(keras.layers.deserialize(config["layer"]), config["layout"], config["name"])

    return TfcompatAdapter


def call_through_adapter(keras: Any, layer: Any, inputs: Any) -> Any:
    tensors, layout = tree.flatten(inputs)
    return adapter(keras)(layer, json.dumps(layout))(tensors)


def unwrapped(layer: Any) -> Any:
    return layer.layer if type(layer).__name__ == ADAPTER else layer


def _is_none(output: Any) -> bool:
    # In a Keras 2 model that is being built, None has become a symbolic tensor.
    return output is None or type(getattr(output, "type_spec", None)).__name__ == "NoneTensorSpec"
