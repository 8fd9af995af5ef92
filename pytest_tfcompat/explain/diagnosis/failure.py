"""A failed outcome and the evidence from both sides, as the rules ask about them."""

from __future__ import annotations

import re
from typing import Any, Iterator, NamedTuple, Tuple

from ...bundle import references
from ...bundle.evidence import Evidence, Layer, LayerCall, Sample, Value, Weight
from ...bundle.manifest import Artifact, Manifest
from ...bundle.outcome import Outcome
from ...bundle.proof import Proof
from ...versions import Runtime
from . import twins

#: How each Keras says that a file's weights have other shapes than the model's.
WEIGHTS_DO_NOT_FIT = (
    r"[Ss]hape mismatch|are incompatible|incompatible tensor with shape|axes don't match"
    r"|shape of the target variable|does not match.*shape"
)


class Claim(NamedTuple):
    """A rule's answer, where that is more than the cause."""

    cause: str
    #: In place of the catalogue's, which would not help here.
    fix: str | None = None
    #: Where the rule knows better than its entry.
    proved: bool | None = None


#: A claim with its id in the catalogue.
Answer = Tuple[str, Claim]


class Failure:
    def __init__(
        self,
        outcome: Outcome,
        artifact: Artifact | None,
        manifest: Manifest,
        original: Evidence,
        of_two_models: bool = False,
        of_todays_code: bool = False,
    ) -> None:
        #: Whether a baseline's weights and inputs were given to the model as it is built today.
        self.of_todays_code = of_todays_code
        #: Whether the sides are different models. One that did not even load is a file's failure.
        self.of_two_models = of_two_models and not (artifact and outcome.stage == "load")
        #: Whether Python could use the file, and a server's session could not.
        self.served = bool(outcome.served)
        self.outcome = outcome
        #: See `Outcome` for these four.
        self.stage, self.call, self.error = outcome.stage, outcome.call, outcome.error
        self.raised_in = outcome.raised_in
        #: See `Artifact` for these. `options` are the attributes of the `Format` object.
        self.format = artifact and (artifact.format.built_in or artifact.name)
        self.options = references.from_json(artifact.format.options) if artifact else {}
        self.is_own_format = bool(artifact and artifact.format.class_)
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
        self.is_baseline = bool(manifest.baseline)
        self.original, self.loaded = original, outcome.evidence or Evidence()
        self.layers = original.layers
        # An old baseline has samples of the first call only.
        has_samples = any(self.call in one.later_calls for one in self.layers)
        self._later_call = self.call if has_samples else None
        key = outcome.fingerprint(artifact.folder) if artifact else ""
        self.proof = (original.proofs or {}).get(key, Proof())
        part = self.proof.part
        #: Of the layer that fails alone, if one is known; else of the whole model.
        self.op_types = (part.op_types if part and part.alone else None) or original.op_types
        self.place = part.title if part else "the model"
        if not part and self.layers and self.layers[0].custom:
            self.place = self.layers[0].class_name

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

    @property
    def raised_in_own(self) -> list[tuple[str, str]]:
        """Without the methods that a layer only inherits from Keras."""
        defined = {one.class_name: one.defines for one in self.layers}
        return [one for one in self.raised_in if one[1] in defined.get(one[0], one[1:])]

    def raised_by(self, layer: Layer) -> bool:
        return any(layer.class_name == owner for owner, _ in self.raised_in)

    def layers_of(self, keras_class: str) -> list[Layer]:
        """If a layer is known to fail alone, only those within it."""
        within = f"{self.proof.part.key}/" if self.proof.part else ""
        found = (one for one in self.layers if f"{one.key}/".startswith(within))
        return [one for one in found if keras_class in one.bases]

    def layer(self, key: str | None) -> Layer | None:
        return next((one for one in self.layers if one.key == key), None)

    def may_be_cured_by(self, pattern: str) -> bool:
        """False if an attribute was the cure, and its name has no such part."""
        names = [one.name for one in self.proof.cure[:1] if one.kind == "attribute"]
        return all(re.search(pattern, name) for name in names)

    def dropped(self, layer: Layer) -> list[str]:
        """The arguments that the config lacks, unless at their default or tried in vain."""
        held = {name.lstrip("_"): one.digest for name, one in layer.attributes.items()}
        defaults = layer.defaults.items()
        harmless = {name for name, one in defaults if held.get(name, "") == one.digest}
        tried = (one.partition(".") for one in self.proof.cleared)
        harmless.update(name for owner, _, name in tried if owner == layer.class_name)
        is_known = layer.custom and layer.config is not None and self.rebuilt_from_config
        names = layer.arguments if is_known else []
        return [name for name in names if name not in layer.settings and name not in harmless]

    def way_to_keep_optimizer(self, class_name: str) -> str | None:
        """None where the catalogue's fix holds. It is no use to one who saved the whole model."""
        if self.format in ("weights", "checkpoint"):
            return "save the whole model, or compile it and build its optimizer before restoring"
        if self.format not in ("keras", "h5", "keras_saved_model"):
            return None
        if "LossScale" in class_name:
            return "compile it with a LossScaleOptimizer of your own"
        if self.layers and self.layers[0].custom:
            builds = "compiles the model, and builds each optimizer for its variables"
            return f"write a compile_from_config() that {builds}"
        return "keep the optimizer in a tf.train.Checkpoint too, and restore it after loading"

    def pairs(self) -> Iterator[tuple[Layer, Layer]]:
        """Each layer of the original with its twin: the loaded layer that stands for it."""
        pair = twins.aligned if self.of_two_models else twins.of
        return pair(self.layers, self.loaded.layers)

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

    def call_of(self, layer: Layer) -> LayerCall | None:
        """What it did in the call that failed."""
        return layer.later_calls.get(self._later_call) if self._later_call else layer.call

    def stumbled_in(self) -> Layer | None:
        stumble = self.proof.stumble
        like = [one for one in self.layers if stumble and one.class_name == stumble.class_name]
        named = [one for one in like if stumble and one.name == stumble.name]
        return next(iter(named or (like if len(like) == 1 else ())), None)

    def culprit(self) -> tuple[Layer, Layer] | None:
        """The first layer to finish that was given the same inputs and gave other outputs."""
        parting = {}
        for pair in self.pairs():
            one, other = map(self.call_of, pair)
            if one and other and parts_ways(one, other, self.of_two_models):
                parting[one.order] = pair
        return parting[min(parting)] if parting else None

    def suspects(self) -> list[tuple[Layer, Layer]]:
        """Those that a cure changed; else the culprit; else those that raised; else all."""
        cured = {one.layer for one in self.proof.cure} - {None}
        if cured:
            return [pair for pair in self.pairs() if pair[0].key in cured]
        culprit = self.culprit() if self.call and self.stage == "compare" else None
        if culprit and not self.random:
            return [culprit]
        return [pair for pair in self.pairs() if not self.error or self.raised_by(pair[0])]

    def clue(self) -> Iterator[str]:
        part = self.proof.part
        if part:
            how = "alone" if part.alone else "after those before it"
            yield f"first layer that {'fails' if self.error else 'differs'} {how}: {part.title}"
        for layer in self.layers if self.stage == "load" and self.rebuilt_from_config else ():
            # A parent of the project's may make the layer itself, and never use that config.
            if layer.dropped and not any(parent.custom for parent in self.parents(layer)):
                yield f"the config of {layer} leaves out {', '.join(map(repr, layer.dropped))}"
        if self.proof.stumble and self.stumbled_in():
            yield f"loading fails in the {self.proof.stumble.step} of {self.stumbled_in()}"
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
    same_inputs = are_close(one.input[:count], other.input[:count], dtypes=False)
    return same_inputs and not are_close(one.output, other.output)


def changed_attributes(layer: Layer, twin: Layer) -> Iterator[tuple[str, Value, Value | None]]:
    for name, one in layer.attributes.items():
        other = twin.attributes.get(name)
        if other is None and not layer.custom:
            continue
        if other is not None and one.digest is None:
            continue  # A baseline does not know what a private string was.
        if other is None or (one.digest != other.digest and not _same_but_for_brackets(one, other)):
            yield name, one, other


def changed_weights(layer: Layer, twin: Layer) -> list[Weight]:
    kept = {weight.digest for weight in twin.weights}
    return [weight for weight in layer.weights if weight.digest not in kept]


def _same_but_for_brackets(one: Value, other: Value) -> bool:
    """Whether a tuple has only become a list, which rarely changes what a layer does."""
    plain = [re.sub(r"[()\[\], ]+", " ", side.text) for side in (one, other)]
    return one.text != other.text and plain[0] == plain[1]


def are_close(ones: list[Sample], others: list[Sample], dtypes: bool = True) -> bool:
    if len(ones) != len(others):
        return False
    for one, other in zip(ones, others):
        if one.shape != other.shape or (dtypes and one.dtype != other.dtype):
            return False
        allowed = (2e-5 if one.dtype == other.dtype else 2e-2) * max(map(abs, one.values))
        if any(abs(a - b) > allowed for a, b in zip(one.values, other.values)):
            return False
    return True
