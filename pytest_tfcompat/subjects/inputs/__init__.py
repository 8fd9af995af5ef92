"""Everything that a check feeds a model is a plain tree of arrays, made here.

This module turns the user's inputs into such a tree, in the dtypes and ranks that the model
declares. To accept another type of input, extend `_to_plain`; for another type of dataset, extend
`_is_dataset` and `_first_batches`. The other modules derive more inputs:

- `generate.py` makes inputs when the user gives none, with the help of `id_readers.py` and
  `encoded.py`.
- `batches.py` changes the number of rows.
- `variants.py` changes the values and lengths. Add a new variant there.
- `arrange.py` fits one model's inputs to another model.
"""

from __future__ import annotations

import itertools
import numbers
from collections.abc import Iterator
from typing import Any, Callable

import numpy as np
import tensorflow as tf

from ...bundle import tree
from ...bundle.ports import tensors_of
from ...bundle.tree import Tree
from ...results import UsageError
from .. import tensors
from ..base import Subject
from ..call import as_tree, is_call
from ..objects import is_a
from ..tensors import Declared


class _DrawnBatches(list):
    """The batches that were taken from a generator. It counts as a dataset, unlike a plain list."""


def replayable(data: Any, count: int) -> Any:
    """Takes `count` batches from a generator, so that several checks can read them.

    A generator gives each batch only once. Any other data is returned as it is.
    """
    if isinstance(data, Iterator):
        return _DrawnBatches(itertools.islice(data, count))
    return data


def unpack(data: object) -> tuple[Tree, Tree, Tree]:
    """Returns inputs, targets and sample weights. A dataset gives its first batch, as in `fit`."""
    return unpack_batches(data, 1)[0]


def unpack_batches(data: object, count: int) -> list[tuple[Tree, Tree, Tree]]:
    """Does `unpack` for each of the first `count` batches, or for all if there are fewer."""
    if _is_dataset(data):
        batches = _first_batches(data, count)
        if not batches:
            raise UsageError("the dataset is empty")
        return [_split_batch(batch) for batch in batches]
    if count > 1:
        raise UsageError("batches= needs a dataset as the inputs")
    return [(as_tree(data), None, None)]


def _is_dataset(data: object) -> bool:
    """Whether `predict` would read it in batches, as it also does a generator or a `DataLoader`."""
    is_torch_loader = any(base.__name__ == "DataLoader" for base in type(data).__mro__)
    return (
        is_a(data, "DatasetV2", "PyDataset", "Sequence")
        or is_torch_loader
        or isinstance(data, (Iterator, _DrawnBatches))
    )


def _first_batches(data: Any, count: int) -> list[Tree]:
    if is_a(data, "PyDataset", "Sequence"):
        # An endless PyDataset has no length.
        is_endless = getattr(data, "num_batches", 0) is None
        if not is_endless:
            count = min(count, len(data))
        return [data[index] for index in range(count)]
    if is_a(data, "DatasetV2"):
        if not tf.executing_eagerly():
            raise UsageError("in graph mode pass arrays, not a dataset")
        return list(data.take(count))
    batches = list(itertools.islice(data, count))
    if isinstance(data, (Iterator, _DrawnBatches)):
        return batches
    # PyTorch's `DataLoader` gives inputs and targets in a list, where the others give a tuple.
    return [tuple(batch) if isinstance(batch, list) else batch for batch in batches]


def _split_batch(batch: Tree) -> tuple[Tree, Tree, Tree]:
    if not isinstance(batch, tuple) or tree.is_named_tuple(batch):
        return batch, None, None
    if not 1 <= len(batch) <= 3:
        raise UsageError(f"a dataset yields x, (x, y) or (x, y, weights), not {len(batch)} parts")
    inputs, targets, weights = (*batch, None, None)[:3]
    return inputs, targets, weights


def holds_specs(given: Tree) -> bool:
    return any(isinstance(leaf, tf.TypeSpec) for _, leaf in tree.leaves(given))


def as_specs(subject: Subject, given: Tree) -> Tree:
    """Returns the inputs as a tree of `Declared` if they are specs, and None if they are values."""
    leaves = tensors_of(given)
    specs = [leaf for leaf in leaves if isinstance(leaf, tf.TypeSpec)]
    if not specs:
        return None
    if len(specs) < len(leaves):
        raise UsageError("inputs: pass either values or specs, not both")
    if any(Declared(spec).shape is None for spec in specs):
        raise UsageError("inputs: a spec needs a shape; write None for each free axis")
    return tensors.to_declared(subject.conform(given))


def plain(value: Tree, role: str = "inputs") -> Tree:
    """Turns tensors, data frames and lists of numbers into arrays. Single Python values stay.

    `role` names the value in the `UsageError` for one that cannot be converted.
    """
    try:
        return _to_plain(value)
    except (TypeError, ValueError) as error:
        raise UsageError(f"{role}: {error}") from None


def _to_plain(value: Tree) -> Tree:
    if tree.is_constant(value):
        return value
    if is_call(value):
        # Convert leaf by leaf, so that a list of numbers, such as axes, stays a list.
        return tree.map_leaves(_to_plain, value)
    if isinstance(value, list) and value and _spells_one_array(value):
        return _list_to_array(value)
    if tree.children(value) is not None and not isinstance(value, tf.compat.v1.SparseTensorValue):
        if isinstance(value, dict) and not all(isinstance(key, (str, int)) for key in value):
            raise TypeError("the keys of a dict must be names, not tensors")
        return tree.map_children(_to_plain, value)
    if hasattr(value, "to_numpy") or isinstance(value, np.ndarray):
        value = _as_predict_reads(np.asarray(value))
    return tensors.to_plain(value)


def _spells_one_array(value: list[Tree]) -> bool:
    """Whether a list holds the elements of one array, rather than several inputs."""
    if not all(type(leaf) in (bool, int, float, str, bytes) for _, leaf in tree.leaves(value)):
        return False
    level: list[Tree] = [value]
    while level and all(isinstance(row, (list, tuple)) for row in level):
        if len({len(row) for row in level}) > 1:
            raise ValueError("rows of unequal length need tf.ragged.constant")
        level = list(itertools.chain.from_iterable(level))
    return all(tree.children(element) is None for element in level)


def _list_to_array(value: list[Tree]) -> np.ndarray:
    has_strings = any(isinstance(leaf, (str, bytes)) for _, leaf in tree.leaves(value))
    if has_strings:
        array = tensors.to_array(np.array(value, dtype=object))
    else:
        array = tensors.to_array(value)
    # TensorFlow reads Python numbers as int32 and float32, where NumPy takes 64 bits.
    if array.dtype.kind == "i" and np.abs(array).max(initial=0) < 2**31:
        return array.astype(np.int32)
    return to_single_precision(array)


def _as_predict_reads(array: np.ndarray) -> np.ndarray:
    """Casts an object array of numbers to floats, as Keras does, and refuses unusable dtypes.

    A data frame whose columns have several dtypes becomes such an object array.
    """
    if array.dtype.names:
        fields = ", ".join(array.dtype.names)
        remedy = "pass a plain array, or a dict of its columns"
        raise TypeError(f"no tensor can hold an array with the fields {fields}: {remedy}")
    if array.dtype.kind in "mM":  # Durations and dates.
        raise TypeError(f"no tensor can hold {array.dtype}: pass numbers")
    if array.dtype != object or not array.size:
        return array
    if all(isinstance(element, (numbers.Real, np.bool_)) for element in array.flat):
        return array.astype(np.float32)
    return array


def conformed(subject: Subject, inputs: Tree) -> Tree:
    """Casts and reshapes inputs as Keras would in a call, since exported files do not."""
    inputs = subject.conform(inputs)
    given = [leaf for _, leaf in tree.leaves(inputs)]
    declared = subject.cast_to()
    specs = [spec for _, spec in tree.leaves(declared)]
    if declared is not None and not is_call(inputs) and len(specs) == len(given):
        fitted = [_fit_to_spec(leaf, spec) for leaf, spec in zip(given, specs)]
        return tree.with_leaves(inputs, fitted)
    if subject.casts_inputs:
        return in_single_precision(inputs)
    return inputs


def _fit_to_spec(leaf: Tree, spec: Declared) -> Tree:
    """Casts a leaf to the spec's dtype, and adds or drops a last axis of size 1 to fit its rank."""
    if leaf is None or tree.is_constant(spec):
        return leaf
    if tree.is_constant(leaf):
        leaf = tensors.to_array(leaf)

    def cast(values: np.ndarray) -> np.ndarray:
        if values.dtype == object or spec.dtype == tf.string:
            return values
        return values.astype(spec.dtype.as_numpy_dtype)

    leaf = with_values(leaf, cast)
    if isinstance(leaf, np.ndarray) and spec.shape is not None:
        if leaf.ndim == len(spec.shape) - 1 and spec.shape[-1] == 1:
            return leaf[..., None]
        if leaf.ndim == len(spec.shape) + 1 and leaf.shape[-1] == 1:
            return leaf[..., 0]
    return leaf


def describe_inputs(subject: Subject) -> str:
    """Lists the name, dtype and shape of each input, for a message. The model must declare them."""
    ports = subject.input_ports()
    descriptions = []
    for index, spec in enumerate(tensors_of(subject.example())):
        shape = "of any shape" if spec.shape is None else list(spec.shape)
        descriptions.append(f"{ports.title(index)} ({spec.dtype.name} {shape})")
    return ", ".join(descriptions) or "no inputs"


def with_values(leaf: Tree, change: Callable[[np.ndarray], np.ndarray]) -> Tree:
    """Returns a leaf with `change` applied to its values, but not to its indices or row splits."""
    if isinstance(leaf, tree.Ragged):
        return tree.Ragged(change(leaf.values), leaf.splits)
    if isinstance(leaf, tree.Sparse):
        return tree.Sparse(leaf.indices, change(leaf.values), leaf.shape)
    if tree.is_constant(leaf):
        return leaf
    return change(leaf)


def in_single_precision(inputs: Tree) -> Tree:
    """Casts each float64 array in a plain tree to float32."""
    return tree.map_leaves(lambda leaf: with_values(leaf, to_single_precision), inputs)


def to_single_precision(values: np.ndarray) -> np.ndarray:
    return values.astype(np.float32) if values.dtype == np.float64 else values
