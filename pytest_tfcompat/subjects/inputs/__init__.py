"""The user's inputs as a plain tree, in the dtypes and ranks that the model declares."""

from __future__ import annotations

import itertools
import numbers
from collections.abc import Iterator
from typing import Any

import numpy as np
import tensorflow as tf

from ...bundle import tree
from ...results import UsageError
from .. import tensors
from ..base import Subject
from ..call import as_tree, is_call
from ..objects import is_a
from ..tensors import Declared


class _Drawn(list):
    """The batches that were taken from a generator."""


def replayable(data: Any, count: int) -> Any:
    """For inputs that several checks will read: a generator gives each batch only once."""
    return _Drawn(itertools.islice(data, count)) if isinstance(data, Iterator) else data


def unpack(data: Any) -> tuple[Any, Any, Any]:
    """Inputs, targets and sample weights. A dataset gives its first batch, as `fit` reads it."""
    return unpack_batches(data, 1)[0]


def unpack_batches(data: Any, count: int) -> list[tuple[Any, Any, Any]]:
    """`unpack` for each of the first `count` batches, or for all if there are fewer."""
    if _is_dataset(data):
        batches = _first_batches(data, count)
        if not batches:
            raise UsageError("the dataset is empty")
        return [_split(batch) for batch in batches]
    if count > 1:
        raise UsageError("batches= needs a dataset as the inputs")
    return [(as_tree(data), None, None)]


def _is_dataset(data: Any) -> bool:
    """Whatever `predict` reads in batches: also a generator, or PyTorch's `DataLoader`."""
    is_loader = "DataLoader" in (base.__name__ for base in type(data).__mro__)
    return (
        is_a(data, "DatasetV2", "PyDataset", "Sequence")
        or is_loader
        or isinstance(data, (Iterator, _Drawn))
    )


def _split(batch: Any) -> tuple[Any, Any, Any]:
    if not isinstance(batch, tuple) or tree.is_named_tuple(batch):
        return batch, None, None
    if not 1 <= len(batch) <= 3:
        raise UsageError(f"a dataset yields x, (x, y) or (x, y, weights), not {len(batch)} parts")
    inputs, targets, weights = (*batch, None, None)[:3]
    return inputs, targets, weights


def holds_specs(given: Any) -> bool:
    return any(isinstance(leaf, tf.TypeSpec) for _, leaf in tree.leaves(given))


def as_specs(subject: Subject, given: Any) -> Any:
    """The inputs as a tree of `Declared` if they are specs; None if they are values."""
    leaves = [leaf for _, leaf in tree.leaves(given) if not tree.is_constant(leaf)]
    specs = [leaf for leaf in leaves if isinstance(leaf, tf.TypeSpec)]
    if not specs:
        return None
    if len(specs) < len(leaves):
        raise UsageError("inputs: pass either values or specs, not both")
    if any(Declared(spec).shape is None for spec in specs):
        raise UsageError("inputs: a spec needs a shape; write None for each free axis")
    nested = subject.conform(given)
    return tree.map_leaves(lambda one: one if tree.is_constant(one) else Declared(one), nested)


def plain(value: Any, role: str = "inputs") -> Any:
    """Arrays for tensors, tables and lists of numbers. Single Python values stay as they are."""
    try:
        return _plain(value)
    except (TypeError, ValueError) as error:
        raise UsageError(f"{role}: {error}") from None


def conformed(subject: Subject, inputs: Any) -> Any:
    """Casts and reshapes inputs as Keras would in a call, since exported files do not."""
    inputs = subject.conform(inputs)
    given = [leaf for _, leaf in tree.leaves(inputs)]
    declared = subject.cast_to()
    specs = [spec for _, spec in tree.leaves(declared)]
    if declared is not None and not is_call(inputs) and len(specs) == len(given):
        return tree.with_leaves(inputs, map(_fitted, given, specs))
    if subject.casts_inputs:
        return in_single_precision(inputs)
    return inputs


def with_values(leaf: Any, change: Any) -> Any:
    """A leaf with `change` applied to its values, but not to its indices or row splits."""
    if isinstance(leaf, tree.Ragged):
        return tree.Ragged(change(leaf.values), leaf.splits)
    if isinstance(leaf, tree.Sparse):
        return tree.Sparse(leaf.indices, change(leaf.values), leaf.shape)
    return leaf if tree.is_constant(leaf) else change(leaf)


def in_single_precision(inputs: Any) -> Any:
    return tree.map_leaves(lambda leaf: with_values(leaf, to_single_precision), inputs)


def to_single_precision(values: np.ndarray) -> np.ndarray:
    return values.astype(np.float32) if values.dtype == np.float64 else values


def _plain(value: Any) -> Any:
    if tree.is_constant(value):
        return value
    if is_call(value):
        return tree.map_leaves(_plain, value)  # A list of numbers, such as axes, stays one.
    if isinstance(value, list) and value and _is_rectangular(value):
        array = tensors.to_array(value if not _is_text(value) else np.array(value, dtype=object))
        # TensorFlow reads Python numbers as int32 and float32, and NumPy as 64 bits.
        fits = array.dtype.kind == "i" and np.abs(array).max(initial=0) < 2**31
        return array.astype(np.int32) if fits else to_single_precision(array)
    if tree.children(value) is not None and not isinstance(value, tf.compat.v1.SparseTensorValue):
        if isinstance(value, dict) and not all(isinstance(key, (str, int)) for key in value):
            raise TypeError("the keys of a dict must be names, not tensors")
        return tree.map_children(_plain, value)
    if hasattr(value, "to_numpy") or isinstance(value, np.ndarray):
        value = _as_predict_reads(np.asarray(value))
    return tensors.to_plain(value)


def _as_predict_reads(array: np.ndarray) -> np.ndarray:
    """A table with columns of several dtypes comes as objects, which Keras casts to floats."""
    if array.dtype.names:
        fields = ", ".join(array.dtype.names)
        remedy = "pass a plain array, or a dict of its columns"
        raise TypeError(f"no tensor can hold an array with the fields {fields}: {remedy}")
    if array.dtype.kind in "mM":
        raise TypeError(f"no tensor can hold {array.dtype}: pass numbers")
    if array.dtype != object or not array.size:
        return array
    is_numeric = all(isinstance(item, (numbers.Real, np.bool_)) for item in array.flat)
    return array.astype(np.float32) if is_numeric else array


def _is_rectangular(value: list[Any]) -> bool:
    """Whether a list spells out one array, rather than holding several."""
    if not all(type(leaf) in (bool, int, float, str, bytes) for _, leaf in tree.leaves(value)):
        return False
    level = [value]
    while level and all(isinstance(item, (list, tuple)) for item in level):
        if len({len(item) for item in level}) > 1:
            raise ValueError("rows of unequal length need tf.ragged.constant")
        level = [inner for item in level for inner in item]
    return all(tree.children(item) is None for item in level)


def _is_text(value: list[Any]) -> bool:
    return any(isinstance(leaf, (str, bytes)) for _, leaf in tree.leaves(value))


def _fitted(leaf: Any, spec: Any) -> Any:
    if leaf is None or tree.is_constant(spec):
        return leaf
    if tree.is_constant(leaf):
        leaf = tensors.to_array(leaf)

    def cast(values: np.ndarray) -> np.ndarray:
        is_text = values.dtype == object or spec.dtype == tf.string
        return values if is_text else values.astype(spec.dtype.as_numpy_dtype)

    leaf = with_values(leaf, cast)
    if isinstance(leaf, np.ndarray) and spec.shape is not None:
        if leaf.ndim == len(spec.shape) - 1 and spec.shape[-1] == 1:
            return leaf[..., None]
        if leaf.ndim == len(spec.shape) + 1 and leaf.shape[-1] == 1:
            return leaf[..., 0]
    return leaf


def _first_batches(data: Any, count: int) -> list[Any]:
    if is_a(data, "PyDataset", "Sequence"):
        # An endless PyDataset has no length.
        is_endless = getattr(data, "num_batches", 0) is None
        size = count if is_endless else min(count, len(data))
        return [data[index] for index in range(size)]
    if is_a(data, "DatasetV2"):
        if not tf.executing_eagerly():
            raise UsageError("in graph mode pass arrays, not a dataset")
        return list(data.take(count))
    batches = itertools.islice(data, count)
    # A `DataLoader` gives inputs and targets in a list.
    is_loader = not isinstance(data, (Iterator, _Drawn))
    return [tuple(batch) if is_loader and isinstance(batch, list) else batch for batch in batches]
