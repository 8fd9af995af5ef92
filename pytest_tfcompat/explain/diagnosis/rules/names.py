"""Names in a file that loading cannot find, or takes for another class or function."""

from __future__ import annotations

from typing import Iterator

from ..failure import Claim, Failure
from ..unknown_names import is_registered, not_found

_UNKNOWN_LAYER = r"Unknown layer: '?([\w>]+)"


def operator_in_h5(failure: Failure) -> Iterator[str]:
    if failure.format == "h5" and failure.saved_by_keras_3 and failure.layers_of("Functional"):
        # In a functional model, an unknown name that is none of its layers must be an operation.
        name = failure.says(_UNKNOWN_LAYER, "load")
        if name and ">" not in name[1] and all(one.class_name != name[1] for one in failure.layers):
            yield f"the model applies {name[1]} outside any layer, and H5 cannot load that"
        # `x + 3.0` is recorded as Add, and so loaded as the layer of that name.
        pattern = r"should be passed as a keyword argument: (\S+) \(of type <class '(int|float)"
        number = failure.says(pattern)
        if number:
            yield f"the model computes with {number[1]} outside any layer, and H5 cannot load that"


def subclassed_model_in_h5(failure: Failure) -> Iterator[str]:
    for root in (one for one in failure.layers[:1] if one.custom and failure.format == "h5"):
        name, unknown = root.class_name, failure.says(_UNKNOWN_LAYER, "load")
        if failure.says("requires the model to be a Functional model", "save"):
            yield f"{name} is a subclassed model, which Keras 2 does not write to H5"
        has_package = any(one.endswith(f">{name}") for one in failure.loaded.registered or ())
        if "Model" in root.bases and unknown and unknown[1] == name and has_package:
            lost = "the package that it is registered under"
            yield f"H5 stores the subclassed model as {name!r}, without {lost}"


def name_shadows_builtin(failure: Failure) -> Iterator[str | Claim]:
    for layer, twin in failure.pairs() if failure.format in ("keras", "h5") else ():
        if layer.custom and not twin.custom and layer.class_name == twin.class_name:
            yield f"{layer} was loaded as Keras's own {twin.class_name}"
    culprit = failure.culprit() if failure.at("compare", "keras", "h5") else None
    for layer, twin in [culprit] if culprit and not failure.is_baseline else ():
        if (
            layer.class_name == twin.class_name
            and layer.home
            and twin.home not in (None, layer.home)
        ):
            cause = f"{layer} is a {layer.home}, and loads as {twin.home}, which has the same name"
            yield Claim(cause, "give the classes different names, or register them in two packages")
    for key, one in culprit[0].attributes.items() if culprit else ():
        other = culprit and culprit[1].attributes.get(key)
        if culprit and one.custom and other and other.text == one.text and not other.custom:
            yield f"the {key} of {culprit[0]} is stored as {one.text!r}, and loads as Keras's own"


def abbreviation_in_h5(failure: Failure) -> Iterator[str]:
    pattern = (
        r"Could not (?:locate function '|deserialize 'keras\.metrics\.)(mse|mae|mape|msle|kld)'"
    )
    match = failure.says(pattern, "load", "h5")
    if match:
        problem = "a short name that this Keras does not look up in H5"
        yield f"the model was compiled with {match[1]!r}, {problem}"


def string_becomes_function(failure: Failure) -> Iterator[str]:
    match = failure.says(r"Received: (\w+)=<function (\w+) at", None, "h5")
    for layer in failure.layers:
        if match and layer.configured(match[1]).text == repr(match[2]):
            yield f"{layer} has {match[1]}={match[2]!r}, and gets Keras's function instead"


def registered_at_run_time(failure: Failure) -> Iterator[str]:
    name, before, after = (
        not_found(failure),
        failure.original.registered,
        failure.loaded.registered,
    )
    was_registered = name and is_registered(name, before)
    if name and was_registered and after is not None and not is_registered(name, after):
        problem = "importing its module does not register it"
        yield f"{name} is registered in the process that saved, but {problem}"


def unregistered_object(failure: Failure) -> Iterator[str]:
    name, loaded = not_found(failure), failure.loaded
    if name and not is_registered(name, loaded.registered) and name not in failure.custom_objects:
        # Keras also fails to find names of its own, across versions and in legacy files.
        may_be_keras = (
            not loaded.keras_names or name in loaded.keras_names or failure.layers_of(name)
        )
        if not may_be_keras or any(one.custom and one.class_name == name for one in failure.layers):
            yield f"{name} is neither registered nor in custom_objects"


def builtin_not_found(failure: Failure) -> Iterator[str]:
    name = not_found(failure)
    if failure.same_keras and any(
        one.class_name == name for one in failure.layers if not one.custom
    ):
        yield f"{name} is a layer of Keras's own, which load_model() does not know"
