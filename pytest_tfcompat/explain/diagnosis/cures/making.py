"""Cures in how loading makes an object: its config, its class and its arguments."""

from __future__ import annotations

import re

from ....bundle.proof import Suspect
from ..failure import Answer, Claim, Failure
from ..unknown_names import not_found

#: The keys that Keras's own `get_config()` adds.
_OF_BASE_CLASS = {
    "Layer": ("name", "trainable", "dtype"),
    "Loss": ("name", "reduction", "dtype"),
    "Metric": ("name", "dtype"),
}


def _argument(failure: Failure, one: Suspect) -> Answer:
    owner, name, types = one.owner, repr(one.name), (one.saved_type, one.loaded_type)
    if not one.loaded_type and one.in_config is None:
        return _dropped(failure, one)
    if not one.loaded_type:
        effect = f"leaves {name} at its default" if one.loaded != "missing" else f"drops {name}"
        return "from-config-loses-argument", Claim(f"{owner}.from_config() {effect}")
    if types == ("array", "dict"):
        cause = f"{owner}.get_config() returns the array {name}, which comes back as a dict"
        return "array-in-config", Claim(cause)
    if one.saved.replace("(", "[").replace(",)", "]").replace(")", "]") == one.loaded != one.saved:
        cause = f"{owner} needs a tuple for {name}, and loading gives it a list"
        fix = "convert it with tuple() in the constructor, and also each list inside it"
        return "tuple-becomes-list", Claim(cause, fix if one.saved.count("(") > 1 else None)
    has_number_keys = re.match(r"\{-?\d+:", one.saved) and one.loaded.startswith("{'")
    if has_number_keys and one.in_config == one.saved:
        cause = f"the integer keys of {name} in {owner}'s config come back as strings"
        return "config-keys-become-strings", Claim(cause)
    if re.search(r"\{'(module|class_name)'", one.loaded) and "'class_name'" not in one.saved:
        return _stored_dict(failure, one)
    made = f"{owner} was made with {one.name}={one.saved}"
    fix = "turn it back into the value that it was, in from_config() or in the constructor"
    if one.in_config not in (None, one.saved):
        # What no config can hold, such as an enum or an array, cannot be returned as it is.
        is_plain = one.saved_type in ("str", "int", "float", "bool", "list", "tuple", "dict")
        cause = f"{made}, and its get_config() returns {one.in_config}"
        return "argument-changed", Claim(cause, None if is_plain else fix)
    return "argument-changed", Claim(f"{made}, and loading passes it {one.loaded}", fix)


def _stored_dict(failure: Failure, one: Suspect) -> Answer:
    unknown = not_found(failure)
    if unknown and (unknown in one.saved or one.saved_type in ("function", "NoneType")):
        cause = f"the {one.name} of {one.owner} is stored as {unknown}, which loading does not find"
        return "unregistered-object", Claim(cause, "pass it in custom_objects")
    layer = failure.layer(one.layer)
    if layer and not layer.custom and failure.format == "h5":
        cause = f"H5 stores the {one.name} of {one.owner} as a dict, which its loader does not read"
        return "sublayer-not-deserialized", Claim(cause, "save as .keras")
    effect = f"reaches the constructor of {one.owner} as a stored dict"
    cause = f"{one.name!r} was {one.saved}, and {effect}"
    fix = "write a from_config() that passes it through keras.utils.deserialize_keras_object()"
    return "sublayer-not-deserialized", Claim(cause, None if one.saved_type == "Layer" else fix)


def _dropped(failure: Failure, first: Suspect) -> Answer:
    cure = (one for one in failure.proof.cure if (one.kind, one.owner) == (first.kind, first.owner))
    names = [repr(one.name) for one in cure if one.in_config is None]
    noun = "argument" if len(names) == 1 else "arguments"
    cause = f"{first.owner}.get_config() leaves out the constructor {noun} {' and '.join(names)}"
    layer = failure.layer(first.layer)
    where = "the get_config() of a subclass" if layer and not layer.custom else "get_config()"
    fix = f"return {'it' if len(names) == 1 else 'them'} from {where}"
    return "config-drops-argument", Claim(cause, fix)


def _surplus_argument(failure: Failure, one: Suspect) -> Answer:
    cause = f"loading passes {one.name!r} to {one.owner}.__init__(), which does not take it"
    if failure.says(f"multiple values for (keyword )?argument '{re.escape(one.name)}'"):
        cause = f"{one.owner}.__init__() sets {one.name!r} itself, and its config holds it too"
        return "argument-given-twice", Claim(cause)
    if one.name in _OF_BASE_CLASS.get(one.saved_type, ()):
        return "constructor-without-kwargs", Claim(cause)
    fix = "let the constructor take that key, or remove it in get_config() or from_config()"
    return "config-key-not-accepted", Claim(cause, fix)


def _misnamed_key(failure: Failure, one: Suspect) -> Answer:
    cause = f"{one.owner}.get_config() returns {one.name!r}, and its constructor needs"
    return "config-key-not-accepted", Claim(f"{cause} {one.saved!r}")


def _identity(failure: Failure, one: Suspect) -> Answer:
    cause = f"{one.owner} tells a text from an equal one, as `is` does, and loading gives it a copy"
    return "argument-changed", Claim(cause, "compare texts with ==")


def _custom_object(failure: Failure, one: Suspect) -> Answer:
    if one.loaded:
        cause = f"when loading, the name {one.name} stands for {one.loaded}"
        fix = "map each name to its own class or function, in custom_objects and in the registry"
        return "unregistered-object", Claim(cause, fix)
    if one.saved:
        cause = f"{one.name} is registered as {one.saved!r}, and loading does not find it by that"
        return "unregistered-object", Claim(cause, "pass it in custom_objects")
    if failure.format == "keras_saved_model":
        cause = f"load_model revives {one.name} from its traces, which differ from its class"
        return "unregistered-object", Claim(cause)
    return "unregistered-object", Claim(f"{one.name} is neither registered nor in custom_objects")


def _class(failure: Failure, one: Suspect) -> Answer:
    cause = f"{one.owner} loads as a plain {one.loaded}, without the methods of its class"
    fix = "give the class a get_config() and a from_config() of its own, and register it"
    return "unregistered-object", Claim(cause, fix)


def _shared_layer(failure: Failure, one: Suspect) -> Answer:
    cause = f"{failure.layer(one.layer)} is used in several places, and each loads its own copy"
    fix = "call it only directly in one model: not also inside a wrapper, a layer or another model"
    return "weights-untied", Claim(cause, fix)


def _config(failure: Failure, one: Suspect) -> Answer:
    layer = failure.layer(one.layer)
    is_of_keras = layer and not layer.custom
    if one.saved_type == "NotImplementedError" and not is_of_keras:
        return "missing-get-config", Claim(f"{one.owner} has no get_config()")
    cause = f"{one.owner}.get_config() raises {one.saved}"
    if is_of_keras:
        fix = "give it only plain values, named functions and objects that have a get_config()"
        return "object-in-config", Claim(cause, fix)
    return "missing-get-config", Claim(cause)


def _config_value(failure: Failure, one: Suspect) -> Answer:
    value = f"{one.name!r} with a {one.saved_type}"
    cause = f"{one.owner}.get_config() returns {value}, which the file cannot hold"
    is_numeric = re.search("Tensor|Variable|ndarray|^u?int|^float", one.saved_type)
    fix = "return plain numbers or lists for it, and convert them in the constructor"
    if one.owner == "Lambda":
        fix = "replace the Lambda with a Layer subclass whose config holds plain values"
        return "object-in-config", Claim(cause, fix)
    if one.saved_type in ("method", "function"):
        return "object-in-config", Claim(cause, "return a plain value, or a registered function")
    return "object-in-config", Claim(cause, fix if is_numeric else None)


def _call_first(failure: Failure, one: Suspect) -> Answer:
    if one.name == "model":
        cause = "the weights are read into a model that has not yet made all of its variables"
        return "sublayer-not-built", Claim(cause, "call it on a batch before load_weights()")
    if one.name == "sublayers" and one.owner:
        effect = "so there are no variables to load its weights into"
        cause = f"loading leaves a {one.loaded} inside {one.owner} unbuilt, {effect}"
        return "sublayer-not-built", Claim(cause)
    for owner in (owner for owner, method in failure.raised_in_own if method == "compile"):
        cause = f"loading builds {owner} before it compiles it, and its compile() then raises"
        fix = "make all layers, metrics and variables in the constructor, and none in compile()"
        return "not-built-as-by-a-call", Claim(cause, fix)
    owner = failure.raised_in[-1][0] if failure.raised_in else "the model"
    cause = f"loading builds {owner} from stored shapes alone, which does not do what a call does"
    return "not-built-as-by-a-call", Claim(cause)


def _load_option(failure: Failure, one: Suspect) -> Answer:
    if one.name == "safe_mode":
        return "lambda-in-config", Claim("the config holds Python code, which safe_mode refuses")
    if one.saved:
        cause = f"{one.owner}.get_config() leaves out the constructor argument {one.saved!r}"
        return "config-drops-argument", Claim(cause)
    cause = "the layers load, and the loss, metrics or optimizer that it was compiled with do not"
    if one.owner:
        cause = f"the layers load, and {one.owner}, which it was compiled with, does not"
    if one.loaded:
        fix = "pass a Loss only as a loss, and a Metric only as a metric"
        cause = f"the {one.saved_type} {one.owner} that it was compiled with loads as {one.loaded}"
        return "compile-config-not-loaded", Claim(cause, fix)
    return "compile-config-not-loaded", Claim(cause)


BY_KIND = {
    "argument": _argument,
    "surplus-argument": _surplus_argument,
    "misnamed-key": _misnamed_key,
    "identity": _identity,
    "custom-object": _custom_object,
    "class": _class,
    "shared": _shared_layer,
    "config": _config,
    "config-value": _config_value,
    "call-first": _call_first,
    "load-option": _load_option,
}
