"""The features of a runtime that can be switched off while it loads and runs a file.

`worker.py` runs such a job inside `turning_off`, and each format asks `is_off`.
"""

from __future__ import annotations

import contextlib
import contextvars
from typing import Collection, Iterator

import tensorflow as tf

#: Rewriting of the graph: by Grappler, by TFLite's default delegate, or by ONNX Runtime.
OPTIMISATION = "optimisation"
#: The state that a TFLite interpreter keeps from one call to the next.
STATE = "state"
#: Restoring what a Keras model was compiled with.
COMPILING = "compiling"

#: The `FormatFacts.without_optimiser` of the formats that TensorFlow itself runs.
WITHOUT_GRAPPLER = "run it with Grappler's option disable_meta_optimizer"

_switched_off: contextvars.ContextVar[Collection[str]] = contextvars.ContextVar("off", default=())


def is_off(switch: str) -> bool:
    return switch in _switched_off.get()


@contextlib.contextmanager
def turning_off(switches: Collection[str]) -> Iterator[None]:
    """Switches these features off for the block, and all others on."""
    token = _switched_off.set(switches)
    try:
        if OPTIMISATION in switches:
            with _grappler_disabled():
                yield
        else:
            yield
    finally:
        _switched_off.reset(token)


@contextlib.contextmanager
def _grappler_disabled() -> Iterator[None]:
    grappler = tf.config.optimizer
    option = "disable_meta_optimizer"
    was_disabled = grappler.get_experimental_options().get(option, False)
    try:
        grappler.set_experimental_options({option: True})
        yield
    finally:
        grappler.set_experimental_options({option: was_disabled})
