"""Which arguments a layer's config drops. A file that does not load gives no twin to compare."""

from __future__ import annotations

import math
from typing import Any

from ...bundle import tree
from ...errors import blame
from ...subjects import constructors, layers, settings


def dropped_arguments(layer: Any) -> list[str]:
    """Those that the config leaves out, and that bring a rebuilt layer closer once put back."""
    if not (layers.is_layer(layer) and blame.is_project_code(type(layer))):
        return []
    saved = settings.of(layer)
    held = {**_properties(layer), **settings.held_arguments(layer)}
    plain = {*saved.model.part.arguments, *(name for name in held if tree.is_constant(held[name]))}
    absent = sorted(plain - layer.get_config().keys())

    def changes_with(added: dict[str, Any]) -> float:
        with blame.ignoring_model_errors():
            rebuilt = blame.call(type(layer).from_config, {**layer.get_config(), **added})
            return len(list(settings.changes(saved, rebuilt, will_train=True)))
        return math.inf

    changes = changes_with({}) if absent else 0
    return [name for name in absent if changes and changes_with({name: held[name]}) < changes]


def _properties(layer: Any) -> dict[str, Any]:
    """Arguments that the layer has handed on, as a recurrent one does to its cell."""
    kind: type = type(layer)
    found = {}
    for name in constructors.argument_names(kind):
        if isinstance(getattr(kind, name, None), property):
            with blame.ignoring_model_errors():
                found[name] = blame.call(getattr, layer, name)
    return found
