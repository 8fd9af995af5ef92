"""Subclasses of Keras's own classes whose `get_config()` leaves out one key.

Each is made when it is first asked for by name, here or in the fresh process that loads it. Making
all of them on import would slow every load.
"""

from __future__ import annotations

import functools
from typing import Any

import tensorflow as tf

_SEPARATOR = "__"


def forgetful(kind: str, name: str, key: str | None) -> type:
    """A registered subclass of `tf.keras.<kind>.<name>`. Without a key, it forgets nothing."""
    subclass = _subclass(kind, name, key or "nothing")
    # conftest.py restores the registry after each test, so register on every use.
    tf.keras.utils.get_custom_objects().pop(f"mutants>{subclass.__name__}", None)
    return tf.keras.utils.register_keras_serializable("mutants")(subclass)


@functools.lru_cache(maxsize=None)
def _subclass(kind: str, name: str, key: str) -> type:
    class Forgetful(getattr(getattr(tf.keras, kind), name)):
        def get_config(self) -> dict[str, Any]:
            return {one: value for one, value in super().get_config().items() if one != key}

    Forgetful.__name__ = Forgetful.__qualname__ = _SEPARATOR.join([name, kind, key])
    return Forgetful


def __getattr__(attribute: str) -> type:
    parts = attribute.split(_SEPARATOR)
    if len(parts) != 3 or not all(parts):
        raise AttributeError(f"module {__name__!r} has no attribute {attribute!r}")
    name, kind, key = parts
    return forgetful(kind, name, key)
