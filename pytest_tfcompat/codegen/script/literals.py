"""Plain values and arrays as Python source. Whatever text they hold stays inside quotes."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from ...bundle import tree

#: Beyond this many values, an array is shorter as seeded noise.
MOST_LISTED = 64


def of(value: Any, as_noise: bool = False) -> str:
    """`as_noise` replaces each long array of numbers by random ones in its range."""

    def each(items: Any) -> str:
        return ", ".join(of(one, as_noise) for one in items)

    if isinstance(value, tree.Ragged):
        return f"tf.RaggedTensor.from_nested_row_splits({each([value.values, value.splits])})"
    if isinstance(value, tree.Sparse):
        return f"tf.SparseTensor({each([value.indices, value.values, value.shape])})"
    if isinstance(value, Mapping):
        return f"{{{', '.join(f'{of(key)}: {of(one, as_noise)}' for key, one in value.items())}}}"
    if isinstance(value, tuple):
        return f"({each(value)},)" if len(value) == 1 else f"({each(value)})"
    if isinstance(value, list):
        return f"[{each(value)}]"
    if isinstance(value, np.ndarray):
        return _array(value, as_noise)
    if isinstance(value, float) and not math.isfinite(value):
        return f'float("{value}")'
    return "..." if value is ... else repr(value)


def tensors(value: Any, as_noise: bool = False) -> str:
    """As `of`, with a tensor for each array."""

    class Made(str):
        def __repr__(self) -> str:
            return str(self)

    def leaf(one: Any) -> Any:
        return Made(f"tf.constant({of(one, as_noise)})") if isinstance(one, np.ndarray) else one

    return of(tree.map_leaves(leaf, value), as_noise)


def _array(array: np.ndarray, as_noise: bool) -> str:
    dtype = "object" if array.dtype == object else repr(array.dtype.name)
    if as_noise and array.size > MOST_LISTED and array.dtype.kind in "fiu":
        high = float(array.max()) + (array.dtype.kind != "f")
        noise = f"uniform({of(float(array.min()))}, {of(high)}, {array.shape})"
        return f"np.random.RandomState(0).{noise}.astype({dtype})"
    # NumPy prints the fewest digits that give the same number in the array's own precision.
    values = array.astype(str).astype(float) if array.dtype.kind == "f" else array
    reshaped = f".reshape({array.shape})" if not array.size else ""
    return f"np.array({of(values.tolist())}, {dtype}){reshaped}"
