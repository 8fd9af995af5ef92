"""Which layer on the other side stands for each of the original's."""

from __future__ import annotations

import math
from collections import Counter
from difflib import SequenceMatcher
from typing import Any, Iterator

from ...bundle.evidence import Layer


def of(saved: list[Any], loaded: list[Any]) -> Iterator[tuple[Any, Any]]:
    """For a model and its copy. It reads `key`, `name`, `class_name` and `bases` of each layer."""
    # A single layer comes back inside a model.
    are_models = ["Model" in one.bases for one in [*saved[:1], *loaded[:1]]]
    prefix = "/0" if are_models == [False, True] else ""
    by_key, by_name = {one.key: one for one in loaded}, {one.name: one for one in loaded}
    names = sorted(one.name for one in saved)
    same_names = len(by_name) == len(loaded) and sorted(by_name) == names
    counts = Counter(one.name for one in [*saved, *loaded])
    for layer in saved:
        # A name that the user chose holds even where the layers are nested otherwise.
        is_named = layer.key and _has_own_name(layer) and counts[layer.name] == 2
        by_place = by_key.get(prefix + layer.key)
        twin = by_name.get(layer.name, by_place) if same_names or is_named else by_place
        if twin and (twin.class_name == layer.class_name or not layer.key):
            yield layer, twin


def aligned(ours: list[Layer], theirs: list[Layer]) -> Iterator[tuple[Layer, Layer]]:
    """For two models: by the names that the user gave, else by class in the order of calls."""
    names = [Counter(one.name for one in side) for side in (ours, theirs)]
    named = {one.name: one for one in theirs if one.key and _has_own_name(one)}
    pairs = {
        one.key: (one, named[one.name])
        for one in ours
        if one.key and one.name in named and names[0][one.name] == names[1][one.name] == 1
    }
    taken = {twin.key for _, twin in pairs.values()}
    left, free = (
        sorted((one for one in side if one.key and one.key not in done), key=_turn)
        for side, done in ((ours, pairs), (theirs, taken))
    )
    classes = [[one.class_name for one in side] for side in (left, free)]
    matcher = SequenceMatcher(None, classes[0], classes[1], autojunk=False)
    for _, start, end, other, other_end in matcher.get_opcodes():
        # A layer that was replaced by one of another class still stands for it.
        if end - start == other_end - other:
            pairs.update((one.key, (one, twin)) for one, twin in zip(left[start:end], free[other:]))
    # A cell that only one Keras calls changes the order, and so can part the layers around it.
    taken = {twin.key for _, twin in pairs.values()}
    free = [one for one in free if one.key not in taken]
    for one in (one for one in left if one.key not in pairs):
        twin = next((twin for twin in free if twin.class_name == one.class_name), None)
        if twin:
            pairs[one.key] = one, twin
            free.remove(twin)
    if ours and theirs:
        pairs[""] = ours[0], theirs[0]
    return (pairs[one.key] for one in ours if one.key in pairs)


def _has_own_name(layer: Layer) -> bool:
    return not layer.name.replace("_", "").startswith((layer.class_name.lower(), "tf."))


def _turn(layer: Layer) -> float:
    return layer.call.order if layer.call else math.inf
