"""Cures that put back what an object held: attributes, globals, optimizer state."""

from __future__ import annotations

from dataclasses import replace

from .... import internals
from ....bundle.proof import Suspect
from ..failure import Answer, Claim, Failure

#: The methods with which a class loads its own state, and those that store it.
_READERS = {
    "load_assets": "save_assets",
    "load_own_variables": "save_own_variables",
    "build_from_config": "get_build_config",
}


def _attribute(failure: Failure, one: Suspect) -> Answer:
    name = one.name.rpartition(".")[2]
    values = f"was {one.saved} and is {one.loaded}" if one.saved != one.loaded else "has changed"
    change = f"the attribute {name.lstrip('_')!r} of {one.owner} {values}"
    if "compile" in one.set_in:
        effect = "and loading does not call it with the same arguments"
        return "compile-state-lost", Claim(f"{one.owner}.compile() sets {name!r}, {effect}")
    if one.saved_type == one.loaded_type == "function" and one.saved in failure.custom_objects:
        cause = f"{change}: custom_objects has another function under that name"
        return "unregistered-object", Claim(cause, "pass the function that the model was made with")
    for reader in (method for method in one.set_in if method in _READERS):
        fix = f"let {reader}() give back exactly what {_READERS[reader]}() was to keep"
        return "attribute-not-saved", Claim(f"{change}: {reader}() does not restore it", fix)
    if one.name in ("optimizer", "loss") and one.loaded in ("missing", "None"):
        return _optimizer_state(failure, replace(one, kind="compile", saved="", set_in=[]))
    layer = failure.layer(one.layer)
    is_constructed = layer and name == one.name and one.set_in in ([], ["__init__"])
    for holder in [layer, *failure.parents(layer)] if layer and is_constructed else ():
        # Only arguments that were not tried, as nothing holds their values.
        for argument in failure.dropped(holder) if one.set_in or holder is not layer else ():
            cause = f"{holder.class_name}.get_config() leaves out the constructor argument"
            return "config-drops-argument", Claim(f"{cause} {argument!r}: {change}", proved=False)
    if one.name.startswith(("optimizer.", "loss.", *internals.COMPILED_PARTS.names)):
        fix = f"set it in the constructor of a subclass of {one.owner}, or again after loading"
        return "attribute-not-saved", Claim(f"{change}: its config does not hold that", fix)
    maker = next(iter(failure.parents(layer)), None) if layer else None
    in_config = layer and name == one.name and layer.configured(name.lstrip("_")).text == one.saved
    if in_config and failure.rebuilt_from_config and not (maker and maker.custom):
        fix = "let the constructor and build() keep the value that they are given"
        return "argument-changed", Claim(f"{change}, though its config holds the value", fix)
    if maker and maker.custom and layer and (in_config or not layer.custom):
        cause = f"{change}: {maker.class_name} makes that sublayer anew, and no config holds it"
        fix = f"put it into the config of {maker.class_name}, and make the sublayer with it"
        return "attribute-not-saved", Claim(cause, fix)
    if layer and not layer.custom and name == one.name:
        fix = "set it again after loading, or use a layer whose config holds it"
        return "attribute-not-saved", Claim(f"{change}: the file does not hold it", fix)
    methods = [f"{method}()" for method in one.set_in if method != "__init__"]
    origin = f"is set by {' and '.join(methods)}, and " if methods else ""
    return "attribute-not-saved", Claim(f"{change}: it {origin}is in neither weights nor config")


def _shared(failure: Failure, one: Suspect) -> Answer:
    places = {
        "global": f"the global {one.name} of {one.owner}",
        "class-attribute": f"the class attribute {one.owner}.{one.name}",
        "closure": f"the variable {one.name} in the closure of {one.owner}()",
        "keras-setting": f"Keras's global {one.name}",
    }
    now = one.loaded if one.loaded != one.saved else "another"
    change = f"{places[one.kind]} was {one.saved} when saving, and is {now} when loading"
    fix = "set it before loading too, or make the layers that read it independent of it"
    return "global-not-saved", Claim(change, fix if one.kind == "keras-setting" else None)


def _optimizer_state(failure: Failure, one: Suspect) -> Answer:
    return "optimizer-state-lost", _how_state_was_lost(failure, one)


def _how_state_was_lost(failure: Failure, one: Suspect) -> Claim:
    optimizer, fix = f"the optimizer {one.owner}", failure.way_to_keep_optimizer(one.owner)
    if one.kind == "compile":
        return Claim("the loaded model is not compiled, and so has no optimizer", fix)
    if one.saved:
        cause = f"{optimizer} keeps its step count, and loses its variable {one.saved!r}"
        return Claim(cause, "make that variable with add_variable() in build()")
    if one.is_listed is False and one.in_file is False and failure.format == "h5":
        fix = "return them, also an inner optimizer's, from its `weights` or `variables`"
        return Claim(f"{optimizer} does not list its slots, so the file leaves them out", fix)
    if one.in_file is False:
        if failure.is_own_format:
            fix = "save and restore its variables too, as with tf.train.Checkpoint(optimizer=...)"
        return Claim(f"saving writes the weights, and not the slots of {optimizer}", fix)
    if one.set_in:
        cause = "the model is compiled after its weights are read, so it gets a new optimizer"
        fix = "compile it and build its optimizer before reading; or save and load the whole model"
        return Claim(cause, fix)
    if one.in_file:
        return Claim(f"the slots of {optimizer} are in the file, and loading leaves them out", fix)
    return Claim(f"{optimizer} comes back without its step count and slots", fix)


BY_KIND = {
    "attribute": _attribute,
    **dict.fromkeys(("global", "class-attribute", "closure", "keras-setting"), _shared),
    **dict.fromkeys(("compile", "optimizer-state"), _optimizer_state),
}
