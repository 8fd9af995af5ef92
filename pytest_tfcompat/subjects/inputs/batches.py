"""More rows like the user's own, for calling with another batch size."""

from __future__ import annotations

from typing import Any

import numpy as np

from ...bundle import tree
from ...compare.tolerances import is_float
from .. import tensors


def batch_size(inputs: Any) -> int | None:
    sizes = (tensors.rows(leaf) for _, leaf in tree.leaves(inputs))
    return next((size for size in sizes if size), None)


def resized(inputs: Any, declared: Any, rows: int, remix: bool = True) -> Any:
    """The inputs with `rows` rows; None if no input has a batch axis that is free.

    New rows take each value from the same column of some given row, so that ids, flags and words
    stay valid. Without `remix` they are whole given rows, for models that need related columns.
    """
    size = batch_size(inputs)
    given = [leaf for _, leaf in tree.leaves(inputs)]
    specs = [spec for _, spec in tree.leaves(declared)]
    if declared is None or len(specs) != len(given):
        specs = [None] * len(given)
    fixed_rows = [(getattr(spec, "shape", None) or [None])[0] for spec in specs]
    grows = [tensors.rows(leaf) == size != fixed for leaf, fixed in zip(given, fixed_rows)]
    if size is None or not any(grows):
        return None
    rng = np.random.default_rng(rows)
    order = (np.arange(rows) + 1) % size
    new = (
        _rows_of(leaf, order, rng if remix else None) if grow else leaf
        for leaf, grow in zip(given, grows)
    )
    return tree.with_leaves(inputs, new)


def _rows_of(leaf: Any, order: np.ndarray, rng: Any) -> Any:
    if isinstance(leaf, tree.Ragged):
        splits = []
        for level in leaf.splits:
            spans = [np.arange(level[row], level[row + 1]) for row in order]
            splits.append(np.cumsum([0, *map(len, spans)]).astype(level.dtype))
            order = np.concatenate([np.empty(0, int), *spans])
        return tree.Ragged(_varied(leaf.values[order], rng), splits)
    if isinstance(leaf, tree.Sparse):
        by_row = np.argsort(leaf.indices[:, 0], kind="stable")
        starts = np.searchsorted(leaf.indices[by_row, 0], np.arange(leaf.shape[0] + 1))
        spans = [by_row[starts[row] : starts[row + 1]] for row in order]
        picked = np.concatenate(spans)
        indices = leaf.indices[picked]
        indices[:, 0] = np.repeat(np.arange(len(order)), list(map(len, spans)))
        shape = np.array([len(order), *leaf.shape[1:]], np.int64)
        return tree.Sparse(indices, _varied(leaf.values[picked], rng), shape)
    rows = leaf[order]
    if rng is not None and not is_continuous(leaf) and len(order) > len(leaf):
        sources = rng.integers(len(leaf), size=rows[len(leaf) :].shape)
        rows[len(leaf) :] = np.take_along_axis(leaf, sources, axis=0)
    return _varied(rows, rng)


def _varied(values: np.ndarray, rng: Any) -> np.ndarray:
    """Shrinks non-integer values a little, which keeps signs, zeros and upper bounds."""
    if rng is None or not is_continuous(values):
        return values
    by_row = rng.uniform(0.6, 1.0, (len(values),) + (1,) * (values.ndim - 1)).astype(np.float32)
    factors = by_row * (1 - 0.3 * rng.random(values.shape, dtype=np.float32))
    return np.where(_is_whole(values), values, (values * factors).astype(values.dtype))


def is_continuous(values: np.ndarray) -> bool:
    return is_float(values.dtype) and not _is_whole(values).all()


def _is_whole(values: np.ndarray) -> np.ndarray:
    real = values.real.astype(np.float64) if values.dtype.kind != "f" else values
    return np.asarray(real == np.round(real))
