"""Which arguments a layer's config drops. A file that does not load gives no twin to compare."""

from __future__ import annotations

import inspect
from typing import Any

from ....bundle import tree
from ....errors import blame
from ... import layers
from .. import constructors, portable, settings


def dropped_arguments(layer: Any) -> list[str]:
    """Those that are off their defaults, and that the config leaves out.

    It rebuilds no layer, since `from_config` and the constructor run only in a fresh process.
    """
    kind: type = type(layer)
    if not (layers.is_layer(layer) and blame.is_project_code(kind)):
        return []
    if blame.is_project_code(layer.from_config):
        return []  # It may take the argument from another key.
    config = blame.call(layer.get_config)
    held = {**_properties(layer), **settings.held_arguments(layer)}
    parameters = inspect.signature(layer.__init__).parameters
    dropped = []
    for name in sorted(parameters.keys() & held.keys() - config.keys()):
        default, value = parameters[name].default, held[name]
        # A constructor often replaces None by a value that it works out.
        is_comparable = default is not None and all(
            tree.is_constant(it) for _, it in tree.leaves(value)
        )
        if is_comparable and portable.of(value, False).mark != portable.of(default, False).mark:
            dropped.append(name)
    return dropped


def _properties(layer: Any) -> dict[str, Any]:
    """Arguments that the layer has handed on, as a recurrent one does to its cell."""
    kind: type = type(layer)
    found = {}
    for name in constructors.argument_names(kind):
        if isinstance(getattr(kind, name, None), property):
            with blame.ignoring_model_errors():
                found[name] = blame.call(getattr, layer, name)
    return found
