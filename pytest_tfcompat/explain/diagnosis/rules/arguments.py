"""Constructor arguments that do not survive `get_config()`, JSON and `from_config()`."""

from __future__ import annotations

import re
from typing import Iterator

from ....bundle.evidence import Layer, Value
from ..failure import Claim, Failure, changed_attributes

_BASE_KEYS = ("name", "trainable", "dtype")
_UNEXPECTED = r"(?:(\w+)\.)?__init__\(\) got an unexpected keyword argument '(\w+)'"
_REFUSED = (
    r"Keyword argument not understood:', '(\w+)'",
    r"Unrecognized keyword arguments passed to \w+: \{'(\w+)'",
    r"__init__\(\) got an unexpected keyword argument '(\w+)'",
)
_NOT_JSON = (
    r"(?:Cannot serialize object|Unable to serialize) .*? type <class '([\w.<>]+)'>",
    r"Not JSON Serializable:', <?([\w.<>]+?)(?:\(| object at)",
)


def _configured(failure: Failure) -> list[Layer]:
    """The project's layers that were rebuilt from a config."""
    layers = failure.layers if failure.rebuilt_from_config else []
    return [one for one in layers if one.custom and one.config is not None]


def _blamed(failure: Failure, layers: list[Layer]) -> Layer | None:
    """The layer whose class the error names. If it names none, the only class among them."""
    raised = [one for one in layers if failure.raised_by(one)]
    named = [one for one in layers if failure.says(rf"(class '|type |calling ){one.class_name}\b")]
    found = raised or named or layers
    return found[0] if len({one.class_name for one in found}) == 1 else None


def _not_taken(failure: Failure, key: str, method: str) -> list[Layer]:
    """Those that define `method`, and whose config has a key that is no constructor argument."""
    layers = (one for one in _configured(failure) if method in one.defines)
    return [one for one in layers if key in one.settings and key not in one.arguments]


def _first_group(failure: Failure, patterns: tuple[str, ...], stage: str) -> str:
    matches = (failure.says(pattern, stage) for pattern in patterns)
    return next((match[1] for match in matches if match), "")


def constructor_without_kwargs(failure: Failure) -> Iterator[str]:
    match = failure.says(_UNEXPECTED, "load")
    layers = _not_taken(failure, match[2], "__init__") if match and match[2] in _BASE_KEYS else []
    # The error names the class only from Python 3.10.
    candidates = [one for one in layers if match[1] in (None, one.class_name)]
    if candidates:
        layer = _blamed(failure, candidates)
        owner = f"{layer.class_name}.__init__()" if layer else "a constructor"
        yield f"{owner} takes no **kwargs, and loading passes it {match[2]!r}"


def config_key_not_accepted(failure: Failure) -> Iterator[str]:
    key = _first_group(failure, _REFUSED, "load")
    # Keys added by another Keras version or by a built-in parent are not the project's fault.
    layers = _not_taken(failure, key, "get_config") if failure.same_keras else []
    layer = _blamed(failure, [one for one in layers if one.bases[0] in ("Layer", "Model")])
    if layer and key not in (*_BASE_KEYS, "batch_input_shape"):
        owner = layer.class_name
        yield f"{owner}.get_config() returns {key!r}, which its constructor does not take"


def argument_given_twice(failure: Failure) -> Iterator[str]:
    pattern = r"__init__\(\) got multiple values for (?:keyword )?argument '(\w+)'"
    key = _first_group(failure, (pattern,), "load")
    layer = _blamed(failure, _not_taken(failure, key, "__init__"))
    if layer:
        yield f"{layer.class_name}.__init__() sets {key!r} itself, and its config holds it too"


def missing_get_config(failure: Failure) -> Iterator[str]:
    if not failure.says(r"NotImplementedError.*must override\s+`?get_config", "save"):
        return
    schedule = failure.says(r"Learning rate schedule (?:'(\w+)' )?must override")
    if schedule:
        name = schedule[1] or "the schedule"
        yield f"{name}, which sets the optimizer's learning rate, has no get_config()"
    named = failure.says(r"(?:Layer|Object) (\w+) (?:has arguments|was created by passing)")
    custom = (one for one in failure.layers if one.custom and one.arguments)
    lacking = {one.class_name for one in custom if "get_config" not in one.defines}
    for name in sorted(lacking & {named[1]} if named else lacking):
        yield f"{name} has constructor arguments and no get_config()"


def object_in_config(failure: Failure) -> Iterator[str]:
    kind = _first_group(failure, _NOT_JSON, "save")
    is_librarys = kind.startswith(("tensorflow.", "tf.", "keras.", "tf_keras.", "numpy."))
    # A `Value` is empty if it is not plain data.
    opaque = {
        f"{one.class_name}.get_config() returns {key!r}"
        for one in _configured(failure)
        for key, value in one.settings.items()
        if not value and key in one.arguments and key not in one.held
    }
    if kind not in ("", "ellipsis") and not is_librarys and len(opaque) == 1:
        yield f"{opaque.pop()} as a {kind.rpartition('.')[2]} object, which JSON cannot hold"


def sublayer_not_deserialized(failure: Failure) -> Iterator[str]:
    def given(layer: Layer) -> list[str]:
        held = {path.partition("/")[0].lstrip("_") for path in layer.held}
        return [key for key in layer.arguments if key in layer.settings and key in held]

    called = failure.says(r"'(dict|TrackedDict|_DictWrapper)' object is not callable")
    # Keras 2.13 to 2.15 hide that error behind this one.
    hidden = failure.says(r"object at \w+> could not be deserialized properly")
    layers = [one for one in _configured(failure) if "from_config" not in one.defines]
    layer = _blamed(failure, list(filter(given, layers)))
    if layer and (called or hidden):
        effect = f"the layer {given(layer)[0]!r} reaches its constructor as a dict"
        yield f"{layer.class_name} has no from_config(), so {effect}"


def config_keys_become_strings(failure: Failure) -> Iterator[str]:
    def numbered(layer: Layer) -> list[str]:
        return [key for key, one in layer.settings.items() if re.match(r"\{-?\d+:", one.text or "")]

    def cause(layer: Layer, key: str) -> str:
        return f"the integer keys of {key!r} in {layer.class_name}'s config come back as strings"

    candidates = list(filter(numbered, _configured(failure)))
    for layer, twin in failure.suspects():
        for name, _, loaded in changed_attributes(layer, twin) if layer in candidates else ():
            has_string_keys = loaded and re.match(r"\{'-?\d+':", loaded.text)
            if has_string_keys and name.lstrip("_") in numbered(layer):
                yield cause(layer, name.lstrip("_"))
    raiser = _blamed(failure, candidates)
    if raiser and failure.says(r"KeyError: -?\d+\b", "load"):
        yield cause(raiser, numbered(raiser)[0])


def tuple_becomes_list(failure: Failure) -> Iterator[str]:
    def tuples(layer: Layer) -> list[str]:
        return [repr(key) for key in layer.arguments if layer.configured(key).type == "tuple"]

    symptoms = (
        r'can only concatenate (tuple \(not "\w*[Ll]ist\w*"\)|list \(not "tuple"\))'
        # Until TensorFlow 2.2 the error comes from TensorFlow's list wrapper.
        r"|data_structures\.py.*'tuple' object does not support item assignment"
    )
    layer = _blamed(failure, list(filter(tuples, _configured(failure))))
    if layer and failure.stage != "save" and failure.says(symptoms):
        keys = " or ".join(tuples(layer))
        yield f"{layer.class_name} needs a tuple for {keys}, and loading gives it a list"


def method_fails_on_load(failure: Failure) -> Iterator[Claim]:
    for owner, method in failure.raised_in_own[-1:] if failure.at("load") else ():
        key = failure.says(r"KeyError: ('\w+')\s*$")
        if key and method == "from_config":
            fix = "return that key from get_config()"
            yield Claim(
                f"{owner}.from_config() reads {key[1]}, which its config does not hold", fix
            )
        if method in ("from_config", "__init__") and failure.rebuilt_from_config:
            yield Claim(f"{owner}.{method}() expects other values than its config gives back")
        if method in ("build", "call", "compute_output_shape") and failure.rebuilt_from_config:
            given = "the stored shapes and symbolic tensors that loading gives it"
            fix = "let it work for any batch size, on shapes as lists, and without earlier calls"
            yield Claim(f"{owner}.{method}() does not work on {given}", fix)


def from_config_loses_argument(failure: Failure) -> Iterator[str]:
    for layer, twin in failure.suspects() if failure.at("compare") else ():
        rebuilds_itself = layer in _configured(failure) and "from_config" in layer.defines
        for name, saved, loaded in changed_attributes(layer, twin) if rebuilds_itself else ():
            in_config = layer.configured(name).digest == saved.digest
            if in_config and loaded and loaded.digest == layer.defaults.get(name, Value()).digest:
                yield f"{layer.class_name}.from_config() leaves {name!r} at its default"
