"""Inputs like the user's own, changed in ways that reach other branches of a model."""

from __future__ import annotations

import functools
from typing import Any, Callable, Iterator

import numpy as np

from ...bundle import observation, tree
from ...bundle.observation import NamedCall
from . import batches, with_values

_MOST_VALUES_TO_DOUBLE = 2**18


def of(inputs: Any, signature: Any) -> Iterator[NamedCall]:
    """Those that differ from the inputs. The model may reject any. Those far out come last."""
    arrays = tree.flatten(inputs)[0]
    # Floats that are whole numbers may be ids or flags, so they change only if there are no others.
    any_continuous = any(map(batches.is_continuous, arrays))

    def floats(change: Callable[[np.ndarray], Any]) -> Callable[[np.ndarray], np.ndarray]:
        def changed(values: np.ndarray) -> np.ndarray:
            chosen = batches.is_continuous(values) if any_continuous else values.dtype.kind == "f"
            return np.asarray(change(values)).astype(values.dtype) if chosen else values

        return changed

    def with_each(change: Callable[[np.ndarray], np.ndarray]) -> Any:
        with np.errstate(over="ignore"):
            return tree.map_leaves(functools.partial(with_values, change=change), inputs)

    is_small = sum(array.size for array in arrays) <= _MOST_VALUES_TO_DOUBLE
    found = {
        observation.SIGNED: with_each(floats(_signed)),
        observation.PADDED: with_each(_padded),
        observation.UNKNOWN_WORDS: with_each(_unknown),
        observation.ONE_ROW: batches.resized(inputs, signature, 1, remix=False),
        observation.LONGER: _lengthened(inputs, signature, lambda size: size + 1),
        observation.TWICE_AS_LONG: _lengthened(
            inputs, signature, lambda size: size * (1 + is_small)
        ),
        observation.PIXELS: with_each(floats(_as_pixels)),
        observation.LARGE: with_each(floats(_large)),
    }
    for name, variant in found.items():
        if not all(map(_same, arrays, tree.flatten(variant)[0])):
            yield NamedCall(name, variant)


def _lengthened(inputs: Any, signature: Any, new_size: Callable[[int], int]) -> Any:
    """Repeats the values along each axis, but the first, that the signature leaves free."""
    leaves = []
    for (_, leaf), (_, spec) in zip(tree.leaves(inputs), tree.leaves(signature)):
        for axis in range(1, leaf.ndim if isinstance(leaf, np.ndarray) else 0):
            if spec.shape[axis] is None and leaf.size:
                leaf = leaf.take(np.arange(new_size(leaf.shape[axis])), axis, mode="wrap")
        leaves.append(leaf)
    return tree.with_leaves(inputs, leaves)


def _signed(values: np.ndarray) -> np.ndarray:
    flips = np.asarray(np.random.default_rng(1).random(values.shape) < 0.5)
    flips.reshape(-1)[:1] = True
    return np.where(flips, -values, values)


def _as_pixels(values: np.ndarray) -> np.ndarray:
    """For values from 0 to 1, as generated ones are: a model often gets them from 0 to 255."""
    is_unit = values.dtype.kind != "c" and ((values >= 0) & (values <= 1)).all()
    return values * observation.FAR_OUT[observation.PIXELS] if is_unit else values


def _large(values: np.ndarray) -> np.ndarray:
    return _signed(values) * observation.FAR_OUT[observation.LARGE]


def _padded(values: np.ndarray) -> np.ndarray:
    """Every second row ends in zeros, from the middle of its second axis."""
    if values.ndim < 2 or values.dtype == object:
        return values
    padded = np.array(values)
    padded[::2, values.shape[1] // 2 :] = 0
    return padded


def _unknown(values: np.ndarray) -> np.ndarray:
    if values.dtype != object:
        return values
    words = np.array(values).reshape(-1)
    words[::2] = b"Unheard-of, WORDS!"
    return words.reshape(values.shape)


def _same(one: np.ndarray, other: np.ndarray) -> bool:
    return one is other or bool(np.array_equal(one, other))
