"""Two observations to a list of differences. Structure, dtype and shape come before values."""

from __future__ import annotations

import hashlib
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Callable, Iterable, Iterator

import numpy as np

from ..bundle import tree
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
    saved: Any, loaded: Any, tolerances: Tolerances, random: Iterable[str] = (), path: str = ""
) -> Iterator[Difference]:
    place, loaded = Place(Quantity.OUTPUT, path), _with_nones(saved, loaded)
    saved_items, loaded_items = tree.children(saved), tree.children(loaded)
    if _outline(saved) != _outline(loaded):
        yield OtherStructure(place, _outline(saved), _outline(loaded))
    elif saved_items is not None and loaded_items is not None:
        if isinstance(loaded, Mapping) and tree.is_named_tuple(saved):
            loaded_items = [(key, loaded[key]) for key, _ in saved_items]
        elif isinstance(saved, Mapping) and tree.is_named_tuple(loaded):
            loaded_items = [(key, getattr(loaded, key)) for key, _ in saved_items]
        for (key, one), (_, other) in zip(saved_items, loaded_items):
            yield from outputs(one, other, tolerances, random, tree.join(path, key))
    elif saved is not None:
        is_random = any(covers(name, path) for name in random)
        for component, one, other in _parts(saved, loaded, is_random):
            allowance = Allowance() if component else tolerances.of_output(path, one.dtype)
            within = replace(place, component=component)
            yield from arrays(within, one, other, None if is_random else allowance)


def sizes(outputs: Any) -> dict[str, float]:
    """By path, the scale of each floating-point output: the smallest, if it has several."""
    return {path: float(scales(one.ravel()).min()) for path, one in _floats(outputs).items()}


def gaps(saved: Any, loaded: Any) -> dict[str, float]:
    """By path, the largest distance between the finite values of two outputs that agree."""
    found, others = {}, _floats(loaded)
    for path, values in _floats(saved).items():
        if path in others and others[path].shape == values.shape:
            with np.errstate(all="ignore"):
                distances = np.abs(values - others[path])
            found[path] = float(distances[np.isfinite(distances)].max(initial=0.0))
    return found


def weights(
    saved: Mapping[str, Any],
    loaded: Mapping[str, Any],
    allowance: Allowance,
    quantity: Quantity = Quantity.WEIGHT,
) -> Iterator[Difference]:
    pairs = pair_weights(saved, loaded)
    for name, value in saved.items():
        if name in pairs:
            other = np.asarray(loaded[pairs[name]])
            yield from arrays(Place(quantity, name), np.asarray(value), other, allowance)
        else:
            yield MissingVariable(Place(quantity, name), len(saved), len(loaded))
    paired = set(pairs.values())
    surplus = [name for name in loaded if name not in paired]
    if surplus:
        yield SurplusVariables(Place(quantity), len(saved), len(loaded), surplus)


def pair_weights(
    saved: Mapping[str, Any], loaded: Mapping[str, Any], by_value: bool = True
) -> dict[str, str]:
    """Maps saved names to loaded ones. Loading can rename and reorder weights: then they are
    paired by equal values, else by their last name and shape, else by shape."""
    if saved.keys() == loaded.keys():
        return {name: name for name in saved}
    pairs: dict[str, str] = {}
    keys: list[Callable[[str, Any], Any]] = [
        lambda name, value: digest(value),
        lambda name, value: (name.rpartition("/")[2].partition(" ")[0], tuple(value.shape)),
        lambda name, value: tuple(value.shape),
    ]
    for key in keys if by_value else keys[1:]:
        paired = set(pairs.values())
        free = defaultdict(list)
        for name in reversed([name for name in loaded if name not in paired]):
            free[key(name, loaded[name])].append(name)
        for name in [name for name in saved if name not in pairs]:
            candidates = free[key(name, saved[name])]
            if candidates:
                pairs[name] = candidates.pop()
    return pairs


def digest(value: Any) -> str:
    array = np.asarray(value)
    hasher = hashlib.sha256(f"{array.dtype.name}{array.shape}".encode())
    if array.dtype == object:
        hasher.update(repr(array.tolist()).encode())
    else:
        hasher.update(np.ascontiguousarray(array).reshape(-1).view(np.uint8).data)
    return hasher.hexdigest()[:16]


def _floats(outputs: Any) -> dict[str, np.ndarray]:
    found = {}
    for path, leaf in tree.leaves(outputs):
        values = getattr(leaf, "values", leaf)
        if isinstance(values, np.ndarray) and is_float(values.dtype) and values.size:
            found[path] = widened(values)
    return found


def _with_nones(saved: Any, loaded: Any) -> Any:
    """Puts back the outputs that are None, which many formats leave out."""
    items = tree.children(saved) or []
    empty = [key for key, item in items if item is None]
    if not empty or _outline(saved) == _outline(loaded):
        return loaded
    if isinstance(saved, Mapping) and isinstance(loaded, Mapping):
        return {**dict.fromkeys(empty), **loaded}
    given = list(loaded) if isinstance(loaded, (list, tuple)) else [loaded]
    if isinstance(saved, Mapping) or len(given) + len(empty) != len(items):
        return loaded
    return tree.map_children(lambda item: None if item is None else given.pop(0), saved)


def _outline(value: Any) -> str:
    if isinstance(value, Mapping) or tree.is_named_tuple(value):
        return f"keys [{', '.join(sorted(repr(key) for key, _ in tree.children(value) or ()))}]"
    if isinstance(value, (list, tuple)):
        return f"a sequence of {len(value)}"
    if isinstance(value, tree.Ragged):
        return f"a ragged tensor of ragged rank {len(value.splits)}"
    if isinstance(value, tree.Sparse):
        return "a sparse tensor"
    return "None" if value is None else "a tensor"


def _parts(saved: Any, loaded: Any, is_random: bool) -> Iterator[tuple[str, Any, Any]]:
    if not isinstance(saved, (tree.Ragged, tree.Sparse)):
        yield "", np.asarray(saved), np.asarray(loaded)
        return
    if isinstance(saved, tree.Sparse):
        yield "shape", saved.shape, loaded.shape
        positions = [("indices", saved.indices, loaded.indices)]
    else:
        positions = [("row splits", *pair) for pair in zip(saved.splits, loaded.splits)]
    if is_random:
        # The number of values can be random too, so only a common length is compared.
        size = min(len(saved.values), len(loaded.values))
        yield "", saved.values[:size], loaded.values[:size]
    else:
        yield from positions
        yield "", saved.values, loaded.values
