"""Compares what two models gave, and yields their differences as records.

Everything here works on NumPy arrays, without TensorFlow. Structure, dtype and shape are compared
before values. The side called `saved` is the original or the reference, and the side called
`loaded` is the model under test.

- This file walks trees of outputs and sets of weights, and `values` compares each pair of arrays.
- `tolerances` says how far a value may be off. `ties` and `randomness` find the values that may
  differ by more. `top_class` counts the classes that a classifier keeps, and `accuracy` the
  labels that it gets right.
- `pairing` decides which tensors to compare where two models name or nest them differently, and
  `interface` compares the signatures of two files.

To notice a new kind of difference, add its class to `findings/differences.py`, and yield it here.
"""

from __future__ import annotations

import hashlib
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Callable, Hashable, Iterable, Iterator

import numpy as np

from ..bundle import tree
from ..bundle.tree import Tree
from ..findings.differences import (
    Difference,
    MissingVariable,
    OtherStructure,
    Place,
    Quantity,
    SurplusVariables,
)
from .tolerances import Allowance, Tolerances, covers, is_float, scales, widened
from .values import arrays


def outputs(
    saved: Tree, loaded: Tree, tolerances: Tolerances, random: Iterable[str] = (), path: str = ""
) -> Iterator[Difference]:
    """Yields the differences between two trees of outputs.

    `random` names the outputs whose values differ by design. `path` is the place of the two trees
    within the whole output.
    """
    loaded = _with_nones_restored(saved, loaded)
    if _outline(saved) != _outline(loaded):
        yield OtherStructure(Place(Quantity.OUTPUT, path), _outline(saved), _outline(loaded))
    elif tree.children(saved) is not None:
        for key, saved_child, loaded_child in _paired_children(saved, loaded):
            yield from outputs(saved_child, loaded_child, tolerances, random, tree.join(path, key))
    elif saved is not None:
        is_random = any(covers(name, path) for name in random)
        yield from _compare_leaves(saved, loaded, tolerances, is_random, path)


def _with_nones_restored(saved: Tree, loaded: Tree) -> Tree:
    """Gives `loaded` the outputs that are None in `saved`, since many formats leave those out."""
    saved_children = tree.children(saved) or []
    none_keys = [key for key, child in saved_children if child is None]
    if not none_keys or _outline(saved) == _outline(loaded):
        return loaded
    if isinstance(saved, Mapping):
        if isinstance(loaded, Mapping):
            return {**dict.fromkeys(none_keys), **loaded}
        return loaded
    remaining = list(loaded) if isinstance(loaded, (list, tuple)) else [loaded]
    if len(remaining) + len(none_keys) != len(saved_children):
        return loaded
    return tree.map_children(lambda child: None if child is None else remaining.pop(0), saved)


def _outline(value: Tree) -> str:
    """Describes the top level of a tree. Two trees can be compared if their outlines are equal."""
    if isinstance(value, Mapping) or tree.is_named_tuple(value):
        keys = sorted(repr(key) for key, _ in tree.children(value) or ())
        return f"keys [{', '.join(keys)}]"
    if isinstance(value, (list, tuple)):
        return f"a sequence of {len(value)}"
    if isinstance(value, tree.Ragged):
        return f"a ragged tensor of ragged rank {len(value.splits)}"
    if isinstance(value, tree.Sparse):
        return "a sparse tensor"
    if value is None:
        return "None"
    return "a tensor"


def _paired_children(saved: Tree, loaded: Tree) -> Iterator[tuple[object, Tree, Tree]]:
    """Yields each key of two containers that have the same outline, with the child of each."""
    saved_children = tree.children(saved) or []
    loaded_children = tree.children(loaded) or []
    # A dict and a named tuple list the same keys in different orders.
    if tree.is_named_tuple(saved) and isinstance(loaded, Mapping):
        loaded_children = [(key, loaded[key]) for key, _ in saved_children]
    elif isinstance(saved, Mapping) and tree.is_named_tuple(loaded):
        loaded_children = [(key, getattr(loaded, key)) for key, _ in saved_children]
    for (key, saved_child), (_, loaded_child) in zip(saved_children, loaded_children):
        yield key, saved_child, loaded_child


def _compare_leaves(
    saved: Tree, loaded: Tree, tolerances: Tolerances, is_random: bool, path: str
) -> Iterator[Difference]:
    """Compares two dense, ragged or sparse tensors."""
    place = Place(Quantity.OUTPUT, path)
    for component, saved_array, loaded_array in _components(saved, loaded, is_random):
        allowance: Allowance | None
        if is_random:
            allowance = None
        elif component:  # Row splits, indices and shapes must be equal.
            allowance = Allowance()
        else:
            allowance = tolerances.for_output(path, saved_array.dtype)
        yield from arrays(replace(place, component=component), saved_array, loaded_array, allowance)


def _components(
    saved: Tree, loaded: Tree, is_random: bool
) -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
    """Yields the pairs of arrays to compare, each after its name. The values have no name."""
    if not isinstance(saved, (tree.Ragged, tree.Sparse)):
        yield "", np.asarray(saved), np.asarray(loaded)
        return
    if isinstance(saved, tree.Sparse):
        yield "shape", saved.shape, loaded.shape
    if is_random:
        # The number of values can be random too, so only a common length is compared.
        size = min(len(saved.values), len(loaded.values))
        yield "", saved.values[:size], loaded.values[:size]
        return
    if isinstance(saved, tree.Sparse):
        yield "indices", saved.indices, loaded.indices
    else:
        for saved_splits, loaded_splits in zip(saved.splits, loaded.splits):
            yield "row splits", saved_splits, loaded_splits
    yield "", saved.values, loaded.values


def sizes(outputs: Tree) -> dict[str, float]:
    """The scale of each floating-point output, by path. Of several scales, it is the smallest."""
    smallest_scales = {}
    for path, values in _float_outputs(outputs).items():
        smallest_scales[path] = float(scales(values.ravel()).min())
    return smallest_scales


def magnitude(*of_arrays: np.ndarray) -> float:
    """The largest finite absolute value, or 0. An infinite one would make any tolerance endless."""
    largest = 0.0
    for array in of_arrays:
        absolute = np.abs(widened(np.asarray(array)))
        largest = max(largest, float(absolute[np.isfinite(absolute)].max(initial=0.0)))
    return largest


def largest_move(before: Mapping[str, np.ndarray], after: Mapping[str, np.ndarray]) -> float:
    """How far any value has moved, among the float weights that both sides have."""
    names = [name for name in before if name in after and is_float(before[name].dtype)]
    with np.errstate(invalid="ignore"):
        moves = (magnitude(widened(after[name]) - widened(before[name])) for name in names)
        return max(moves, default=0.0)


def gaps(saved: Tree, loaded: Tree) -> dict[str, float]:
    """The largest distance between the finite values of each floating-point output, by path.

    An output is left out unless both sides have it, in the same shape.
    """
    largest_gaps = {}
    loaded_outputs = _float_outputs(loaded)
    for path, saved_values in _float_outputs(saved).items():
        loaded_values = loaded_outputs.get(path)
        if loaded_values is None or loaded_values.shape != saved_values.shape:
            continue
        with np.errstate(all="ignore"):
            distances = np.abs(saved_values - loaded_values)
        largest_gaps[path] = float(distances[np.isfinite(distances)].max(initial=0.0))
    return largest_gaps


def _float_outputs(outputs: Tree) -> dict[str, np.ndarray]:
    """The values of each floating-point output that is not empty, in double precision, by path."""
    by_path = {}
    for path, leaf in tree.leaves(outputs):
        values = getattr(leaf, "values", leaf)
        if isinstance(values, np.ndarray) and is_float(values.dtype) and values.size:
            by_path[path] = widened(values)
    return by_path


def weights(
    saved: Mapping[str, object],
    loaded: Mapping[str, object],
    allowance: Allowance,
    quantity: Quantity = Quantity.WEIGHT,
) -> Iterator[Difference]:
    """Yields the differences between two sets of named arrays or variables."""
    pairs = pair_weights(saved, loaded)
    for name, saved_value in saved.items():
        place = Place(quantity, name)
        if name in pairs:
            loaded_array = np.asarray(loaded[pairs[name]])
            yield from arrays(place, np.asarray(saved_value), loaded_array, allowance)
        else:
            yield MissingVariable(place, len(saved), len(loaded))
    paired = set(pairs.values())
    surplus = [name for name in loaded if name not in paired]
    if surplus:
        yield SurplusVariables(Place(quantity), len(saved), len(loaded), surplus)


def pair_weights(
    saved: Mapping[str, object], loaded: Mapping[str, object], by_value: bool = True
) -> dict[str, str]:
    """Maps the name of each saved weight to that of its loaded counterpart, if it has one.

    Loading can rename and reorder weights. Unless both sides have the same names, they are paired
    in rounds: by equal values (only with `by_value`), then by the last part of their names together
    with their shapes, and then by shape alone.
    """
    if saved.keys() == loaded.keys():
        return {name: name for name in saved}
    pairs: dict[str, str] = {}
    if by_value:
        _pair_by(lambda name, value: digest(value), saved, loaded, pairs)
    _pair_by(lambda name, value: (_short_name(name), tuple(value.shape)), saved, loaded, pairs)
    _pair_by(lambda name, value: tuple(value.shape), saved, loaded, pairs)
    return pairs


def _pair_by(
    key: Callable[[str, Any], Hashable],
    saved: Mapping[str, object],
    loaded: Mapping[str, object],
    pairs: dict[str, str],
) -> None:
    """Adds to `pairs` the unpaired weights for which `key(name, value)` is equal, in order."""
    taken = set(pairs.values())
    free_by_key = defaultdict(list)
    for name in reversed(list(loaded)):  # Reversed, so that `pop` gives the first.
        if name not in taken:
            free_by_key[key(name, loaded[name])].append(name)
    for name in saved:
        if name in pairs:
            continue
        candidates = free_by_key[key(name, saved[name])]
        if candidates:
            pairs[name] = candidates.pop()


def _short_name(name: str) -> str:
    """Turns `dense/kernel` into `kernel`, and so too `dense/kernel (2)`, a repeated name."""
    return name.rpartition("/")[2].partition(" ")[0]


def digest(value: object) -> str:
    """A short hash of the dtype, shape and values of an array or a variable."""
    array = np.asarray(value)
    hasher = hashlib.sha256(f"{array.dtype.name}{array.shape}".encode())
    if array.dtype == object:
        hasher.update(repr(array.tolist()).encode())
    else:
        hasher.update(np.ascontiguousarray(array).reshape(-1).view(np.uint8).data)
    return hasher.hexdigest()[:16]
