"""The layers of a model that Keras 3 computes otherwise than Keras 2 did, without any error.

docs/keras-3-differences.md has the measurements behind each row.
"""

from __future__ import annotations

import enum
import inspect
from typing import Any, Callable, NamedTuple

import tensorflow as tf

from ...errors import blame
from .. import layers
from ..objects import is_a
from . import methods


class When(enum.Enum):
    ALWAYS = enum.auto()
    #: In a model that masks its padding.
    MASKED = enum.auto()
    TRAINING = enum.auto()


class Change(NamedTuple):
    when: When
    classes: tuple[str, ...]
    #: For a change that needs a certain setting.
    applies_to: Callable[[Any], object] = lambda layer: True


def _uses_hard_sigmoid(layer: Any) -> bool:
    functions = [value for value in vars(layer).values() if inspect.isfunction(value)]
    names = {function.__name__ for function in functions}
    for function in [*functions, type(layer).call]:
        if inspect.isfunction(function) and blame.is_project_code(function):
            names |= methods.names_in(function.__code__)
    return "hard_sigmoid" in names


def _inputs(layer: Any) -> list[Any]:
    """Empty outside a functional model."""
    with blame.ignoring_model_errors():
        return list(tf.nest.flatten(blame.call(getattr, layer, "input")))
    return []


def _may_get_integers(layer: Any) -> bool:
    return not _inputs(layer) or any("int" in str(tensor.dtype) for tensor in _inputs(layer))


_MERGING = ("Add", "Average", "Concatenate", "Maximum", "Minimum", "Multiply", "Subtract")
_LOOKUPS = ("IntegerLookup", "StringLookup", "TextVectorization")
_KEEP_INTEGERS = ("Resizing", "UpSampling2D", "RandomBrightness", "RandomContrast")
_CHANGES = [
    Change(When.ALWAYS, ("Layer",), _uses_hard_sigmoid),
    Change(When.ALWAYS, ("Discretization", "RandomCrop", "UnitNormalization")),
    Change(When.ALWAYS, ("Dot",), lambda layer: layer.normalize),
    Change(When.ALWAYS, _KEEP_INTEGERS, _may_get_integers),
    Change(When.ALWAYS, _LOOKUPS, lambda layer: layer.get_config()["output_mode"] != "int"),
    Change(When.ALWAYS, ("RNN",), lambda layer: layer.stateful and len(_inputs(layer)) != 1),
    Change(When.MASKED, ("RNN", "Bidirectional"), lambda layer: layer.return_sequences),
    Change(When.MASKED, (*_MERGING, "TimeDistributed", "Softmax", "GroupNormalization")),
    Change(When.MASKED, ("Identity", "Normalization")),
    Change(
        When.TRAINING, ("TimeDistributed",), lambda layer: is_a(layer.layer, "BatchNormalization")
    ),
    Change(
        When.TRAINING,
        ("EinsumDense", "MultiHeadAttention", "SimpleRNN"),
        lambda layer: layer.activity_regularizer,
    ),
]


def affected(all_layers: list[Any], in_training: bool) -> list[Any]:
    """Of a model's layers, as Keras 3 has loaded them."""
    circumstances = {When.ALWAYS}
    if any(is_a(layer, "Masking") or getattr(layer, "mask_zero", False) for layer in all_layers):
        circumstances.add(When.MASKED)
    if in_training:
        circumstances.add(When.TRAINING)
    changes = [change for change in _CHANGES if change.when in circumstances]
    return [
        layer
        for layer in all_layers
        if not layers.is_functional(layer)
        and any(is_a(layer, *change.classes) and change.applies_to(layer) for change in changes)
    ]
