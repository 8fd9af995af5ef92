"""Makes more rows like the user's own, to call a model with another batch size."""

from __future__ import annotations

import numpy as np

from ...bundle import tree
from ...bundle.tree import Tree
from ...compare.tolerances import is_float
from .. import tensors
from ..tensors import PlainLeaf


def batch_size(inputs: Tree) -> int | None:
    """Returns the number of rows of the first input that has any."""
    for _, leaf in tree.leaves(inputs):
        rows = tensors.rows(leaf)
        if rows:
            return rows
    return None


def resized(inputs: Tree, declared: Tree, rows: int, remix: bool = True) -> Tree:
    """Returns the inputs with `rows` rows, or None if no input has a batch axis that is free.

    New rows take each value from the same column of some given row, so that ids, flags and words
    stay valid. Without `remix` they are whole given rows, for models that need related columns.
    """
    size = batch_size(inputs)
    if size is None:
        return None
    given = [leaf for _, leaf in tree.leaves(inputs)]
    specs = [spec for _, spec in tree.leaves(declared)]
    if declared is None or len(specs) != len(given):
        specs = [None] * len(given)
    resizable = [_has_free_batch_axis(leaf, spec, size) for leaf, spec in zip(given, specs)]
    if not any(resizable):
        return None

    rng = np.random.default_rng(rows) if remix else None
    source_rows = (np.arange(rows) + 1) % size
    leaves = []
    for leaf, is_resizable in zip(given, resizable):
        if is_resizable:
            leaves.append(_take_rows(leaf, source_rows, rng))
        else:
            leaves.append(leaf)
    return tree.with_leaves(inputs, leaves)


def _has_free_batch_axis(leaf: Tree, spec: object, size: int) -> bool:
    """Whether a leaf has the batch's `size` rows, and its spec does not fix that number."""
    declared_shape = getattr(spec, "shape", None)
    declared_rows = declared_shape[0] if declared_shape else None
    return tensors.rows(leaf) == size and declared_rows != size


def _take_rows(
    leaf: PlainLeaf, source_rows: np.ndarray, rng: np.random.Generator | None
) -> PlainLeaf:
    """Builds a leaf from its rows at these indices. With `rng`, their values are also varied."""
    if isinstance(leaf, tree.Ragged):
        return _take_ragged_rows(leaf, source_rows, rng)
    if isinstance(leaf, tree.Sparse):
        return _take_sparse_rows(leaf, source_rows, rng)
    taken = leaf[source_rows]
    given_rows = len(leaf)
    if rng is not None and not is_continuous(leaf) and len(source_rows) > given_rows:
        # Each value of an added row comes from the same position in a random given row.
        sources = rng.integers(given_rows, size=taken[given_rows:].shape)
        taken[given_rows:] = np.take_along_axis(leaf, sources, axis=0)
    return _varied(taken, rng)


def _take_ragged_rows(
    leaf: tree.Ragged, source_rows: np.ndarray, rng: np.random.Generator | None
) -> tree.Ragged:
    new_splits = []
    # At each level, the chosen rows give the indices to take from the level below.
    indices = source_rows
    for splits in leaf.splits:
        spans = [np.arange(splits[row], splits[row + 1]) for row in indices]
        lengths = [len(span) for span in spans]
        new_splits.append(np.cumsum([0, *lengths]).astype(splits.dtype))
        indices = np.concatenate([np.empty(0, int), *spans])
    return tree.Ragged(_varied(leaf.values[indices], rng), new_splits)


def _take_sparse_rows(
    leaf: tree.Sparse, source_rows: np.ndarray, rng: np.random.Generator | None
) -> tree.Sparse:
    entries_by_row = np.argsort(leaf.indices[:, 0], kind="stable")
    row_starts = np.searchsorted(leaf.indices[entries_by_row, 0], np.arange(leaf.shape[0] + 1))
    spans = [entries_by_row[row_starts[row] : row_starts[row + 1]] for row in source_rows]
    entries = np.concatenate(spans)
    indices = leaf.indices[entries]
    indices[:, 0] = np.repeat(np.arange(len(source_rows)), [len(span) for span in spans])
    shape = np.array([len(source_rows), *leaf.shape[1:]], np.int64)
    return tree.Sparse(indices, _varied(leaf.values[entries], rng), shape)


def _varied(values: np.ndarray, rng: np.random.Generator | None) -> np.ndarray:
    """Shrinks non-integer values a little, which keeps signs, zeros and upper bounds."""
    if rng is None or not is_continuous(values):
        return values
    one_per_row = (len(values),) + (1,) * (values.ndim - 1)
    row_factors = rng.uniform(0.6, 1.0, one_per_row).astype(np.float32)
    factors = row_factors * (1 - 0.3 * rng.random(values.shape, dtype=np.float32))
    return np.where(_is_whole(values), values, (values * factors).astype(values.dtype))


def is_continuous(values: np.ndarray) -> bool:
    """Whether the values are floats, and not all of them whole numbers."""
    return is_float(values.dtype) and not _is_whole(values).all()


def _is_whole(values: np.ndarray) -> np.ndarray:
    if values.dtype.kind != "f":
        values = values.real.astype(np.float64)
    return np.asarray(values == np.round(values))
