"""The arguments of a call that a test made, in a form that outlasts the test."""

from __future__ import annotations

from typing import Any

import numpy as np
import tensorflow as tf

from ..bundle import tree
from ..subjects import backends, layers, tensors
from ..subjects.call import CallArguments
from ..subjects.variables import is_variable


class Unusable(Exception):
    """Says why no check can repeat the call."""


def of(instance: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> CallArguments:
    """Without what Keras fills in. A check makes its own calls in training mode."""
    if not layers.is_layer(instance):
        return CallArguments(args, dict(kwargs))
    no_mask = all(leaf is None for _, leaf in tree.leaves(kwargs.get("mask")))
    left_out = {"training", "mask"} if no_mask else {"training"}
    return CallArguments(args, {key: one for key, one in kwargs.items() if key not in left_out})


def has_values(call: CallArguments) -> bool:
    return not any(_is_symbolic(leaf) for _, leaf in tree.leaves(call))


def copied(call: CallArguments) -> CallArguments:
    """Arrays; or specs, if the call was made while a model was built or traced."""
    convert = _value if has_values(call) else _spec
    return tree.map_leaves(lambda leaf: leaf if tree.is_constant(leaf) else convert(leaf), call)


def _is_symbolic(leaf: Any) -> bool:
    if isinstance(leaf, (tf.RaggedTensor, tf.SparseTensor)):
        return _is_symbolic(leaf.values)
    if isinstance(leaf, tf.Tensor):
        return type(leaf).__name__ != "EagerTensor"
    is_in_graph = is_variable(leaf) and not tf.executing_eagerly()
    return is_in_graph or type(leaf).__name__.endswith(("KerasTensor", "Tracer"))


def _value(leaf: Any) -> Any:
    _require_tensor(leaf)
    return tensors.to_plain(leaf)


def _spec(leaf: Any) -> Any:
    _require_tensor(leaf)
    if isinstance(leaf, (tf.RaggedTensor, tf.SparseTensor)):
        leaf = tf.type_spec_from_value(leaf)
    elif isinstance(leaf, (np.ndarray, np.generic, bytes)):
        array = tensors.to_array(leaf)
        leaf = tf.TensorSpec(array.shape, tensors.dtype_of(array))
    return tensors.type_specs(tensors.Declared(leaf))


def _require_tensor(leaf: Any) -> None:
    plain = tf.Tensor, tf.RaggedTensor, tf.SparseTensor, np.ndarray, np.generic, bytes
    is_tensor = isinstance(leaf, plain) or is_variable(leaf) or backends.is_tensor(leaf)
    if not (is_tensor or _is_symbolic(leaf) or hasattr(type(leaf), "__array__")):
        raise Unusable(f"it is called with a {type(leaf).__name__}, which no saved model takes")
