"""Makes inputs like the user's own, changed in ways that reach other branches of a model."""

from __future__ import annotations

from typing import Callable, Iterator

import numpy as np

from ...bundle import observation, tree
from ...bundle.observation import NamedCall
from ...bundle.tree import Tree
from . import batches, with_values

#: Inputs with more values than this get no variant that is twice as long.
_MOST_VALUES_TO_DOUBLE = 2**18

_Change = Callable[[np.ndarray], np.ndarray]


def make_variants(inputs: Tree, signature: Tree) -> Iterator[NamedCall]:
    """Yields each variant that differs from the inputs. The model may reject any of them.

    The variants whose values lie far outside the given ones come last.
    """
    arrays, _ = tree.flatten(inputs)
    any_continuous = any(batches.is_continuous(array) for array in arrays)
    is_small = sum(array.size for array in arrays) <= _MOST_VALUES_TO_DOUBLE
    length_factor = 2 if is_small else 1
    variants = {
        observation.SIGNED: _change_floats(inputs, _signed, any_continuous),
        observation.PADDED: _change_arrays(inputs, _padded),
        observation.UNKNOWN_WORDS: _change_arrays(inputs, _with_unknown_words),
        observation.ONE_ROW: batches.resized(inputs, signature, 1, remix=False),
        observation.LONGER: _lengthened(inputs, signature, lambda size: size + 1),
        observation.TWICE_AS_LONG: _lengthened(
            inputs, signature, lambda size: size * length_factor
        ),
        observation.PIXELS: _change_floats(inputs, _as_pixels, any_continuous),
        observation.LARGE: _change_floats(inputs, _large, any_continuous),
    }
    for name, variant in variants.items():
        if variant is not None and _differs(variant, arrays):
            yield NamedCall(name, variant)


def _differs(variant: Tree, given_arrays: list[np.ndarray]) -> bool:
    variant_arrays, _ = tree.flatten(variant)
    for given, changed in zip(given_arrays, variant_arrays):
        if given is not changed and not np.array_equal(given, changed):
            return True
    return False


def _change_arrays(inputs: Tree, change: _Change) -> Tree:
    with np.errstate(over="ignore"):
        return tree.map_leaves(lambda leaf: with_values(leaf, change), inputs)


def _change_floats(inputs: Tree, change: _Change, any_continuous: bool) -> Tree:
    """Applies `change` to the float inputs, and keeps their dtypes.

    Floats that are whole numbers may be ids or flags, so they change only if there are no others.
    """

    def change_if_float(values: np.ndarray) -> np.ndarray:
        is_chosen = batches.is_continuous(values) if any_continuous else values.dtype.kind == "f"
        if not is_chosen:
            return values
        return np.asarray(change(values)).astype(values.dtype)

    return _change_arrays(inputs, change_if_float)


def _lengthened(inputs: Tree, signature: Tree, new_size: Callable[[int], int]) -> Tree:
    """Repeats the values along each axis, but the first, that the signature leaves free."""
    leaves = []
    for (_, leaf), (_, spec) in zip(tree.leaves(inputs), tree.leaves(signature)):
        if isinstance(leaf, np.ndarray):
            for axis in range(1, leaf.ndim):
                if spec.shape[axis] is None and leaf.size:
                    indices = np.arange(new_size(leaf.shape[axis]))
                    leaf = leaf.take(indices, axis, mode="wrap")
        leaves.append(leaf)
    return tree.with_leaves(inputs, leaves)


def _signed(values: np.ndarray) -> np.ndarray:
    """Flips the sign of about half of the values, and always that of the first."""
    flips = np.asarray(np.random.default_rng(1).random(values.shape) < 0.5)
    flips.reshape(-1)[:1] = True
    return np.where(flips, -values, values)


def _as_pixels(values: np.ndarray) -> np.ndarray:
    """Scales values from 0 to 1, as generated ones are, to the 0 to 255 that models often get."""
    is_complex = values.dtype.kind == "c"
    if is_complex or not ((values >= 0) & (values <= 1)).all():
        return values
    return values * observation.FAR_OUT[observation.PIXELS]


def _large(values: np.ndarray) -> np.ndarray:
    return _signed(values) * observation.FAR_OUT[observation.LARGE]


def _padded(values: np.ndarray) -> np.ndarray:
    """Ends every second row in zeros, from the middle of its second axis."""
    if values.ndim < 2 or values.dtype == object:
        return values
    padded = np.array(values)
    padded[::2, values.shape[1] // 2 :] = 0
    return padded


def _with_unknown_words(values: np.ndarray) -> np.ndarray:
    """Replaces every second string with one that no vocabulary holds."""
    if values.dtype != object:
        return values
    words = np.array(values).reshape(-1)
    words[::2] = b"Unheard-of, WORDS!"
    return words.reshape(values.shape)
