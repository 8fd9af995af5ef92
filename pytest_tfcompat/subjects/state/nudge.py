"""Moves weights as training would.

Without that, a weight that a file has lost could be initialised to its old value, and go unnoticed.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Callable

import numpy as np
import tensorflow as tf

from ...bundle.tree import Tree
from .. import layers, tensors, tracing
from ..base import Subject
from ..objects import is_a
from ..variables import Values, Variable

if TYPE_CHECKING:
    import keras

BATCH_NORMS = ("BatchNormalization", "BatchNormalizationBase")


def nudge(
    variables: list[Variable], before: Values, is_sound: Callable[[], bool], is_coarse: bool
) -> list[Variable]:
    """Moves each variable that can move without breaking the model, and returns the others.

    Args:
        variables: The variables to move.
        before: Their present values.
        is_sound: Tells whether the model still works, after a move.
        is_coarse: Whether the model computes in bfloat16, which calls for a larger move.
    """
    rng = np.random.default_rng(20_160_101)

    def try_move(
        group: list[Variable], move: Callable[[np.ndarray, np.random.Generator], np.ndarray]
    ) -> bool:
        """Moves the variables, and moves them back if that breaks the model."""
        for variable in group:
            value = before[variable]
            moved = move(value, rng).astype(value.dtype, copy=False)
            variable.write(variable.constrain(moved))
        if is_sound():
            return True
        before.restore(group)
        return False

    def move_group(group: list[Variable]) -> list[Variable]:
        """Moves the variables together, or else by halves. Returns those that cannot move."""
        if not group:
            return []
        if is_coarse and try_move(group, _move_far):
            return []
        if try_move(group, _move_either_way):
            return []
        if len(group) > 1:
            middle = len(group) // 2
            return move_group(group[:middle]) + move_group(group[middle:])
        if try_move(group, _shrink) or try_move(group, _grow):
            return []
        return group

    return move_group(variables)


def without_masks(variables: list[Variable], values: Values, also_full: bool) -> list[Variable]:
    """Leaves out the masks of pruning: frozen variables of ones and zeros, shaped as a kernel is.

    No training gives one another value. A mask with zeros shows its loss as it is. One that is all
    ones does not, and so is left out only with `also_full`.
    """
    kernels = {
        variable.shape for variable in values if len(variable.shape) > 1 and variable.trainable
    }

    def is_mask(variable: Variable) -> bool:
        if variable.trainable or variable.shape not in kernels:
            return False
        ones, zeros = values[variable] == 1, values[variable] == 0
        return bool((ones | zeros).all() and ones.any() and (also_full or zeros.any()))

    return [variable for variable in variables if not is_mask(variable)]


def calibrate(subject: Subject, inputs: Tree) -> None:
    """Gives each batch norm the statistics of these inputs.

    A deep untrained net would otherwise ignore its input. The call is for inference, so frozen
    layers are reached and no training-only code runs.
    """

    def measure(layer: keras.Layer, call: Callable[..., Tree], args: Tree, kwargs: Tree) -> Tree:
        inputs = args[0] if args else kwargs["inputs"]
        values = tensors.to_array(inputs).astype(np.float32, copy=False)
        feature_axes = [axis % values.ndim for axis in tf.nest.flatten(layer.axis)]
        sample_axes = tuple(axis for axis in range(values.ndim) if axis not in feature_axes)
        mean = values.mean(sample_axes, np.float64)
        variance = values.var(sample_axes, np.float64)
        # Pad the variance: dividing by a tiny one would magnify rounding errors without limit.
        variance += 0.01 * (np.square(mean) + variance.mean())
        _write_statistic(Variable(layer.moving_mean), mean)
        _write_statistic(Variable(layer.moving_variance), variance)
        return call(*args, **kwargs)

    with layers.intercepting(batch_norms(subject), measure), tracing.eagerly():
        subject.invoke(subject.arguments(inputs))


def _write_statistic(variable: Variable, value: np.ndarray) -> None:
    variable.write(value.reshape(variable.shape).astype(variable.dtype.as_numpy_dtype))


def batch_norms(subject: Subject) -> list[keras.Layer]:
    """Returns the model's batch norm layers that are built and keep moving statistics."""
    return [layer for layer in subject.layers() if _has_moving_statistics(layer)]


def _has_moving_statistics(layer: keras.Layer) -> bool:
    if not is_a(layer, *BATCH_NORMS) or not layer.built:
        return False
    return getattr(layer, "moving_variance", None) is not None


def _move_either_way(value: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Scales each element by 10 to 20%, up or down.

    A smaller change could go unseen, and added noise could give NaN.
    """
    step = rng.random(value.shape, dtype=np.float32) * np.float32(0.2) - np.float32(0.1)
    step = step + np.copysign(np.float32(0.1), step)
    moved = value * (1 + step)
    zeros = value == 0
    if not np.any(zeros):
        return np.asarray(moved)
    if value.ndim < 2:
        return np.where(zeros, np.abs(step), moved)
    if not np.all(zeros):
        return np.asarray(moved)  # The kernel may be pruned, and its other values show a loss.
    # A kernel of zeros gets both signs, scaled down by its fan-in so activations don't saturate.
    fan_in = value.size / value.shape[-1]
    return np.asarray(step * min(1.0, 8 / np.sqrt(fan_in)))


def _move_far(value: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Moves biases and scales four times as far: bfloat16's tolerance would hide the usual step."""
    moved = _move_either_way(value, rng)
    if value.ndim > 1:
        return moved
    return np.asarray(value + 4 * (moved - value))


def _shrink(value: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Scales each element down by 10 to 20%. A value of all zeros becomes negative."""
    step = rng.uniform(0.1, 0.2, value.shape)
    if np.any(value != 0):
        return np.asarray(value * (1 - step))
    return np.asarray(-step)


def _grow(value: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Scales each element up by 10 to 20%. A value of all zeros becomes slightly positive."""
    step = rng.uniform(0.1, 0.2, value.shape)
    if np.any(value != 0):
        return np.asarray(value * (1 + step))
    return np.asarray(step / 10)
