"""Converts between TensorFlow's values and the plain trees that bundles hold.

The leaves of a plain tree are NumPy arrays, `tree.Ragged`, `tree.Sparse` and Python constants.
"""

from __future__ import annotations

from typing import Any, Callable, Iterable, Union

import numpy as np
import tensorflow as tf

from .. import internals
from ..bundle import tree
from ..bundle.tree import Tree
from ..errors import blame
from . import backends

#: What stands for one tensor in a plain tree.
PlainLeaf = Union[np.ndarray, tree.Ragged, tree.Sparse]


class Declared:
    """The shape and dtype of one input, read from a spec, a placeholder or any kind of tensor."""

    def __init__(self, source: object) -> None:
        spec = getattr(source, "type_spec", source)
        shape = tf.TensorShape(internals.SHAPE.get(spec))
        #: None for an unknown rank. Within the tuple, None marks a free axis.
        self.shape = None if shape.rank is None else tuple(shape.as_list())
        self.dtype = tf.as_dtype(internals.DTYPE.get(spec))
        has_sparse_class = type(spec).__name__.startswith("Sparse")
        self.sparse = has_sparse_class or bool(getattr(spec, "sparse", False))
        #: 0 unless the input is ragged.
        self.ragged_rank = internals.RAGGED_RANK.get(spec) or 0
        if not self.ragged_rank and getattr(spec, "ragged", False):
            self.ragged_rank = 1
        #: The lowest and the highest value, if a quantised input can hold no others.
        self.range: tuple[float, float] | None = None


def to_declared(specs: Tree) -> Tree:
    """Replaces each spec in a tree with a `Declared`, and leaves the constants."""
    return tree.map_leaves(_leaf_to_declared, specs)


def _leaf_to_declared(leaf: object) -> object:
    return leaf if tree.is_constant(leaf) else Declared(leaf)


def common_shape(
    shape: Iterable[int | None], other_shape: Iterable[int | None]
) -> tuple[int | None, ...]:
    """Returns the shape with each axis free whose size differs in the other shape."""
    return tuple(size if size == other else None for size, other in zip(shape, other_shape))


def to_plain(value: Tree, dense: Callable[[Any], Any] | None = None) -> Tree:
    """Replaces the tensors in a tree with arrays, or with what `dense` makes of each.

    A ragged or sparse tensor is taken apart first, into a `tree.Ragged` or a `tree.Sparse`.
    """
    # SparseTensorValue is a named tuple, but stands for one tensor.
    if tree.children(value) is None or isinstance(value, tf.compat.v1.SparseTensorValue):
        return _leaf_to_plain(value, dense or to_array)
    return tree.map_children(lambda child: to_plain(child, dense), value)


def _leaf_to_plain(leaf: Any, convert: Callable[[Any], Any]) -> object:
    if isinstance(leaf, (tf.RaggedTensor, tf.compat.v1.ragged.RaggedTensorValue)):
        splits = [convert(row_splits) for row_splits in leaf.nested_row_splits]
        return tree.Ragged(convert(leaf.flat_values), splits)
    if isinstance(leaf, (tf.SparseTensor, tf.compat.v1.SparseTensorValue)):
        return tree.Sparse(convert(leaf.indices), convert(leaf.values), convert(leaf.dense_shape))
    if hasattr(leaf, "tocoo"):  # One of SciPy's sparse matrices.
        matrix = leaf.tocsr().sorted_indices().tocoo()
        indices = np.stack([matrix.row, matrix.col], axis=1).astype(np.int64)
        return tree.Sparse(indices, matrix.data, np.array(matrix.shape, np.int64))
    if isinstance(leaf, (tree.Ragged, tree.Sparse)) or leaf is None:
        return leaf
    return convert(leaf)


def converted(value: object) -> Any:
    """Makes a tensor of an object that only converts to one, such as a probability distribution.

    Any other value is returned as it is.
    """
    if hasattr(value, "__array__") or tree.is_constant(value) or isinstance(value, bytes):
        return value
    try:
        return tf.convert_to_tensor(value)
    except (TypeError, ValueError):
        # Leave the error to `to_array`, whose message is clearer.
        return value


def to_array(value: Any) -> np.ndarray:
    """Copies a value into a new array. Strings become an object array of `bytes`."""
    if backends.is_tensor(value):
        value = backends.to_array(value)
    array_like = value.numpy() if hasattr(value, "numpy") else value
    array = blame.call(np.array, array_like)
    if isinstance(value, tf.Tensor) and value.dtype == tf.string:
        array = np.array(value.numpy(), dtype=object)
    if array.dtype.kind in "OSUT":  # Objects, or any of NumPy's string dtypes.
        return _to_bytes_array(array)
    native_dtype = array.dtype.newbyteorder("=")
    return array.astype(native_dtype, copy=False)


def _to_bytes_array(array: np.ndarray) -> np.ndarray:
    strings = np.empty(array.size, dtype=object)
    for index, element in enumerate(array.flat):
        if isinstance(element, str):
            strings[index] = element.encode()
        elif isinstance(element, bytes):
            strings[index] = bytes(element)
        else:
            blame.raise_model_fault(
                TypeError(f"a {type(element).__name__} is no array, tensor or string")
            )
    return strings.reshape(array.shape)


def to_tensors(value: Tree, keep_arrays: bool = False) -> Tree:
    """Turns a plain tree into one of tensors. With `keep_arrays`, dense arrays are only copied."""

    def convert(leaf: object) -> object:
        if isinstance(leaf, tree.Ragged):
            values = tensor(leaf.values)
            return tf.RaggedTensor.from_nested_row_splits(values, leaf.splits, validate=False)
        if isinstance(leaf, tree.Sparse):
            return tf.SparseTensor(leaf.indices, tensor(leaf.values), leaf.shape)
        if keep_arrays and isinstance(leaf, np.ndarray):
            return np.array(leaf)
        return tensor(leaf)

    return tree.map_leaves(convert, value)


def tensor(array: object) -> Any:
    """Turns an array into a tensor. Any other value is returned as it is."""
    if isinstance(array, np.ndarray):
        # Copy the array, since TensorFlow may share memory with a file that is mapped read-only.
        return tf.convert_to_tensor(np.array(array), dtype_of(array))
    return array


def dtype_of(array: np.ndarray) -> tf.DType:
    return tf.string if array.dtype == object else tf.as_dtype(array.dtype)


def rows(leaf: Tree) -> int | None:
    """Returns the length of a plain leaf's first axis, or None for a constant or a scalar."""
    if isinstance(leaf, tree.Ragged):
        return len(leaf.splits[0]) - 1
    if isinstance(leaf, tree.Sparse):
        return int(leaf.shape[0])
    if tree.is_constant(leaf) or not leaf.ndim:
        return None
    return len(leaf)


def type_specs(signature: Tree) -> Tree:
    """Turns a tree of `Declared` into one of TensorFlow's own specs."""
    return tree.map_leaves(_leaf_to_type_spec, signature)


def _leaf_to_type_spec(leaf: Declared) -> object:
    if tree.is_constant(leaf):
        return leaf
    if leaf.ragged_rank:
        return tf.RaggedTensorSpec(leaf.shape, leaf.dtype, leaf.ragged_rank)
    if leaf.sparse:
        return tf.SparseTensorSpec(leaf.shape, leaf.dtype)
    return tf.TensorSpec(leaf.shape, leaf.dtype)
