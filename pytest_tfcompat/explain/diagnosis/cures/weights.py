"""Cures that put back weights, or what belongs to them."""

from __future__ import annotations

import re

from ....bundle.proof import Suspect
from ..failure import Answer, Claim, Failure


def _weight(failure: Failure, one: Suspect) -> Answer:
    lost = [other for other in failure.proof.cure if other.kind == one.kind]
    factor = next((other for other in lost if other.name.startswith("lora_")), None)
    kernels = {other.layer for other in lost if other.name in ("kernel", "embeddings")}
    if factor and factor.layer in kernels and factor.in_file is False:
        cause = "saving adds the LoRA factors of {} to its kernel, and they load as zeros"
        return "lora-merged", Claim(cause.format(failure.layer(factor.layer)))
    more = f" (and {len(lost) - 1} more)" if len(lost) > 1 else ""
    what = f"the {one.kind} {one.name!r} of {failure.layer(one.layer)}{more}"
    for source in _sources(failure, one):
        fix = "store and read weights by name, or keep the layers in the same order"
        return "weight-not-restored", Claim(f"{what} loads with the value of {source}", fix)
    if one.in_file:
        fix = "make weights and sublayers in the same order and under the same names each time, and"
        fix += " assign none of them anew after loading"
        cause = f"{what} is in the file, and loading leaves another value in it"
        return "weight-not-restored", Claim(cause, fix)
    where = "is not in the file" if one.in_file is False else "does not come back"
    layer = failure.layer(one.layer)
    makers = (
        [up for up in failure.parents(layer) if up.custom] if layer and not layer.custom else []
    )
    for maker, child, paths in failure.holders(layer) if layer else ():
        for method in filter(None, map((maker.made_late or {}).get, paths)):
            cause = f"{maker.class_name}.{method}() makes {child}, and not with its saved weights"
            fix = "make the sublayer in __init__() or build()"
            return "weight-not-restored", Claim(cause, fix)
    is_lazy = layer and any("MultiHeadAttention" in up.bases for up in failure.parents(layer))
    for maker in makers[:1] if is_lazy and failure.format == "keras_saved_model" else ():
        cause = f"the MultiHeadAttention in {maker.class_name} makes its weights in its first call"
        fix = f"call its _build_from_signature() in {maker.class_name}.build()"
        return "weight-not-restored", Claim(f"{cause}, too late for the saved values", fix)
    for maker in makers[:1]:
        fix = f"let {maker.class_name} hold it in a plain attribute, and build it in build()"
        return "weight-not-restored", Claim(f"{what} inside {maker.class_name} {where}", fix)
    return "weight-not-restored", Claim(f"{what} {where}")


def _sources(failure: Failure, lost: Suspect) -> list[str]:
    """The one other lost weight whose saved value this one now has."""
    others = {(one.layer, one.name) for one in failure.proof.cure} - {(lost.layer, lost.name)}
    twins = (twin for layer, twin in failure.pairs() if layer.key == lost.layer)
    now = {one.digest for twin in twins for one in twin.weights if one.name == lost.name}
    every = ((layer, one) for layer in failure.layers for one in layer.weights)
    among = ((layer, one) for layer, one in every if (layer.key, one.name) in others)
    found = [f"{one.name!r} of {layer}" for layer, one in among if one.digest in now]
    return found if len(found) == 1 else []


def _layer_name(failure: Failure, one: Suspect) -> Answer:
    cause = f"weights are read by layer name, and {failure.layer(one.layer)} is now {one.loaded!r}"
    fix = "give each layer a name=, since Keras numbers the others by what the process built before"
    return "weight-not-restored", Claim(cause, fix)


def _limit(failure: Failure, one: Suspect) -> Answer:
    weight, _, sort = one.name.rpartition(".")
    change = f"had the {sort} {one.saved}, and loads with {one.loaded}"
    cause = f"the weight {weight!r} of {failure.layer(one.layer)} {change}"
    fix = f"pass the {sort} to the layer's constructor, and set none after it is built"
    return "loss-not-saved" if sort == "regularizer" else "attribute-not-saved", Claim(cause, fix)


def _late_weight(failure: Failure, one: Suspect) -> Answer:
    methods = " or ".join(f"{method}()" for method in one.set_in if method != "__init__")
    origin = f"in {methods}" if methods else "from outside"
    cause = f"{one.owner} gets its weight {one.name!r} {origin}, and loading does not make it"
    fix = "put its shape into the config, and create the weight in __init__() or build()"
    return "weight-not-restored", Claim(cause, fix)


def _trainable(failure: Failure, one: Suspect) -> Answer:
    layer = failure.layer(one.layer)
    what = f"the weight {one.name!r} of {layer}" if one.name else layer
    cause = f"{what} had trainable={one.saved}, and loads with trainable={one.loaded}"
    is_configured = layer and layer.custom and layer.config is not None and not one.name
    if (
        layer
        and is_configured
        and failure.rebuilt_from_config
        and "trainable" not in layer.settings
    ):
        fix = "start get_config() from super().get_config(), and pass **kwargs on in __init__"
        return "trainable-not-saved", Claim(f"{cause}: its config leaves out 'trainable'", fix)
    return "trainable-not-saved", Claim(cause)


def _vocabulary(failure: Failure, one: Suspect) -> Answer:
    cause = f"the vocabulary of {failure.layer(one.layer)} loads with {one.loaded} for {one.saved}"
    # Keras stores a vocabulary as lines of text.
    fix = "keep line breaks out of its words" if re.search(r"\\[nr]", one.saved) else None
    return "vocabulary-not-saved", Claim(cause, fix)


BY_KIND = {
    **dict.fromkeys(("weight", "variable"), _weight),
    "late-weight": _late_weight,
    "layer-name": _layer_name,
    "limit": _limit,
    "trainable": _trainable,
    "vocabulary": _vocabulary,
}
