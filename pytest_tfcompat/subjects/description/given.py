"""What an object's constructor was given, as far as Keras has noted it or its attributes show."""

from __future__ import annotations

import inspect
from typing import Any

from ... import internals, versions
from .. import layers, objects
from . import settings


def noted(source: Any) -> dict[str, Any] | None:
    """Keras notes a layer's arguments if all are plain data."""
    if objects.is_a(source, "Metric") or (layers.is_model(source) and versions.is_keras_3(source)):
        return None  # Their `__new__` hands none on, so the note lacks what was given.
    config = getattr(internals.AUTO_CONFIG.get(source), "config", None)
    return None if config is None else dict(config)


def arguments_of(source: Any) -> dict[str, Any]:
    parameters = inspect.signature(type(source).__init__).parameters
    own = {} if layers.is_layer(source) else vars(source)
    held = {**own, **settings.held_arguments(source)}
    held = {name: one for name, one in held.items() if name in parameters}
    exact = noted(source)
    if exact is None:
        return held
    # For an argument left at None, a constructor often looks a value up, and that must be saved.
    unset = (name for name in held if exact.get(name, parameters[name].default) is None)
    return {**exact, **{name: held[name] for name in unset if type(held[name]) in (str, bool)}}
