"""Weights and other state that a file loses, or hands to the wrong layer."""

from __future__ import annotations

import re
from collections import Counter
from typing import Iterator

from ....bundle.evidence import Layer, Value
from ..failure import WEIGHTS_DO_NOT_FIT, Claim, Failure, changed_attributes, changed_weights


def _lost(failure: Failure) -> list[tuple[Layer, Layer]]:
    return [pair for pair in failure.pairs() if failure.at("compare") and changed_weights(*pair)]


def weights_swapped(failure: Failure) -> Iterator[str]:
    owners = {weight.digest: layer for layer in failure.layers for weight in layer.weights}
    thawed = any(layer.trainable != twin.trainable for layer, twin in failure.pairs())
    frozen = [one for one in failure.layers if not one.trainable]
    for layer, twin in failure.pairs() if thawed or frozen else ():
        # Freezing also changes the order in which a layer lists its weights.
        sides = (sorted(one.weights, key=lambda weight: weight.path) for one in (layer, twin))
        for weight, got in zip(*sides):
            owner = owners.get(got.digest)
            if owner and weight.path and weight.digest != got.digest:
                whose = "another weight's value" if owner is layer else f"a weight of {owner}"
                yield f"{layer} got {whose}: freezing changed the order in which they are stored"
    by_position: tuple[str, ...] = ("h5",) if failure.saved_by_keras_3 else ("h5", "weights")
    # A format of the project's own may write H5 too.
    by_position = () if failure.is_own_format else by_position
    for layer in frozen if failure.says(WEIGHTS_DO_NOT_FIT, "load", *by_position) else ():
        is_nested = layer.weights and len(failure.parents(layer)) > 1
        if layer.key and (is_nested or len(layer.weights) > 1 or failure.children(layer)):
            effect = "changes the order of the stored weights"
            yield f"{layer} is frozen, which {effect}; the loaded model expects the usual one"


def untracked_variable(failure: Failure) -> Iterator[Claim | str]:
    fix = "make its layers and weights in __init__() or build(), and hold them in attributes"
    yield from (Claim(cause, fix) for cause in _unreachable(failure))
    for layer, twin in failure.suspects() if failure.at("compare") else ():
        for name, variable in layer.loose.items():
            if name not in twin.loose or twin.loose[name].digest != variable.digest:
                problem = "which is not among its weights and was not saved"
                yield f"{layer.class_name} reads the variable {name!r}, {problem}"


def _unreachable(failure: Failure) -> Iterator[str]:
    culprit = failure.culprit() if failure.at("compare") and not failure.proof.cure else None
    has_code = culprit and (culprit[0].custom or "Lambda" in culprit[0].bases)
    if culprit and has_code and failure.original.unreachable:
        name, problem = failure.original.unreachable[0], "to which none of its attributes leads"
        yield f"{culprit[0].class_name} reads the variable {name!r}, {problem}"


def sublayer_not_built(failure: Failure) -> Iterator[str]:
    # A layer whose weights were never saved is unbuilt too, and building it would not help.
    is_saved = all(one.in_file is not False for one in failure.proof.cure[:1])
    for layer, twin in _lost(failure) if is_saved else ():
        if twin.key in failure.loaded.unbuilt and layer.key:
            place = f"{layer} inside {failure.parents(layer)[0].class_name}"
            yield f"loading does not build {place}, so the first call gives it new weights"
    never_built = r"Layer '([^']+)' was never built|expected 0 variables, but received [1-9]"
    builders = (one for one in failure.layers if one.custom and "build" in one.defines)
    parents = {one.class_name for one in builders if failure.children(one)}
    is_open = "call-first" not in failure.proof.cleared
    if failure.says(never_built, "load") and len(parents) == 1 and is_open:
        effect = "there are no variables to load its weights into"
        yield f"{parents.pop()}.build() leaves a sublayer unbuilt, so {effect}"


def checkpoint_skips_container(failure: Failure) -> Iterator[str]:
    if failure.format == "checkpoint" and failure.saved_by_keras_3:
        for layer, _ in _lost(failure):
            for parent, child, paths in failure.holders(layer):
                if paths and all("/" in path for path in paths):
                    owner, name = parent.class_name, paths[0].partition("/")[0]
                    place = f"in the container {name!r}, which the checkpoint leaves out"
                    yield f"{owner} holds {child} {place}"


def weights_untied(failure: Failure) -> Iterator[str]:
    uses = Counter(weight.id for layer in failure.layers for weight in layer.weights)
    sharing = [one for one in failure.layers if any(uses[weight.id] > 1 for weight in one.weights)]
    twins = [twin for layer, twin in failure.pairs() if layer in sharing]
    after = Counter(weight.id for twin in twins for weight in twin.weights)
    if len(twins) > 1 and max(after.values(), default=0) == 1:
        yield f"{sharing[0]} and {sharing[1]} shared a variable, and after loading each has its own"


def stale_normalization(failure: Failure) -> Iterator[str]:
    applies = failure.culprit() and failure.may_be_cured_by("^(mean|variance)$")
    for layer, twin in failure.suspects() if applies else ():
        if "Normalization" in layer.bases and layer.weights and not changed_weights(layer, twin):
            problem = "computes with copies made before they were restored"
            yield f"{layer} has the saved mean and variance, but {problem}"


def _vocabularies(failure: Failure) -> Iterator[tuple[Layer, Value, Value]]:
    """The vocabularies that changed: a lookup layer's, or any list or dict of words in a layer."""
    for layer, twin in failure.suspects() if failure.at("compare") else ():
        if (
            layer.vocabulary
            and twin.vocabulary
            and layer.vocabulary.digest != twin.vocabulary.digest
        ):
            yield layer, layer.vocabulary, twin.vocabulary
        for name, saved, loaded in changed_attributes(layer, twin):
            is_list = saved.words or (saved.unordered and failure.proof.cure)
            if loaded and is_list and failure.may_be_cured_by(re.escape(name)):
                yield layer, saved, loaded


def vocabulary_not_saved(failure: Failure) -> Iterator[str]:
    # A `.keras` file does hold a vocabulary, so there it was changed and not left out.
    for layer, saved, loaded in _vocabularies(failure) if failure.format != "keras" else ():
        if saved.adapted or (saved.adapted is not None and saved.unordered != loaded.unordered):
            yield f"the vocabulary of {layer} is not in the file, and the rebuilt layer has another"
    pattern = r"[Tt]able not initialized|vocabulary.*(must|has not) be"
    for layer in (
        failure.layers if failure.says(pattern, None, "weights", "checkpoint", "h5") else ()
    ):
        if layer.vocabulary is not None and layer.vocabulary.adapted:
            yield f"the adapted vocabulary of {layer} is not in the file"


def vocabulary_order(failure: Failure) -> Iterator[str]:
    for layer, saved, loaded in _vocabularies(failure):
        if saved.unordered and saved.unordered == loaded.unordered:
            yield f"{layer} has the same entries in another order, so they pick other rows"


def attribute_not_saved(failure: Failure) -> Iterator[str]:
    culprit = failure.culprit() if failure.at("compare") and not failure.random else None
    if culprit and culprit[0].custom and not changed_weights(*culprit):
        for name, one, other in changed_attributes(*culprit):
            in_config = culprit[0].configured(name.lstrip("_")).digest == one.digest
            is_open = f"{culprit[0].class_name}.{name}" not in failure.proof.cleared
            if (
                is_open
                and not in_config
                and (other is None or other.type in (one.type, "NoneType"))
            ):
                attribute = f"the attribute {name!r} of {culprit[0].class_name}"
                yield f"{attribute} is in neither its weights nor its config"


def weight_not_restored(failure: Failure) -> Iterator[Claim]:
    for layer in failure.layers if failure.says("No cast function|opaque", "load", "h5") else ():
        if layer.policy == "bfloat16" and layer.weights:
            fix = "save as .keras, or use mixed_bfloat16, which keeps the weights in float32"
            yield Claim(f"{layer} has weights in bfloat16, for which H5 has no type", fix)
