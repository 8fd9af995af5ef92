"""A failed outcome and the evidence from both sides, as the rules ask about them."""

from __future__ import annotations

import math
import re
from collections import Counter
from difflib import SequenceMatcher
from typing import Any, Iterator

from ..bundle.evidence import Evidence, Layer, LayerCall, Sample, Value, Weight
from ..bundle.manifest import Artifact, Manifest
from ..bundle.outcome import Outcome
from ..versions import Runtime

#: How each Keras says that a file's weights have other shapes than the model's.
WEIGHTS_DO_NOT_FIT = (
    r"[Ss]hape mismatch|are incompatible|incompatible tensor with shape|axes don't match"
    r"|shape of the target variable|does not match.*shape"
)


class Failure:
    def __init__(
        self,
        outcome: Outcome,
        artifact: Artifact | None,
        manifest: Manifest,
        original: Evidence,
        of_two_models: bool = False,
    ) -> None:
        #: Whether the sides are different models. One that did not even load is a file's failure.
        self.of_two_models = of_two_models and not (artifact and outcome.stage == "load")
        #: Whether Python could use the file, and a server's session could not.
        self.served = bool(outcome.served)
        #: See `Outcome` for these five.
        self.stage, self.call, self.error = outcome.stage, outcome.call, outcome.error
        self.raised_in, self.differences = outcome.raised_in, outcome.differences
        self.kinds = {kind for kind, _ in outcome.differences}
        #: See `Artifact` for these. `options` are the attributes of the `Format` object.
        self.format = artifact and (artifact.format.built_in or artifact.name)
        self.options = dict(artifact.format.options.get("dict", ())) if artifact else {}
        self.builder = artifact and artifact.builder
        self._rebuilds = artifact and artifact.rebuilds
        self.uses = (artifact.uses or []) if artifact else []
        self.custom_objects = list(artifact.custom_objects) if artifact else []
        self.saved_with = manifest.saved_with or Runtime()
        self.loaded_with = outcome.loaded_with or Runtime()
        self.same_keras = self.saved_with.keras == self.loaded_with.keras
        self.saved_by_keras_3 = self.saved_with.keras_major == 3
        #: Whether some outputs are random, so that no layer can be blamed for its outputs alone.
        self.random = bool(manifest.random)
        self.original, self.loaded = original, outcome.evidence or Evidence()
        self.layers = original.layers

    @property
    def rebuilt_from_config(self) -> bool:
        has_config = self._rebuilds or self.format in ("keras", "h5", "weights", "checkpoint")
        return bool(has_config and not self.builder)

    def at(self, stage: str | None, *formats: str) -> bool:
        """Whether it failed at that stage, in one of those formats. None, or no format, is any."""
        return stage in (None, self.stage) and (not formats or self.format in formats)

    def says(self, pattern: str, stage: str | None = None, *formats: str) -> Any:
        """The pattern's match in the error, if the failure is `at` that stage and format."""
        return re.search(pattern, self.error, re.DOTALL) if self.at(stage, *formats) else None

    def raised_by(self, layer: Layer) -> bool:
        return any(layer.class_name == owner for owner, _ in self.raised_in)

    def layers_of(self, keras_class: str) -> list[Layer]:
        return [one for one in self.layers if keras_class in one.bases]

    def pairs(self) -> Iterator[tuple[Layer, Layer]]:
        """Each layer of the original with its twin: the loaded layer that stands for it."""
        loaded = self.loaded.layers
        if self.of_two_models:
            yield from _aligned(self.layers, loaded)
            return
        # A single layer comes back inside a model.
        are_models = ["Model" in one.bases for one in [*self.layers[:1], *loaded[:1]]]
        prefix = "/0" if are_models == [False, True] else ""
        by_key, by_name = {one.key: one for one in loaded}, {one.name: one for one in loaded}
        names = sorted(one.name for one in self.layers)
        same_names = len(by_name) == len(loaded) and sorted(by_name) == names
        for layer in self.layers:
            twin = by_name[layer.name] if same_names else by_key.get(prefix + layer.key)
            if twin and (twin.class_name == layer.class_name or not layer.key):
                yield layer, twin

    def parents(self, layer: Layer) -> list[Layer]:
        """Innermost first."""
        return [one for one in reversed(self.layers) if layer.key.startswith(f"{one.key}/")]

    def holders(self, layer: Layer) -> Iterator[tuple[Layer, Layer, list[str]]]:
        """From the layer outwards: each parent, its child, and the attributes that hold it."""
        chain = [layer, *self.parents(layer)]
        for child, parent in zip(chain, chain[1:]):
            yield parent, child, [path for path, name in parent.held.items() if name == child.name]

    def children(self, layer: Layer) -> list[Layer]:
        return [one for one in self.layers if one.key and one.key.rpartition("/")[0] == layer.key]

    def culprit(self) -> tuple[Layer, Layer] | None:
        """The first layer to finish that was given the same inputs and gave other outputs."""
        # An old baseline has samples of the first call only.
        later = self.call if any(self.call in one.later_calls for one in self.layers) else None
        parting = {}
        for pair in self.pairs():
            one, other = (side.later_calls.get(later) if later else side.call for side in pair)
            if one and other and parts_ways(one, other, self.of_two_models):
                parting[one.order] = pair
        return parting[min(parting)] if parting else None

    def suspects(self) -> list[tuple[Layer, Layer]]:
        """The culprit if there is one; else the layers that raised; else all layers."""
        culprit = self.culprit() if self.call and self.stage == "compare" else None
        if culprit and not self.random:
            return [culprit]
        return [pair for pair in self.pairs() if not self.error or self.raised_by(pair[0])]

    def clue(self) -> Iterator[str]:
        for layer in self.layers if self.stage == "load" and self.rebuilt_from_config else ():
            # A parent of the project's may make the layer itself, and never use that config.
            if layer.dropped and not any(parent.custom for parent in self.parents(layer)):
                yield f"the config of {layer} leaves out {', '.join(map(repr, layer.dropped))}"
        culprit = self.culprit() if self.stage == "compare" and not self.random else None
        if culprit is None:
            return
        changes, (layer, twin) = [], culprit
        for name, one, other in changed_attributes(layer, twin):
            # Two Keras versions keep different attributes, so only the arguments count.
            if self.of_two_models and not (other and (layer.custom or name in layer.arguments)):
                continue
            now = other.text if other else "gone"
            how = "has other values" if now == one.text else f"was {one.text} and is {now}"
            changes.append(f"its attribute {name!r} {how}")
        given = [(side.call and side.call.options) or {} for side in culprit]
        if self.of_two_models and given[0] != given[1]:
            changes.append(f"its call had the options {given[0]} and has {given[1]}")
        for weight in changed_weights(*culprit):
            changes.append(f"its weight {weight.name!r} has other values")
        is_other = self.of_two_models and str(twin) != str(layer)
        title = f"{twin}, in the reference {layer}" if is_other else layer
        yield "; ".join([f"first layer that differs: {title}", *changes[:3]])


def parts_ways(one: LayerCall, other: LayerCall, of_two_models: bool = False) -> bool:
    """Whether the same inputs gave other outputs."""
    # Keras's versions differ in what else they pass to a call, such as masks.
    count = min(len(one.input), len(other.input)) if of_two_models else None
    same_inputs = _close(one.input[:count], other.input[:count], dtypes=False)
    return same_inputs and not _close(one.output, other.output)


def _aligned(ours: list[Layer], theirs: list[Layer]) -> Iterator[tuple[Layer, Layer]]:
    """By the names that the user gave, and else by the classes in the order of their calls."""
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


def changed_attributes(layer: Layer, twin: Layer) -> Iterator[tuple[str, Value, Value | None]]:
    for name, one in layer.attributes.items():
        other = twin.attributes.get(name)
        if other is None and not layer.custom:
            continue
        if other is None or (one.digest != other.digest and not _same_but_for_brackets(one, other)):
            yield name, one, other


def changed_weights(layer: Layer, twin: Layer) -> list[Weight]:
    kept = {weight.digest for weight in twin.weights}
    return [weight for weight in layer.weights if weight.digest not in kept]


def _same_but_for_brackets(one: Value, other: Value) -> bool:
    """Whether a tuple has only become a list, which rarely changes what a layer does."""
    plain = [re.sub(r"[()\[\], ]+", " ", side.text) for side in (one, other)]
    return one.text != other.text and plain[0] == plain[1]


def _close(ones: list[Sample], others: list[Sample], dtypes: bool = True) -> bool:
    if len(ones) != len(others):
        return False
    for one, other in zip(ones, others):
        if one.shape != other.shape or (dtypes and one.dtype != other.dtype):
            return False
        allowed = (2e-5 if one.dtype == other.dtype else 2e-2) * max(map(abs, one.values))
        if any(abs(a - b) > allowed for a, b in zip(one.values, other.values)):
            return False
    return True
