"""The arguments of a call that a test made, in a form that outlasts the test."""

from __future__ import annotations

import inspect
from typing import Any

import numpy as np
import tensorflow as tf

from .. import internals
from ..bundle import tree
from ..bundle.tree import Tree
from ..subjects import backends, layers, tensors
from ..subjects.call import CallArguments
from ..subjects.variables import is_variable

_TENSOR_TYPES = (tf.Tensor, tf.RaggedTensor, tf.SparseTensor, np.ndarray, np.generic, bytes)


class Unusable(Exception):
    """No check can repeat the call. The message says why."""


def arguments_to_repeat(
    instance: object, args: tuple[Tree, ...], kwargs: dict[str, Tree]
) -> CallArguments:
    """Return the arguments of a call, without those that Keras fills in for a layer.

    Those are an empty `mask`, and `training`: a check makes its own calls in training mode. The
    mask that an input carries becomes an argument, since a copy of the input has none.
    """
    kept = dict(kwargs)
    if layers.is_layer(instance):
        kept.pop("training", None)
        if kept.get("mask") is None and args and _still_takes_mask(instance, len(args)):
            kept["mask"] = tree.map_leaves(internals.MASK.get, args[0])
        if all(leaf is None for _, leaf in tree.leaves(kept.get("mask"))):
            kept.pop("mask", None)
    return CallArguments(args, kept)


def _still_takes_mask(layer: Any, positional_count: int) -> bool:
    return "mask" in list(inspect.signature(layer.call).parameters)[positional_count:]


def has_values(call: CallArguments) -> bool:
    """Whether every tensor has a value, which is not so while a model is built or traced."""
    return not any(_is_symbolic(leaf) for _, leaf in tree.leaves(call))


def has_free_lengths(call: CallArguments) -> bool:
    """Whether some input is a spec that leaves a size open, other than its number of rows."""
    for _, leaf in tree.leaves(call):
        if isinstance(leaf, tf.TypeSpec):
            shape = tensors.Declared(leaf).shape
            if shape is None or None in shape[1:]:
                return True
    return False


def copy_arguments(call: CallArguments) -> CallArguments:
    """Return the call with arrays in place of its tensors, or with specs if any has no value."""
    keeps_values = has_values(call)

    def copy_leaf(leaf: object) -> object:
        if tree.is_constant(leaf):
            return leaf
        _require_tensor(leaf)
        return tensors.to_plain(leaf) if keeps_values else _to_spec(leaf)

    return tree.map_leaves(copy_leaf, call)


def _is_symbolic(leaf: object) -> bool:
    if isinstance(leaf, (tf.RaggedTensor, tf.SparseTensor)):
        return _is_symbolic(leaf.values)
    if isinstance(leaf, tf.Tensor):
        return type(leaf).__name__ != "EagerTensor"
    if is_variable(leaf) and not tf.executing_eagerly():
        return True
    return type(leaf).__name__.endswith(("KerasTensor", "Tracer"))


def _to_spec(leaf: object) -> tf.TypeSpec:
    if isinstance(leaf, (tf.RaggedTensor, tf.SparseTensor)):
        leaf = tf.type_spec_from_value(leaf)
    elif isinstance(leaf, (np.ndarray, np.generic, bytes)):
        array = tensors.to_array(leaf)
        leaf = tf.TensorSpec(array.shape, tensors.dtype_of(array))
    return tensors.type_specs(tensors.Declared(leaf))


def _require_tensor(leaf: object) -> None:
    if isinstance(leaf, _TENSOR_TYPES) or is_variable(leaf) or backends.is_tensor(leaf):
        return
    if _is_symbolic(leaf) or hasattr(type(leaf), "__array__"):
        return
    raise Unusable(f"it is called with a {type(leaf).__name__}, which no saved model takes")
