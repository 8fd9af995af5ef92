"""Weights that have other values after loading, and the reasons why a file loses one."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field
from typing import Any, Dict, Iterator, List, Mapping, Optional

from ... import compare
from ...bundle.description import Layer
from ...subjects import layers
from ...subjects.variables import Variable, by_name
from .. import changes
from ..cause import Cause, Claim
from ..failure import Failure, Pair
from ..reload.first_load import FirstLoad, Loaded
from ..reload.originals import LiveModel
from ..reload.stored_arrays import StoredArrays
from ..reload.trial import Trial, Turn
from ..remedies import AS_KERAS, AS_SAVED_MODEL, AS_WEIGHTS
from ..suspect import LoadSuspect
from . import held_modules, unbuilt
from .configured import WEIGHTS_DO_NOT_FIT

WEIGHT_NOT_RESTORED = Cause(
    "weight-not-restored",
    summary="A weight or variable has another value after loading.",
    fix=(
        "create it with add_weight() in __init__() or build(), in a layer that a plain attribute"
        " holds"
    ),
)
RESERVED_ATTRIBUTE = Cause(
    "reserved-attribute",
    summary=(
        "Sublayers are kept in an attribute that Keras 3 uses itself, such as _layers, and so"
        " skips."
    ),
    fix="give the attribute another name",
)
NESTED_CONTAINER = Cause(
    "nested-container",
    summary=(
        "This Keras saves the layers in a list or dict, but not those in a container inside it."
    ),
    fix="keep the sublayers in flat lists",
)
WEIGHTS_SWAPPED = Cause(
    "weights-swapped",
    summary=(
        "H5 stores a layer's weights by position, trainable ones first, and a part was frozen"
        " after it was built."
    ),
    fix="make the freezing a constructor argument that get_config() returns",
    remedies=(AS_KERAS, AS_SAVED_MODEL),
)
CHECKPOINT_SKIPS_CONTAINER = Cause(
    "checkpoint-skips-container",
    summary="With Keras 3, tf.train.Checkpoint does not follow a list or dict of sublayers.",
    fix="give each sublayer an attribute of its own",
    remedies=(AS_WEIGHTS, AS_KERAS),
)
WEIGHTS_UNTIED = Cause(
    "weights-untied",
    summary=(
        "Two layers share a variable by assignment. No config records that, so each comes back"
        " with its own."
    ),
    fix="let one layer own the variable and use it twice",
)
LORA_MERGED = Cause(
    "lora-merged",
    summary=(
        "Keras saves a kernel with its LoRA factors added, and loads the factors as zeros, where"
        " neither gets a gradient."
    ),
    fix=(
        "to resume fine-tuning, keep the low-rank factors in layers of their own, or store them"
        " apart and assign them after loading"
    ),
)


@dataclass(frozen=True)
class LostWeight:
    layer: str
    name: str
    #: Whether the file holds its value. None if that cannot be told.
    in_file: Optional[bool]


@dataclass(eq=False)
class LostWeights(LoadSuspect):
    """One suspect stands for all of them, since an output needs each. It is named as the first."""

    kind = "weight"
    recorded_type = Dict[str, Dict[str, Any]]

    lost: List[LostWeight] = field(default_factory=list)

    @classmethod
    def record(cls, model: LiveModel) -> dict[str, dict[str, Variable]]:
        """By the layer's key and the weight's name. The bundle stores each as its array."""
        return {key: own_weights(layer) for key, layer in keras_layers(model.parts).items()}

    @classmethod
    def find(cls, load: FirstLoad) -> Iterator[LoadSuspect]:
        saved = load.recorded(cls)
        twins = load.twins_of(saved)
        places = []
        for key, twin in twins.items():
            places += [(key, name) for name in _differing(saved[key], twin)]
        if places:
            stored = StoredArrays(load.loader.folder)
            lost = [LostWeight(key, name, stored.holds(saved[key][name])) for key, name in places]
            yield cls(lost[0].name, type(twins[lost[0].layer]).__name__, lost[0].layer, lost=lost)

    def put_back(self, trial: Trial) -> None:
        saved = trial.first_load.recorded(LostWeights)

        def copy_over(loaded: Loaded) -> None:
            for key in saved.keys() & loaded.twins.keys():
                for name, variable in _differing(saved[key], loaded.twins[key]).items():
                    variable.write(saved[key][name].astype(variable.read().dtype))

        trial.after_loading(copy_over, Turn.WEIGHTS)

    def change(self) -> str:
        return "the lost weights are copied over"

    def layer_keys(self) -> list[str]:
        return [weight.layer for weight in self.lost]

    def explain(self, failure: Failure) -> Claim:
        factors = [weight for weight in self.lost if weight.name.startswith("lora_")]
        kernels = {weight.layer for weight in self.lost if weight.name in ("kernel", "embeddings")}
        if factors and factors[0].layer in kernels and factors[0].in_file is False:
            layer = failure.layer(factors[0].layer)
            text = f"saving adds the LoRA factors of {layer} to its kernel, and they load as zeros"
            return LORA_MERGED.claim(text)
        return not_restored(failure, "weight", self.lost)

    @classmethod
    def reasons(cls, failure: Failure) -> Iterator[Claim]:
        cure = failure.cured_by(LostWeights)
        in_file = cure[0].lost[0].in_file if cure else None
        if not in_file:
            yield from held_modules.variables_left_out(failure)
            yield from _held_where_saving_does_not_look(failure)
        yield from _swapped(failure)
        # A layer whose weights were never saved is unbuilt too, and building it would not help.
        if in_file is not False:
            yield from unbuilt.sublayers_left_unbuilt(failure, _pairs_that_lost_weights(failure))
        yield from unbuilt.parent_named_by_error(failure)
        yield from _skipped_by_checkpoint(failure)
        yield from untied(failure)

    @classmethod
    def guess(cls, failure: Failure) -> Iterator[Claim]:
        yield from super().guess(failure)
        if failure.says("No cast function|opaque", "load", "h5"):
            for layer in failure.layers:
                if layer.policy == "bfloat16" and layer.weights:
                    text = f"{layer} has weights in bfloat16, for which H5 has no type"
                    fix = "use mixed_bfloat16, which keeps the weights in float32"
                    yield WEIGHT_NOT_RESTORED.claim(text, fix).with_remedies(AS_KERAS)


def keras_layers(parts: Mapping[str, object]) -> dict[str, object]:
    return {key: part for key, part in parts.items() if layers.is_layer(part)}


def own_weights(layer: object) -> dict[str, Variable]:
    """By their short names, without the sublayers' and without seeds."""
    weights = [weight for weight in map(Variable, layers.own_weights(layer)) if not weight.is_seed]
    return by_name(Variable(weight.source, weight.name.rpartition("/")[2]) for weight in weights)


def not_restored(failure: Failure, noun: str, lost: list[LostWeight]) -> Claim:
    """The most that can be said of the first of these. `noun` is `weight` or `variable`."""
    first, layer = lost[0], failure.layer(lost[0].layer)
    title = f"the {noun} {first.name!r} of {layer}"
    if len(lost) > 1:
        title += f" (and {len(lost) - 1} more)"

    source = _source_of_value(failure, first, lost[1:])
    if source:
        fix = "store and read weights by name, or keep the layers in the same order"
        return WEIGHT_NOT_RESTORED.claim(f"{title} loads with the value of {source}", fix)
    if first.in_file:
        text = f"{title} is in the file, and loading leaves another value in it"
        fix = (
            "make weights and sublayers in the same order and under the same names each time, and"
            " assign none of them anew after loading"
        )
        return WEIGHT_NOT_RESTORED.claim(text, fix)

    effect = "is not in the file" if first.in_file is False else "does not come back"
    too_late = layer and _made_too_late(failure, layer)
    if too_late:
        return too_late
    maker = layer and _maker_of(failure, layer)
    if maker:
        fix = f"let {maker.class_name} hold it in a plain attribute, and build it in build()"
        return WEIGHT_NOT_RESTORED.claim(f"{title} inside {maker.class_name} {effect}", fix)
    return WEIGHT_NOT_RESTORED.claim(f"{title} {effect}")


def untied(failure: Failure) -> Iterator[Claim]:
    if failure.is_cleared("weight", "variable"):
        return
    uses = _uses_of_variables(failure.layers)
    sharing = [layer for layer in failure.layers if any(uses[w.id] > 1 for w in layer.weights)]
    twins = [twin for layer, twin in failure.pairs if layer in sharing]
    if len(twins) > 1 and max(_uses_of_variables(twins).values(), default=0) == 1:
        both = f"{sharing[0]} and {sharing[1]}"
        yield WEIGHTS_UNTIED.claim(f"{both} shared a variable, and after loading each has its own")


def _uses_of_variables(described: list[Layer]) -> Counter[int]:
    uses: Counter[int] = Counter()
    for layer in described:
        uses.update(weight.id for weight in layer.weights)
    return uses


def _differing(saved: dict[str, Any], twin: object) -> dict[str, Variable]:
    """The twin's weights that have other values, by the names of the original's."""
    loaded, differing = own_weights(twin), {}
    for name, twin_name in compare.pair_weights(saved, loaded, by_value=False).items():
        array, variable = saved[name], loaded[twin_name]
        if array.shape == variable.shape and compare.digest(array) != compare.digest(variable):
            differing[name] = variable
    return differing


def _source_of_value(failure: Failure, weight: LostWeight, others: list[LostWeight]) -> str | None:
    """The one other lost weight whose saved value this one now has."""
    digests_now: set[str] = set()
    for layer, twin in failure.pairs:
        if layer.key == weight.layer:
            digests_now.update(
                loaded.digest for loaded in twin.weights if loaded.name == weight.name
            )
    places = {(other.layer, other.name) for other in others}
    sources = []
    for layer in failure.layers:
        for saved in layer.weights:
            if (layer.key, saved.name) in places and saved.digest in digests_now:
                sources.append(f"{saved.name!r} of {layer}")
    return sources[0] if len(sources) == 1 else None


def _maker_of(failure: Failure, layer: Layer) -> Layer | None:
    """For a layer of Keras's own: the innermost of the project's around it."""
    if layer.custom:
        return None
    return next((parent for parent in failure.parents(layer) if parent.custom), None)


def _made_too_late(failure: Failure, layer: Layer) -> Claim | None:
    """For a layer that does not exist yet when the weights are read."""
    for parent, child, paths in failure.holdings(layer):
        for path in paths:
            method = (parent.made_late or {}).get(path)
            if method:
                text = (
                    f"{parent.class_name}.{method}() makes {child}, and not with its saved weights"
                )
                return WEIGHT_NOT_RESTORED.claim(text, "make the sublayer in __init__() or build()")

    maker = _maker_of(failure, layer)
    is_in_attention = any("MultiHeadAttention" in parent.bases for parent in failure.parents(layer))
    if maker and is_in_attention and failure.format == "keras_saved_model":
        late = "makes its weights in its first call, too late for the saved values"
        fix = f"call its _build_from_signature() in {maker.class_name}.build()"
        return WEIGHT_NOT_RESTORED.claim(
            f"the MultiHeadAttention in {maker.class_name} {late}", fix
        )
    return None


def _pairs_that_lost_weights(failure: Failure) -> list[Pair]:
    if not failure.at("compare"):
        return []
    return [pair for pair in failure.pairs if changes.in_weights(*pair)]


def _held_where_saving_does_not_look(failure: Failure) -> Iterator[Claim]:
    if not failure.at("compare", "keras", "weights"):
        return
    holdings = []
    for layer, twin in _pairs_that_lost_weights(failure):
        if layer.call and twin.key not in failure.loaded.unbuilt:
            holdings += [
                held for held in failure.holdings(layer) if _is_plain_subclass(held.parent)
            ]

    for parent, child, paths in holdings:
        if not paths and parent.reserved and failure.saved_by_keras_3:
            place = f"only in {parent.reserved[0]}, an attribute of Keras's own"
            yield RESERVED_ATTRIBUTE.claim(
                f"{parent.class_name} holds {child} {place}, which is not saved"
            )
    for parent, child, paths in holdings:
        if paths and all(path.count("/") > 1 for path in paths):
            place = f"in a container inside {paths[0].partition('/')[0]!r}"
            text = f"{parent.class_name} holds {child} {place}, and its weights were not saved"
            yield NESTED_CONTAINER.claim(text)


def _is_plain_subclass(layer: Layer) -> bool:
    return layer.custom and layer.bases[0] in ("Layer", "Model") and "Functional" not in layer.bases


def _swapped(failure: Failure) -> Iterator[Claim]:
    frozen = [layer for layer in failure.layers if not layer.trainable]
    if frozen or any(layer.trainable != twin.trainable for layer, twin in failure.pairs):
        yield from _with_another_weights_value(failure)

    formats_by_position = ("h5",) if failure.saved_by_keras_3 else ("h5", "weights")
    # A format of the project's own may write H5 too.
    is_by_position = failure.is_own_format or failure.format in formats_by_position
    if not (is_by_position and failure.says(WEIGHTS_DO_NOT_FIT, "load")):
        return
    for layer in frozen:
        is_nested = layer.weights and len(failure.parents(layer)) > 1
        if layer.key and (is_nested or len(layer.weights) > 1 or failure.children(layer)):
            effect = (
                "changes the order of the stored weights; the loaded model expects the usual one"
            )
            yield WEIGHTS_SWAPPED.claim(f"{layer} is frozen, which {effect}")


def _with_another_weights_value(failure: Failure) -> Iterator[Claim]:
    owners = {}
    for layer in failure.layers:
        owners.update({weight.digest: layer for weight in layer.weights})
    for layer, twin in failure.pairs:
        # Freezing also changes the order in which a layer lists its weights.
        before, now = (
            sorted(side.weights, key=lambda weight: weight.path) for side in (layer, twin)
        )
        for saved, loaded in zip(before, now):
            owner = owners.get(loaded.digest)
            if owner and saved.path and saved.digest != loaded.digest:
                whose = "another weight's value" if owner is layer else f"a weight of {owner}"
                text = f"{layer} got {whose}: freezing changed the order in which they are stored"
                yield WEIGHTS_SWAPPED.claim(text)


def _skipped_by_checkpoint(failure: Failure) -> Iterator[Claim]:
    if not (failure.format == "checkpoint" and failure.saved_by_keras_3):
        return
    for layer, _ in _pairs_that_lost_weights(failure):
        for parent, child, paths in failure.holdings(layer):
            if paths and all("/" in path for path in paths):
                place = f"in the container {paths[0].partition('/')[0]!r}"
                text = f"{parent.class_name} holds {child} {place}, which the checkpoint leaves out"
                yield CHECKPOINT_SKIPS_CONTAINER.claim(text)
