"""How the description of a layer differs from that of its twin."""

from __future__ import annotations

import re
from typing import NamedTuple

from ..bundle.description import Layer, LayerCall, Sample, Value, Weight


class ChangedAttribute(NamedTuple):
    name: str
    saved: Value
    #: None if the twin has no such attribute that is plain data.
    loaded: Value | None


def in_attributes(layer: Layer, twin: Layer) -> list[ChangedAttribute]:
    changed = []
    for name, saved in layer.attributes.items():
        loaded = twin.attributes.get(name)
        if loaded is None:
            has_changed = layer.custom
        elif saved.digest is None:
            has_changed = False  # A baseline does not know what a private string was.
        else:
            has_changed = saved.digest != loaded.digest and not _only_brackets_differ(saved, loaded)
        if has_changed:
            changed.append(ChangedAttribute(name, saved, loaded))
    return changed


def in_weights(layer: Layer, twin: Layer) -> list[Weight]:
    """The layer's weights whose values none of the twin's has."""
    kept = {weight.digest for weight in twin.weights}
    return [weight for weight in layer.weights if weight.digest not in kept]


def in_outputs_only(before: LayerCall, now: LayerCall, of_two_models: bool = False) -> bool:
    """Whether the same inputs gave other outputs."""
    # Keras's versions differ in what else they pass to a call, such as masks.
    count = min(len(before.input), len(now.input)) if of_two_models else None
    has_same_inputs = are_close(before.input[:count], now.input[:count], in_any_dtype=True)
    return has_same_inputs and not are_close(before.output, now.output)


def are_close(ours: list[Sample], theirs: list[Sample], in_any_dtype: bool = False) -> bool:
    if len(ours) != len(theirs):
        return False
    for our, their in zip(ours, theirs):
        has_same_dtype = our.dtype == their.dtype
        if our.shape != their.shape or not (has_same_dtype or in_any_dtype):
            return False
        if is_further_off(our, their, share=2e-5 if has_same_dtype else 2e-2):
            return False
    return True


def is_further_off(ours: Sample, theirs: Sample, share: float) -> bool:
    """Whether any value differs by more than that share of our largest."""
    allowed = share * max(map(abs, ours.values))
    return any(abs(our - their) > allowed for our, their in zip(ours.values, theirs.values))


def _only_brackets_differ(saved: Value, loaded: Value) -> bool:
    """Whether a tuple has only become a list, which rarely changes what a layer does."""
    without = [re.sub(r"[()\[\], ]+", " ", value.text) for value in (saved, loaded)]
    return saved.text != loaded.text and without[0] == without[1]
