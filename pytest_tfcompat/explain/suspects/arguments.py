"""Constructor arguments that do not survive `get_config()`, JSON and `from_config()`."""

from __future__ import annotations

import re
import sys
from dataclasses import dataclass, replace
from typing import Any, Iterator, Optional

from ...bundle.description import Layer, Value
from ...errors import blame
from ...results import Site
from ...subjects.description import constructors, contents, values
from .. import changes
from ..cause import Cause, Claim
from ..failure import Failure
from ..reload.first_load import FirstLoad
from ..reload.originals import Instance
from ..reload.trial import Trial
from ..remedies import AS_KERAS
from ..suspect import ChangedValue, LoadSuspect, Suspect
from . import custom_objects
from .configured import WEIGHTS_DO_NOT_FIT, configured_layers, layer_named_by_error

CONFIG_DROPS_ARGUMENT = Cause(
    "config-drops-argument",
    summary="get_config() leaves out a constructor argument, so the loaded layer has its default.",
    fix="return it from get_config()",
)
FROM_CONFIG_LOSES_ARGUMENT = Cause(
    "from-config-loses-argument",
    summary=(
        "The config holds the right value, and from_config() does not hand it to the constructor."
    ),
    fix="pass it on in from_config(), under the key that get_config() uses",
)
ARGUMENT_CHANGED = Cause(
    "argument-changed",
    summary="The constructor gets another value when loading than it got when the model was made.",
    fix="keep the argument as it was given, and return that from get_config()",
)
ARRAY_IN_CONFIG = Cause(
    "array-in-config",
    summary=(
        "get_config() returns an array or tensor, which comes back to the constructor as a dict."
    ),
    fix="return it as a list (.tolist()), and convert it in the constructor or in call()",
)
TUPLE_BECOMES_LIST = Cause(
    "tuple-becomes-list",
    summary="The config holds a tuple, which JSON gives back as a list.",
    fix="convert the argument with tuple() in the constructor",
)
CONFIG_KEYS_BECOME_STRINGS = Cause(
    "config-keys-become-strings",
    summary="The config holds a dict with integer keys, and JSON makes every key a string.",
    fix="convert the keys back with int() in the constructor",
)
SUBLAYER_NOT_DESERIALIZED = Cause(
    "sublayer-not-deserialized",
    summary=(
        "A layer given to the constructor is stored as a dict, and nothing makes it a layer again."
    ),
    fix="let from_config() pass it through keras.layers.deserialize()",
)

_JSON_TYPES = ("str", "int", "float", "bool", "list", "tuple", "dict")
#: How the arguments' names end that Keras accepts as a stored dict too.
_TAKEN_AS_DICTS = ("constraint", "dtype", "initializer", "regularizer")
#: How the text of a dict with integer keys starts, before JSON and after it.
_INTEGER_KEYS, _STRING_KEYS = r"\{-?\d+:", r"\{'-?\d+':"


@dataclass(eq=False)
class Argument(ChangedValue):
    """An argument for which loading gives the constructor another value than the user did."""

    kind = "argument"

    reference: str = ""
    #: False if loading leaves it out. `loaded` is then its default.
    was_passed: bool = True
    #: What `get_config()` returns for it. None if it leaves it out.
    in_config: Optional[Value] = None

    @classmethod
    def find(cls, load: FirstLoad) -> Iterator[LoadSuspect]:
        """One for each argument of each class."""
        for object_class in load.classes_by_suspicion():
            calls = [
                (made.original, made.passed) for made in load.constructions.get(object_class, ())
            ]
            if load.loaded is None and not calls and blame.is_project_code(object_class):
                # The load ended before it came to this class, so each argument is a suspect.
                calls = [(original, {}) for original in load.instances[object_class]]
            suspects: list[Argument] = []
            for original, passed in calls:
                suspects += cls._in_one_call(object_class, original, passed)
            by_name: dict[str, Argument] = {}
            for suspect in sorted(suspects, key=Argument._is_equal):
                by_name.setdefault(suspect.name, suspect)
            for suspect in by_name.values():
                if load.loaded is None or not suspect._is_resolved_by_keras(object_class):
                    yield suspect

    @classmethod
    def _in_one_call(
        cls, object_class: type, original: Instance, passed: dict[str, Value]
    ) -> Iterator[Argument]:
        for name, saved in original.arguments.items():
            suspect = cls(
                name,
                object_class.__name__,
                original.layer,
                saved=saved,
                loaded=passed.get(name) or _default(object_class, name),
                reference=contents.refer(object_class),
                was_passed=name in passed,
                in_config=original.config.get(name),
            )
            # An equal string is another object, which the project's code may tell by `is`.
            is_new_string = name in passed and saved.type == "str"
            if not suspect._is_equal() or (is_new_string and blame.is_project_code(object_class)):
                is_harmless = suspect._is_equal() or suspect._is_resolved_by_keras(object_class)
                suspect.is_far_fetched = is_harmless
                yield suspect

    def _is_equal(self) -> bool:
        return self.saved.is_same(self.loaded)

    def _is_resolved_by_keras(self, object_class: type) -> bool:
        """Keras's own classes take an initialiser or a function by its name or its config."""
        is_by_name = self.saved.type in ("function", "object", "str", "NoneType")
        return is_by_name and self.in_config is not None and not blame.is_project_code(object_class)

    def put_back(self, trial: Trial) -> None:
        object_class, name = contents.resolve(self.reference), self.name

        def give(original: Instance, passed: dict[str, Any]) -> None:
            saved = original.arguments.get(name)
            now = (
                values.describe_value(passed[name])
                if name in passed
                else _default(object_class, name)
            )
            if saved is not None and not saved.is_same(now):
                if saved.can_be_restored:
                    passed[name] = values.restore(saved)
                elif name in passed:
                    keras = trial.loader.loading.keras
                    passed[name] = keras.utils.deserialize_keras_object(passed[name])
            if type(passed.get(name)) is str:
                passed[name] = sys.intern(passed[name])  # As a literal in the user's code is.

        trial.on_construction(self.reference, give)

    def change(self) -> str:
        return f"{self.owner} is given {self.name}={self.saved.text}"

    def explain(self, failure: Failure) -> Claim:
        saved, loaded = self.saved.text, self.loaded.text
        in_config = self.in_config and self.in_config.text
        if not self.was_passed and in_config is None:
            return self._dropped_with_others(failure)
        if not self.was_passed:
            return _not_handed_on(self.owner, self.name, self.loaded.text != values.MISSING.text)
        if (self.saved.type, self.loaded.type) == ("array", "dict"):
            return _array_as_dict(self.owner, self.name)
        if (
            saved != loaded
            and saved.replace("(", "[").replace(",)", "]").replace(")", "]") == loaded
        ):
            return _tuple_as_list(self.owner, [self.name], is_nested=saved.count("(") > 1)
        if re.match(_INTEGER_KEYS, saved) and loaded.startswith("{'") and in_config == saved:
            return _keys_as_strings(self.owner, self.name)
        if re.search(r"\{'(module|class_name)'", loaded) and "'class_name'" not in saved:
            return self._left_as_stored_dict(failure)
        if self.saved.type == self.loaded.type == "str" and self.is_far_fetched and saved == loaded:
            effect = "as `is` does, and loading gives it a copy"
            text = f"{self.owner} tells a string from an equal one, {effect}"
            return ARGUMENT_CHANGED.claim(text, "compare strings with ==")

        made = f"{self.owner} was made with {self.name}={saved}"
        convert = "turn it back into the value that it was, in from_config() or in the constructor"
        if in_config in (None, saved):
            return ARGUMENT_CHANGED.claim(f"{made}, and loading passes it {loaded}", convert)
        # What no config can hold, such as an enum or an array, cannot be returned as it is.
        fix = None if self.saved.type in _JSON_TYPES else convert
        if re.fullmatch(r"<\w+>", saved) and self.loaded.type == "str":
            # A name does not hold the object's own arguments.
            fix = "store it with serialize_keras_object(), and deserialise it in from_config()"
        return ARGUMENT_CHANGED.claim(f"{made}, and its get_config() returns {in_config}", fix)

    def _dropped_with_others(self, failure: Failure) -> Claim:
        of_its_class = [other for other in failure.cured_by(Argument) if other.owner == self.owner]
        names = [other.name for other in of_its_class if other.in_config is None]
        layer = failure.layer(self.layer)
        claim = dropped(self.owner, names, is_of_keras=bool(layer and not layer.custom))
        if any(other.saved.type == "array" for other in of_its_class if other.name in names):
            # An array in a config comes back as a dict.
            return replace(claim, fix=f"{claim.fix}; an array as a list, with .tolist()")
        return claim

    def _left_as_stored_dict(self, failure: Failure) -> Claim:
        argument = f"the {self.name} of {self.owner}"
        unknown = custom_objects.name_not_found(failure)
        if unknown and (unknown in self.saved.text or self.saved.type in ("function", "NoneType")):
            text = f"{argument} is stored as {unknown}, which loading does not find"
            return custom_objects.UNREGISTERED_OBJECT.claim(text, custom_objects.PASS_IT)
        layer = failure.layer(self.layer)
        if layer and not layer.custom and failure.format == "h5":
            text = f"H5 stores {argument} as a dict, which its loader does not read"
            return SUBLAYER_NOT_DESERIALIZED.claim(
                text, "wrap it in a layer of your own that deserialises it"
            ).with_remedies(AS_KERAS)
        return _not_deserialized(self.owner, self.name, self.saved)

    @classmethod
    def guess(cls, failure: Failure) -> Iterator[Claim]:
        """The changes that JSON and `from_config()` are known to make."""
        yield from _guess_sublayer_as_dict(failure)
        yield from _guess_object_as_dict(failure)
        yield from _guess_keys_as_strings(failure)
        yield from _guess_tuple_as_list(failure)
        yield from _guess_not_handed_on(failure)
        yield from _guess_array_as_dict(failure)


class DroppedArgument(Suspect):
    """Without an experiment, many faults look like an argument that the config leaves out."""

    @classmethod
    def guess(cls, failure: Failure) -> Iterator[Claim]:
        for layer, names in [*_dropped_and_changed(failure), *_dropped_and_needed(failure)]:
            if {"inputs", "outputs"} <= set(names) and "Functional" in layer.bases:
                other = (
                    f"the constructor of {layer.class_name} has other arguments than Functional's"
                )
                fix = (
                    "make the graph in the constructor, from plain arguments that are in the config"
                )
                yield CONFIG_DROPS_ARGUMENT.claim(f"{other}, so Keras stores no graph for it", fix)
            if names:
                yield dropped(layer.class_name, names)


def dropped(owner: str, names: list[str], is_of_keras: bool = False) -> Claim:
    """For the arguments of one class that its config leaves out."""
    noun, pronoun = ("argument", "it") if len(names) == 1 else ("arguments", "them")
    listed = " and ".join(map(repr, names))
    method = "the get_config() of a subclass" if is_of_keras else "get_config()"
    text = f"{owner}.get_config() leaves out the constructor {noun} {listed}"
    claim = CONFIG_DROPS_ARGUMENT.claim(text, f"return {pronoun} from {method}")
    return claim.at(Site(owner, "get_config", ",".join(sorted(names))))


def handed_on(names: list[str], parent: Layer, attribute: str, loaded: Value | None) -> list[str]:
    """Those of a parent's arguments from which a sublayer's changed attribute may have come.

    Such an argument is named like the attribute, or its default is what the attribute now holds.
    """
    likely = []
    for name in names:
        default = parent.defaults.get(name)
        has_its_default = default and loaded and default.digest == loaded.digest
        if has_its_default or attribute.lstrip("_") in name:
            likely.append(name)
    return likely


def _not_handed_on(owner: str, name: str, has_default: bool = True) -> Claim:
    effect = f"leaves {name!r} at its default" if has_default else f"drops {name!r}"
    claim = FROM_CONFIG_LOSES_ARGUMENT.claim(f"{owner}.from_config() {effect}")
    return claim.at(Site(owner, "from_config", name))


def _array_as_dict(owner: str, name: str) -> Claim:
    text = f"{owner}.get_config() returns the array {name!r}, which comes back as a dict"
    return ARRAY_IN_CONFIG.claim(text)


def _tuple_as_list(owner: str, names: list[str], is_nested: bool = False) -> Claim:
    text = f"{owner} needs a tuple for {' or '.join(map(repr, names))}, and loading gives it a list"
    fix = "convert it with tuple() in the constructor, and also each list inside it"
    return TUPLE_BECOMES_LIST.claim(text, fix if is_nested else None)


def _keys_as_strings(owner: str, name: str) -> Claim:
    text = f"the integer keys of {name!r} in {owner}'s config come back as strings"
    return CONFIG_KEYS_BECOME_STRINGS.claim(text)


def _not_deserialized(owner: str, name: str, saved: Value) -> Claim:
    text = f"{name!r} was {saved.text}, and reaches the constructor of {owner} as a stored dict"
    fix = "let from_config() pass it through keras.utils.deserialize_keras_object()"
    return SUBLAYER_NOT_DESERIALIZED.claim(text, None if saved.type == "Layer" else fix)


def _default(object_class: type, name: str) -> Value:
    parameter = constructors.parameters(object_class).get(name)
    if parameter is None or parameter.default is parameter.empty:
        return values.MISSING
    return values.describe_value(parameter.default)


def _guess_sublayer_as_dict(failure: Failure) -> Iterator[Claim]:
    def given_sublayers(layer: Layer) -> list[str]:
        held = {path.partition("/")[0].lstrip("_") for path in layer.held}
        return [name for name in layer.arguments if name in layer.known_config and name in held]

    is_called = failure.says(r"'(dict|TrackedDict|_DictWrapper)' object is not callable")
    # Keras 2.13 to 2.15 hide that error behind this one.
    is_hidden = failure.says(r"object at \w+> could not be deserialized properly")
    layers = [layer for layer in configured_layers(failure) if "from_config" not in layer.defines]
    layer = layer_named_by_error(failure, list(filter(given_sublayers, layers)))
    if layer and (is_called or is_hidden):
        yield _not_deserialized(
            layer.class_name, given_sublayers(layer)[0], Value("Layer", "a layer")
        )


def _guess_object_as_dict(failure: Failure) -> Iterator[Claim]:
    """No experiment can put back an object that holds more than plain data."""
    if not failure.says(r"'(dict|TrackedDict|_DictWrapper)' object has no attribute"):
        return
    for layer in filter(failure.raised_by, configured_layers(failure)):
        names = " or ".join(repr(name) for name in layer.arguments if _becomes_dict(name, layer))
        if names:
            text = f"{layer.class_name}.get_config() stores the object {names} as a dict"
            fix = f"make {names} again from that dict, in from_config()"
            yield ARGUMENT_CHANGED.claim(f"{text}, which is what the constructor then gets", fix)


def _becomes_dict(argument: str, layer: Layer) -> bool:
    if argument not in layer.known_config or argument.endswith(_TAKEN_AS_DICTS):
        return False
    stored = layer.configured(argument)
    if not stored.is_plain:
        return True  # Keras makes a dict of an object that `get_config()` returns as it is.
    return stored.type == "dict" and layer.attribute(argument).type != "dict"


def _guess_keys_as_strings(failure: Failure) -> Iterator[Claim]:
    def with_integer_keys(layer: Layer) -> list[str]:
        config = layer.known_config
        return [name for name in config if re.match(_INTEGER_KEYS, config[name].text or "")]

    layers = list(filter(with_integer_keys, configured_layers(failure)))
    for layer, twin in failure.likely_pairs():
        if layer not in layers:
            continue
        for name, _, loaded in changes.in_attributes(layer, twin):
            has_string_keys = loaded and re.match(_STRING_KEYS, loaded.text)
            if has_string_keys and name.lstrip("_") in with_integer_keys(layer):
                yield _keys_as_strings(layer.class_name, name.lstrip("_"))
    raising = layer_named_by_error(failure, layers)
    if raising and failure.says(r"KeyError: -?\d+\b", "load"):
        yield _keys_as_strings(raising.class_name, with_integer_keys(raising)[0])


def _guess_tuple_as_list(failure: Failure) -> Iterator[Claim]:
    def tuples(layer: Layer) -> list[str]:
        return [name for name in layer.arguments if layer.configured(name).type == "tuple"]

    symptoms = (
        r'can only concatenate (tuple \(not "\w*[Ll]ist\w*"\)|list \(not "tuple"\))'
        # Until TensorFlow 2.2 the error comes from TensorFlow's list wrapper.
        r"|data_structures\.py.*'tuple' object does not support item assignment"
    )
    layer = layer_named_by_error(failure, list(filter(tuples, configured_layers(failure))))
    if layer and failure.stage != "save" and failure.says(symptoms):
        yield _tuple_as_list(layer.class_name, tuples(layer))


def _guess_not_handed_on(failure: Failure) -> Iterator[Claim]:
    if not failure.at("compare"):
        return
    rebuilding = [layer for layer in configured_layers(failure) if "from_config" in layer.defines]
    for layer, twin in failure.likely_pairs():
        if layer not in rebuilding:
            continue
        for name, saved, loaded in changes.in_attributes(layer, twin):
            is_default = loaded and loaded.digest == layer.defaults.get(name, Value()).digest
            if is_default and layer.configured(name).digest == saved.digest:
                yield _not_handed_on(layer.class_name, name)


def _guess_array_as_dict(failure: Failure) -> Iterator[Claim]:
    twins = {layer.key: twin for layer, twin in failure.pairs}
    misuse = r"'dict'|Dict'|_DictWrapper|could not be deserialized properly"
    is_misused = failure.facts.holds_config and failure.says(misuse)
    is_quoted = failure.says("__numpy__|__tensor__")
    for layer in failure.layers:
        for name, value in layer.known_config.items():
            if value.type != "array":
                continue
            is_dict = layer.key in twins and twins[layer.key].attribute(name).type == "dict"
            if is_dict or is_quoted or (is_misused and failure.raised_by(layer)):
                yield _array_as_dict(layer.class_name, name)
    if failure.says("Unknown object: '__(numpy|tensor)__'", "load"):
        text = "the config of an initialiser or the like holds an array, which H5 cannot load"
        yield ARRAY_IN_CONFIG.claim(text)


def _dropped_and_changed(failure: Failure) -> Iterator[tuple[Layer, list[str]]]:
    twins = {layer.key: twin for layer, twin in failure.pairs}

    def changed_attributes(layer: Layer) -> list[changes.ChangedAttribute]:
        return changes.in_attributes(layer, twins.get(layer.key, layer))

    for likely, _ in failure.likely_pairs():
        in_likely = changed_attributes(likely)
        # The argument may be handed on to a sublayer, which is then the first to differ.
        for layer in [likely, *failure.parents(likely)]:
            names = failure.dropped_arguments(layer)
            if not names:
                continue
            changed = {each.name.lstrip("_") for each in [*changed_attributes(layer), *in_likely]}
            yield layer, [name for name in names if name in changed]
            unheld = [name for name in names if not _is_held(name, layer)]
            if layer is not likely:
                for attribute, _, loaded in in_likely:
                    yield layer, handed_on(unheld, layer, attribute, loaded)
            elif in_likely:
                yield layer, unheld


def _dropped_and_needed(failure: Failure) -> Iterator[tuple[Layer, list[str]]]:
    """For a failed load: the argument has no default, or its default changes the weights."""
    if failure.stage != "load":
        return
    required = failure.says(r"__init__\(\) missing \d+ required [\w-]+ arguments?: ([^\n]*)")
    # A frozen layer gives the same error: see weights-swapped.
    is_all_trainable = all(layer.trainable for layer in failure.layers)
    has_other_shape = is_all_trainable and failure.says(WEIGHTS_DO_NOT_FIT)
    has_other_count = failure.says(
        r"expected [1-9]\d* variables, but received|Layer count mismatch"
    )
    for layer in failure.layers:
        names = failure.dropped_arguments(layer)
        if required:
            yield layer, [name for name in names if repr(name) in required[1]]
        elif not names or not (layer.weights or failure.children(layer)):
            continue
        elif has_other_shape:
            yield layer, names
        elif has_other_count:
            # A wrong count has other causes too, so it needs an attribute that holds the argument.
            yield layer, [name for name in names if _is_held(name, layer)]


def _is_held(argument: str, layer: Layer) -> bool:
    return any(name.lstrip("_") == argument for name in layer.attributes)
