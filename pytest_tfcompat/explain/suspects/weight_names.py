"""Weights that a file cannot store under the names that they have."""

from __future__ import annotations

from collections import Counter
from typing import Iterator

from ..cause import Cause, Claim
from ..failure import Failure
from ..suspect import Suspect

DUPLICATE_WEIGHT_NAME = Cause(
    "duplicate-weight-name",
    summary="H5 stores a layer's weights under their names, and two of them have the same.",
    fix="give each weight its own name= in add_weight()",
)
UNNAMED_WEIGHT = Cause(
    "unnamed-weight",
    summary=(
        "Keras 2 tracks a weight under the name given to add_weight(), and None cannot be a key."
    ),
    fix="pass name= to every add_weight()",
)


class WeightName(Suspect):
    @classmethod
    def read_error(cls, failure: Failure) -> Iterator[Claim]:
        if not failure.says("name already exists", "save"):
            return
        for layer in failure.layers:
            for name, count in Counter(weight.name for weight in layer.weights).items():
                if count > 1 and layer.custom:
                    yield DUPLICATE_WEIGHT_NAME.claim(f"{layer} has {count} weights named {name!r}")
        yield from _duplicates_among_sublayers(failure)

    @classmethod
    def guess(cls, failure: Failure) -> Iterator[Claim]:
        if not failure.says("'NoneType' object has no attribute 'replace'", "save"):
            return
        for layer in failure.layers:
            if layer.custom and any(weight.name.startswith("Variable") for weight in layer.weights):
                yield UNNAMED_WEIGHT.claim(f"{layer} has a weight that was made without a name")


def _duplicates_among_sublayers(failure: Failure) -> Iterator[Claim]:
    """H5 has one group for each of the model's own layers, whatever is inside that."""
    variables: dict[tuple[str, str], set[int]] = {}
    for layer in failure.layers[1:]:
        group = "/".join(layer.key.split("/")[:2])
        for weight in layer.weights:
            variables.setdefault((group, weight.path), set()).add(weight.id)

    for (group, path), ids in sorted(variables.items()):
        if len(ids) < 2:
            continue
        text = f"{failure.layer(group)} holds {len(ids)} weights named {path!r}"
        owners = [
            layer for layer in failure.layers[1:] if any(w.path == path for w in layer.weights)
        ]
        are_named_in_build = all(not owner.custom or "build" in owner.defines for owner in owners)
        if are_named_in_build and len({owner.name for owner in owners}) > 1:
            text += ": its sublayers were built outside their name scopes"
            fix = "build each sublayer inside tf.name_scope(sublayer.name), or by a call"
            yield DUPLICATE_WEIGHT_NAME.claim(text, fix)
        elif any(owner.custom for owner in owners):
            yield DUPLICATE_WEIGHT_NAME.claim(text)
        else:
            fix = "give each sublayer its own name=, and build it in a tf.name_scope of that name"
            yield DUPLICATE_WEIGHT_NAME.claim(text, fix)
