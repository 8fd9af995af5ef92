"""Runs a step as `fit` does: in the model's distribution strategy, and with XLA if it asks."""

from __future__ import annotations

import contextlib
from typing import TYPE_CHECKING, Callable, ContextManager

import tensorflow as tf

from ... import internals, versions
from ...bundle.tree import Tree
from ...errors import blame
from ...options import is_gpu
from .. import tracing

if TYPE_CHECKING:
    import keras


def uses_xla(model: keras.Model) -> bool:
    """Whether `fit` would compile the model's step with XLA."""
    return bool(internals.USES_XLA.get(model)) and not model.run_eagerly


def replicas(model: keras.Model) -> int:
    """Returns the number of replicas in the model's distribution strategy."""
    return int(_strategy(model).num_replicas_in_sync)


def is_mirrored(model: keras.Model) -> bool:
    """Whether the model has several replicas, or a mirrored strategy with only one.

    A machine with one GPU gives such a strategy one replica.
    """
    return replicas(model) > 1 or "Mirrored" in type(_strategy(model)).__name__


def is_first_replica() -> bool:
    """Whether the running code is in the first replica, or outside any strategy."""
    context = tf.distribute.get_replica_context()
    return context is None or not tf.get_static_value(context.replica_id_in_sync_group)


def step_of(model: keras.Model, name: str) -> Callable[[Tree], Tree]:
    """Returns the model's method of that name, such as `train_step`, as Keras would run it.

    A `tf.function` inside a replica cannot sum gradients. So under a mirrored strategy Keras 3
    runs the Python function inside it. Keras 2 does not.
    """
    step = getattr(model, name)
    if is_mirrored(model) and versions.is_keras_3(model):
        return getattr(step, "python_function", step)
    return step


def run(model: keras.Model, step: Callable[[Tree], Tree], data: Tree) -> Tree:
    """Runs a step in the model's strategy, and returns the logs of the first replica.

    Each replica gets the whole batch, so a batch of any size will do.
    """
    strategy = _strategy(model)
    if strategy is tf.distribute.get_strategy() and not tf.distribute.has_strategy():
        return blame.call(step, data)
    logs = []

    def on_replica(batch: Tree) -> None:
        logs.append(blame.call(step, batch))

    with strategy.scope():
        strategy.run(on_replica, args=(data,))
    return logs[0]


def run_compiled(model: keras.Model, name: str, data: Tree) -> None:
    """Runs the model's step of that name once, compiled with XLA."""
    step = step_of(model, name)

    def one_step(batch: Tree) -> Tree:
        return step(batch)

    compiled = tf.function(one_step, jit_compile=True, autograph=not versions.is_keras_3(model))
    with tracing.StandIns().active():
        in_strategy = tf.function(lambda batch: run(model, compiled, batch), autograph=False)
        in_strategy(data)


def mirrored(count: int, device: str) -> ContextManager[object]:
    """Returns the scope of a strategy with `count` replicas, preferably on devices like `device`.

    The scope does nothing for a single replica, or if there are too few devices.
    """
    device_types = ("GPU", "CPU") if is_gpu(device) else ("CPU", "GPU")
    for device_type in device_types:
        logical_devices = tf.config.experimental.list_logical_devices(device_type)
        names = [logical.name for logical in logical_devices]
        if 1 < count <= len(names):
            # The default, collective ops, clashes with another strategy's in the same process.
            cross_device_ops = tf.distribute.ReductionToOneDevice()
            return tf.distribute.MirroredStrategy(names[:count], cross_device_ops).scope()
    return contextlib.nullcontext()


def _strategy(model: keras.Model) -> tf.distribute.Strategy:
    return getattr(model, "distribute_strategy", None) or tf.distribute.get_strategy()
