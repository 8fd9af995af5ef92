"""What an experiment can switch off in the runtime that loads a file."""

from __future__ import annotations

import contextlib
import contextvars
from typing import Iterator

import tensorflow as tf

#: Grappler, TFLite's default delegate, or ONNX Runtime's graph optimisations.
OPTIMISATION = "optimisation"
#: What a TFLite interpreter keeps from one call to the next.
STATE = "state"

WITHOUT_GRAPPLER = "run it with Grappler's option disable_meta_optimizer"

_off: contextvars.ContextVar[str | None] = contextvars.ContextVar("off", default=None)


def is_off(switch: str) -> bool:
    return _off.get() == switch


@contextlib.contextmanager
def turning_off(switch: str | None) -> Iterator[None]:
    with contextlib.ExitStack() as undo:
        undo.callback(_off.reset, _off.set(switch))
        if switch == OPTIMISATION:
            grappler, name = tf.config.optimizer, "disable_meta_optimizer"
            before = grappler.get_experimental_options().get(name, False)
            undo.callback(grappler.set_experimental_options, {name: before})
            grappler.set_experimental_options({name: True})
        yield
