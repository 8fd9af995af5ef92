"""Finds the layers that Keras 3 computes differently from Keras 2, without raising any error.

docs/keras-3-differences.md has the measurements behind each entry of `_CHANGES`.
"""

from __future__ import annotations

import enum
import inspect
from typing import TYPE_CHECKING, Callable, NamedTuple

import tensorflow as tf

from ...errors import blame
from .. import layers
from ..objects import is_a
from . import methods

if TYPE_CHECKING:
    import keras


class When(enum.Enum):
    """The circumstance in which a change shows."""

    ALWAYS = enum.auto()
    #: Only in a model that masks its padding.
    MASKED = enum.auto()
    #: Only in training.
    TRAINING = enum.auto()


class Change(NamedTuple):
    """A difference between Keras 2 and Keras 3 in what some classes of layer compute."""

    when: When
    #: The names of the classes. Their subclasses have changed too.
    classes: tuple[str, ...]
    #: Tells whether a layer has the setting that the change needs, if it needs one.
    applies_to: Callable[[keras.Layer], object] = lambda layer: True


def _uses_hard_sigmoid(layer: keras.Layer) -> bool:
    """Whether the layer holds `hard_sigmoid`, or the project's code in the layer names it."""
    functions = [value for value in vars(layer).values() if inspect.isfunction(value)]
    names = {function.__name__ for function in functions}
    for function in [*functions, type(layer).call]:
        if inspect.isfunction(function) and blame.is_project_code(function):
            names |= methods.names_in(function.__code__)
    return "hard_sigmoid" in names


def _symbolic_inputs(layer: keras.Layer) -> list[keras.KerasTensor]:
    """Returns the layer's inputs in a functional model. Outside one, the list is empty."""
    with blame.ignoring_model_errors():
        return list(tf.nest.flatten(blame.call(getattr, layer, "input")))
    return []


def _may_get_integers(layer: keras.Layer) -> bool:
    """Whether an input of the layer has an integer dtype, or its inputs are unknown."""
    inputs = _symbolic_inputs(layer)
    return not inputs or any("int" in str(tensor.dtype) for tensor in inputs)


def _encodes_its_output(lookup: keras.Layer) -> bool:
    """Whether a lookup layer returns an encoding, such as one-hot, instead of indices."""
    return lookup.get_config()["output_mode"] != "int"


def _may_get_initial_state_while_stateful(rnn: keras.Layer) -> bool:
    """Whether an RNN is stateful, and has several inputs or unknown ones."""
    return rnn.stateful and len(_symbolic_inputs(rnn)) != 1


def _wraps_batch_normalization(wrapper: keras.Layer) -> bool:
    return is_a(wrapper.layer, "BatchNormalization")


_MERGING = ("Add", "Average", "Concatenate", "Maximum", "Minimum", "Multiply", "Subtract")
_LOOKUPS = ("IntegerLookup", "StringLookup", "TextVectorization")
#: In Keras 3, these layers return integers for an image of integers.
_KEEP_INTEGERS = ("Resizing", "UpSampling2D", "RandomBrightness", "RandomContrast")
_CHANGES = [
    Change(When.ALWAYS, ("Layer",), _uses_hard_sigmoid),
    Change(When.ALWAYS, ("Discretization", "RandomCrop", "UnitNormalization")),
    Change(When.ALWAYS, ("Dot",), lambda layer: layer.normalize),
    Change(When.ALWAYS, _KEEP_INTEGERS, _may_get_integers),
    Change(When.ALWAYS, _LOOKUPS, _encodes_its_output),
    Change(When.ALWAYS, ("RNN",), _may_get_initial_state_while_stateful),
    Change(When.MASKED, ("RNN", "Bidirectional"), lambda layer: layer.return_sequences),
    Change(When.MASKED, (*_MERGING, "TimeDistributed", "Softmax", "GroupNormalization")),
    Change(When.MASKED, ("Identity", "Normalization")),
    Change(When.TRAINING, ("TimeDistributed",), _wraps_batch_normalization),
    Change(
        When.TRAINING,
        ("EinsumDense", "MultiHeadAttention", "SimpleRNN"),
        lambda layer: layer.activity_regularizer,
    ),
]


def affected(all_layers: list[keras.Layer], in_training: bool) -> list[keras.Layer]:
    """Returns the layers that may compute something else than they did in Keras 2.

    Args:
        all_layers: A model's layers, as Keras 3 has loaded them.
        in_training: Whether the changes that show only in training count too.
    """
    circumstances = {When.ALWAYS}
    if any(_creates_mask(layer) for layer in all_layers):
        circumstances.add(When.MASKED)
    if in_training:
        circumstances.add(When.TRAINING)
    changes = [change for change in _CHANGES if change.when in circumstances]
    return [layer for layer in all_layers if _is_affected(layer, changes)]


def _creates_mask(layer: keras.Layer) -> bool:
    return is_a(layer, "Masking") or bool(getattr(layer, "mask_zero", False))


def _is_affected(layer: keras.Layer, changes: list[Change]) -> bool:
    if layers.is_functional(layer):
        return False
    return any(is_a(layer, *change.classes) and change.applies_to(layer) for change in changes)
