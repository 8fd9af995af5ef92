"""Moves weights as training would. Otherwise a lost weight can get its old, initial value."""

from __future__ import annotations

from typing import Any, Callable

import numpy as np
import tensorflow as tf

from .. import layers, tensors, tracing
from ..base import Subject
from ..objects import is_a
from ..variables import Values, Variable

BATCH_NORMS = ("BatchNormalization", "BatchNormalizationBase")


def nudge(
    variables: list[Variable], before: Values, is_sound: Callable[[], bool], is_coarse: bool
) -> list[Variable]:
    """Moves each variable that can move without breaking the model, and returns the others."""
    rng = np.random.default_rng(20_160_101)

    def attempt(group: list[Variable], move: Callable[[np.ndarray, Any], np.ndarray]) -> bool:
        for variable in group:
            value = before[variable]
            variable.write(variable.constrain(move(value, rng).astype(value.dtype, copy=False)))
        if is_sound():
            return True
        before.restore(group)
        return False

    def stuck(group: list[Variable]) -> list[Variable]:
        if not group or (is_coarse and attempt(group, _far)) or attempt(group, _either_way):
            return []
        if len(group) > 1:
            return stuck(group[: len(group) // 2]) + stuck(group[len(group) // 2 :])
        return [] if any(attempt(group, move) for move in (_smaller, _larger)) else group

    return stuck(variables)


def calibrate(subject: Subject, inputs: Any) -> None:
    """Give batch norm the statistics of these inputs, or a deep untrained net ignores its input.

    The call is for inference, so frozen layers are reached and no training-only code runs.
    """

    def measure(layer: Any, call: Any, inputs: Any, *args: Any, **kwargs: Any) -> Any:
        values = tensors.to_array(inputs).astype(np.float32, copy=False)
        kept = [axis % values.ndim for axis in tf.nest.flatten(layer.axis)]
        others = tuple(axis for axis in range(values.ndim) if axis not in kept)
        mean, variance = values.mean(others, np.float64), values.var(others, np.float64)
        # Pad the variance: dividing by a tiny one would magnify rounding errors without limit.
        variance += 0.01 * (np.square(mean) + variance.mean())
        for statistic, value in ((layer.moving_mean, mean), (layer.moving_variance, variance)):
            variable = Variable(statistic)
            variable.write(value.reshape(variable.shape).astype(variable.dtype.as_numpy_dtype))
        return call(inputs, *args, **kwargs)

    with layers.intercepting(batch_norms(subject), measure), tracing.eagerly():
        subject.invoke(subject.arguments(inputs))


def batch_norms(subject: Subject) -> list[Any]:
    built = (layer for layer in subject.layers() if is_a(layer, *BATCH_NORMS) and layer.built)
    return [layer for layer in built if getattr(layer, "moving_variance", None) is not None]


def _either_way(value: np.ndarray, rng: Any) -> np.ndarray:
    """Scales by 10 to 20%, up or down. A smaller change can go unseen; noise can give NaN."""
    step = rng.random(value.shape, dtype=np.float32) * np.float32(0.2) - np.float32(0.1)
    step = step + np.copysign(np.float32(0.1), step)
    moved = value * (1 + step)
    zeros = value == 0
    if not np.any(zeros):
        return np.asarray(moved)
    if value.ndim < 2:
        return np.where(zeros, np.abs(step), moved)
    # Zeros in a kernel get both signs, scaled down by its width so that activations don't saturate.
    return np.where(zeros, step * min(1.0, 8 / np.sqrt(value.size / value.shape[-1])), moved)


def _far(value: np.ndarray, rng: Any) -> np.ndarray:
    """Moves biases and scales four times as far: bfloat16's tolerance would hide the usual step."""
    moved = _either_way(value, rng)
    return moved if value.ndim > 1 else np.asarray(value + 4 * (moved - value))


def _smaller(value: np.ndarray, rng: Any) -> np.ndarray:
    step = rng.uniform(0.1, 0.2, value.shape)
    return np.asarray(value * (1 - step) if np.any(value != 0) else -step)


def _larger(value: np.ndarray, rng: Any) -> np.ndarray:
    step = rng.uniform(0.1, 0.2, value.shape)
    return np.asarray(value * (1 + step) if np.any(value != 0) else step / 10)
