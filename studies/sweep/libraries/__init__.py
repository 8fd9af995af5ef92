"""Tiny, untrained models from libraries built on Keras. Each module lists its own in `MODELS`."""

from __future__ import annotations

from typing import Any, Callable, Mapping, NamedTuple


class Example(NamedTuple):
    build: Callable[[], Any]
    #: The options of `tf_roundtrip` that a user of this model would pass.
    options: Mapping[str, Any] = {}
