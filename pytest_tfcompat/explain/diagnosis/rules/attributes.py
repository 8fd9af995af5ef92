"""Weights and sublayers that a layer keeps under names or in containers that saving trips over."""

from __future__ import annotations

from collections import Counter
from typing import Iterator

from ....bundle.evidence import Layer, Value
from ..failure import Claim, Failure, changed_weights


def _ways_to_lost_layers(failure: Failure) -> Iterator[tuple[Layer, Layer, list[str]]]:
    """`Failure.holders` of each layer that lost weights, where the parent is the project's."""
    is_unsaved = not any(one.in_file for one in failure.proof.cure[:1])
    applies = is_unsaved and failure.at("compare", "keras", "weights")
    for layer, twin in failure.pairs() if applies else ():
        if layer.call and changed_weights(layer, twin) and twin.key not in failure.loaded.unbuilt:
            for parent, child, paths in failure.holders(layer):
                is_plain = (
                    parent.bases[0] in ("Layer", "Model") and "Functional" not in parent.bases
                )
                if parent.custom and is_plain:
                    yield parent, child, paths


def reserved_attribute(failure: Failure) -> Iterator[str]:
    for parent, child, paths in _ways_to_lost_layers(failure):
        if not paths and parent.reserved and failure.saved_by_keras_3:
            place = f"only in {parent.reserved[0]}, an attribute of Keras's own"
            yield f"{parent.class_name} holds {child} {place}, which is not saved"


def nested_container(failure: Failure) -> Iterator[str]:
    for parent, child, paths in _ways_to_lost_layers(failure):
        if paths and all(path.count("/") > 1 for path in paths):
            place = f"in a container inside {paths[0].partition('/')[0]!r}"
            yield f"{parent.class_name} holds {child} {place}, and its weights were not saved"


def duplicate_weight_name(failure: Failure) -> Iterator[str | Claim]:
    for layer in failure.layers if failure.says("name already exists", "save") else ():
        for name, count in Counter(weight.name for weight in layer.weights).items():
            if count > 1 and layer.custom:
                yield f"{layer} has {count} weights named {name!r}"
    # H5 has one group for each of the model's own layers, whatever is inside it.
    inside = [(one.key.split("/")[1], one) for one in failure.layers if one.key]
    paths = {(group, weight.path, weight.id) for group, one in inside for weight in one.weights}
    for (group, path), count in Counter(one[:2] for one in sorted(paths)).items():
        if count > 1 and failure.says("name already exists", "save"):
            cause = f"{failure.layer(f'/{group}')} holds {count} weights named {path!r}"
            owners = [one for _, one in inside if path in (weight.path for weight in one.weights)]
            named_in_build = all(not one.custom or "build" in one.defines for one in owners)
            if named_in_build and len({one.name for one in owners}) > 1:
                fix = "build each sublayer inside tf.name_scope(sublayer.name), or by a call"
                yield Claim(f"{cause}: its sublayers were built outside their name scopes", fix)
            fix = "give each sublayer its own name=, and build it in a tf.name_scope of that name"
            yield Claim(cause, None if any(one.custom for one in owners) else fix)


def unnamed_weight(failure: Failure) -> Iterator[str]:
    if failure.says("'NoneType' object has no attribute 'replace'", "save"):
        for layer in failure.layers:
            if layer.custom and any(weight.name.startswith("Variable") for weight in layer.weights):
                yield f"{layer} has a weight that was made without a name"


def non_string_key(failure: Failure) -> Iterator[str]:
    if failure.says("contains a non-string key which maps to a trackable", "save"):
        held = "layers, variables or containers"
        yield f"an attribute holds {held} in a dict whose keys are not strings"


def tracked_list_edited(failure: Failure) -> Iterator[str]:
    if failure.says(r"Unable to save the object.*A list element was replaced", "save"):
        edit = "replaced, deleted or moved"
        yield f"an element of a list attribute was {edit} after the list was assigned"


def tracked_list_in_h5(failure: Failure) -> Iterator[str]:
    if failure.saved_by_keras_3 and failure.says("cannot pickle 'module' object", "save", "h5"):
        cure = failure.proof.cure[:1]
        # The evidence lacks private attributes, where Keras 3.3 keeps some arguments.
        holders = [one.layer for one in cure if one.saved_type == "TrackedList"]
        for layer in failure.layers:
            for name, value in layer.settings.items():
                is_cure = all(one.name == name for one in cure)
                is_held = layer.attributes.get(name, Value()).type == "list"
                if is_cure and value.type == "list" and (is_held or layer.key in holders):
                    yield f"the config of {layer} holds the tracked list {name!r}"
