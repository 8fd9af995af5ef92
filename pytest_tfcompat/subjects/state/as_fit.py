"""Runs a step as `fit` does: in the model's distribution strategy, and compiled if it asks."""

from __future__ import annotations

import contextlib
from typing import Any, Callable, ContextManager

import tensorflow as tf

from ... import internals, versions
from ...errors import blame
from ...options import is_gpu
from .. import tracing


def uses_xla(model: Any) -> bool:
    return bool(internals.USES_XLA.get(model)) and not model.run_eagerly


def replicas(model: Any) -> int:
    return int(_strategy(model).num_replicas_in_sync)


def is_mirrored(model: Any) -> bool:
    """Even with one replica, as on a machine with one GPU."""
    return replicas(model) > 1 or "Mirrored" in type(_strategy(model)).__name__


def is_first_replica() -> bool:
    """Also true outside any strategy."""
    context = tf.distribute.get_replica_context()
    return context is None or not tf.get_static_value(context.replica_id_in_sync_group)


def step_of(model: Any, name: str) -> Any:
    """A `tf.function` inside a replica cannot sum gradients. Keras 3 takes it apart; 2 does not."""
    step = getattr(model, name)
    is_lifted = is_mirrored(model) and versions.is_keras_3(model)
    return getattr(step, "python_function", step) if is_lifted else step


def run(model: Any, step: Callable[[Any], Any], data: Any) -> Any:
    """Each replica gets the whole batch, so any size will do. Returns the first one's logs."""
    strategy = _strategy(model)
    if strategy is tf.distribute.get_strategy() and not tf.distribute.has_strategy():
        return blame.call(step, data)
    logs = []

    def on_replica(batch: Any) -> None:
        logs.append(blame.call(step, batch))

    with strategy.scope():
        strategy.run(on_replica, args=(data,))
    return logs[0]


def run_compiled(model: Any, name: str, data: Any) -> None:
    step = step_of(model, name)

    def one_step(batch: Any) -> Any:
        return step(batch)

    compiled = tf.function(one_step, jit_compile=True, autograph=not versions.is_keras_3(model))
    with tracing.StandIns().active():
        tf.function(lambda batch: run(model, compiled, batch), autograph=False)(data)


def mirrored(count: int, device: str) -> ContextManager[Any]:
    """A scope with that many replicas, on devices like `device` if there are enough."""
    for kind in ("GPU", "CPU") if is_gpu(device) else ("CPU", "GPU"):
        names = [one.name for one in tf.config.experimental.list_logical_devices(kind)]
        if 1 < count <= len(names):
            # The default, collective ops, clashes with another strategy's in the same process.
            summing = tf.distribute.ReductionToOneDevice()
            return tf.distribute.MirroredStrategy(names[:count], summing).scope()
    return contextlib.nullcontext()


def _strategy(model: Any) -> Any:
    return getattr(model, "distribute_strategy", None) or tf.distribute.get_strategy()
