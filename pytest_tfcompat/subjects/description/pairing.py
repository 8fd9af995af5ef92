"""Which layer of another model stands for each of the original's. That layer is its "twin"."""

from __future__ import annotations

import math
from collections import Counter
from difflib import SequenceMatcher
from typing import Any, Mapping

from ...bundle.description import Layer
from . import walk


def pair_with_copy(saved: list[Layer], loaded: list[Layer]) -> list[tuple[Layer, Layer]]:
    """For a model and its loaded copy, in the order of `saved`.

    Where the two are nested otherwise, a layer's twin is a guess from its name or its position.
    """
    if not (saved and loaded):
        return []
    saved_by_key = {layer.key: layer for layer in saved}
    loaded_by_key = {layer.key: layer for layer in loaded}
    twins = _twins_by_name(saved, loaded)
    twins.setdefault("", _twin_of_root(saved[0], loaded_by_key, only_certain=False))

    pairs = []
    for layer in saved:
        twin = twins.get(layer.key)
        if twin is None:
            continue
        if twin.class_name == layer.class_name or not layer.key:
            pairs.append((layer, twin))
        sublayers, candidates = _sublayers(layer, saved_by_key), _sublayers(twin, loaded_by_key)
        for sublayer, candidate in zip(sublayers, _in_order_of(sublayers, candidates)):
            twins.setdefault(sublayer.key, candidate)
    return pairs


def certain_pairs(saved: list[Layer], loaded: list[Layer]) -> list[tuple[Layer, Layer]]:
    """For a comparison that can fail a model: only the layers that are nested alike on both sides.

    A shared layer that loads as several copies is paired with each. The roots' pair comes first.
    """
    if not (saved and loaded):
        return []
    saved_by_key = {layer.key: layer for layer in saved}
    loaded_by_key = {layer.key: layer for layer in loaded}
    pairs = []
    seen = set()
    pending = [(saved[0], _twin_of_root(saved[0], loaded_by_key, only_certain=True))]
    while pending:
        layer, twin = pending.pop()
        if (layer.key, twin.key) in seen:
            continue
        seen.add((layer.key, twin.key))
        if twin.class_name == layer.class_name or not layer.key:
            pairs.append((layer, twin))
        sublayers, candidates = _sublayers(layer, saved_by_key), _sublayers(twin, loaded_by_key)
        if len(sublayers) == len(candidates):
            pending += reversed(list(zip(sublayers, _in_order_of(sublayers, candidates))))
    return pairs


def live_twins(saved: list[Layer], parts: Mapping[str, object]) -> dict[str, Any]:
    """The `parts` of a loaded copy, by the keys of the original's layers that they stand for."""
    pairs = pair_with_copy(saved, walk.outline(parts))
    return {layer.key: parts[twin.key] for layer, twin in pairs}


def pair_with_other_model(ours: list[Layer], theirs: list[Layer]) -> list[tuple[Layer, Layer]]:
    """For two models: by the names that the user gave, else by class in the order of the calls."""
    if not (ours and theirs):
        return []
    twins = _twins_by_chosen_name(ours, theirs)
    twins[""] = theirs[0]

    unpaired, free = _left_over(ours, theirs, twins)
    our_classes = [layer.class_name for layer in unpaired]
    their_classes = [layer.class_name for layer in free]
    matcher = SequenceMatcher(None, our_classes, their_classes, autojunk=False)
    for _, start, end, their_start, their_end in matcher.get_opcodes():
        # A layer that was replaced by one of another class still stands for it.
        if end - start == their_end - their_start:
            for layer, twin in zip(unpaired[start:end], free[their_start:their_end]):
                twins[layer.key] = twin

    # A cell that only one Keras calls changes the order, and so can part the layers around it.
    unpaired, free = _left_over(ours, theirs, twins)
    for layer in unpaired:
        for index, twin in enumerate(free):
            if twin.class_name == layer.class_name:
                twins[layer.key] = free.pop(index)
                break
    return [(layer, twins[layer.key]) for layer in ours if layer.key in twins]


def _twin_of_root(root: Layer, loaded: Mapping[str, Layer], only_certain: bool) -> Layer:
    """A single layer comes back inside a model."""
    loaded_root = loaded[""]
    inside = _sublayers(loaded_root, loaded)
    is_wrapped = "Model" in loaded_root.bases and "Model" not in root.bases
    if is_wrapped and (len(inside) == 1 or (inside and not only_certain)):
        return inside[0]
    return loaded_root


def _sublayers(parent: Layer, by_key: Mapping[str, Layer]) -> list[Layer]:
    if parent.sublayers is not None:
        return [by_key[key] for key in parent.sublayers]
    # An early baseline lists no sublayers, but its keys tell.
    return [layer for key, layer in by_key.items() if key and key.rpartition("/")[0] == parent.key]


def _in_order_of(sublayers: list[Layer], candidates: list[Layer]) -> list[Layer]:
    """Loading can reorder a functional model's layers, and renames those that a layer creates."""
    by_name = {candidate.name: candidate for candidate in candidates}
    names = [sublayer.name for sublayer in sublayers]
    if len(by_name) == len(candidates) and sorted(by_name) == sorted(names):
        return [by_name[name] for name in names]
    return candidates


def _twins_by_name(saved: list[Layer], loaded: list[Layer]) -> dict[str, Layer]:
    """By key. Keras's own names count only if the two models have all the same ones."""
    by_name = {layer.name: layer for layer in loaded}
    if len(by_name) == len(loaded) and sorted(by_name) == sorted(layer.name for layer in saved):
        return {layer.key: by_name[layer.name] for layer in saved}
    return _twins_by_chosen_name(saved, loaded)


def _twins_by_chosen_name(ours: list[Layer], theirs: list[Layer]) -> dict[str, Layer]:
    """By key. A name that the user chose holds even where the layers are nested otherwise."""
    our_names = Counter(layer.name for layer in ours)
    their_names = Counter(layer.name for layer in theirs)
    by_name = {layer.name: layer for layer in theirs[1:]}
    twins = {}
    for layer in ours[1:]:
        is_unique = our_names[layer.name] == their_names[layer.name] == 1
        if is_unique and layer.name in by_name and _has_chosen_name(by_name[layer.name]):
            twins[layer.key] = by_name[layer.name]
    return twins


def _has_chosen_name(layer: Layer) -> bool:
    return not layer.name.replace("_", "").startswith((layer.class_name.lower(), "tf."))


def _left_over(
    ours: list[Layer], theirs: list[Layer], twins: Mapping[str, Layer]
) -> tuple[list[Layer], list[Layer]]:
    """The layers of each side that have no twin yet, in the order in which their calls ended."""
    taken = {twin.key for twin in twins.values()}
    unpaired = [layer for layer in ours if layer.key not in twins]
    free = [layer for layer in theirs if layer.key not in taken]
    return sorted(unpaired, key=_order_of_call), sorted(free, key=_order_of_call)


def _order_of_call(layer: Layer) -> float:
    return layer.call.order if layer.call else math.inf
