"""For a Keras file that cannot be saved: what in the configs it cannot be saved with."""

from __future__ import annotations

import contextlib
import re
from dataclasses import dataclass, replace
from typing import Any, Callable, Iterator
from unittest import mock

from ... import internals
from ...bundle import tree
from ...errors import blame, messages
from ...subjects import layers, objects
from ...subjects.base import Subject
from ...subjects.description import walk
from ..cause import Cause, Claim
from ..failure import Failure
from ..lab import Lab
from ..remedies import AS_KERAS
from ..shrink import fewest
from ..suspect import SaveSuspect, Suspect
from .configured import configured_layers

OBJECT_IN_CONFIG = Cause(
    "object-in-config",
    summary="get_config() returns an object that is neither a plain value nor known to Keras.",
    fix="return its fields from get_config(), and make the object again in from_config()",
)
MISSING_GET_CONFIG = Cause(
    "missing-get-config",
    summary="A layer or schedule has constructor arguments that Keras cannot record by itself.",
    fix="write a get_config() that returns each constructor argument as a plain value",
)
TRACKED_LIST_IN_H5 = Cause(
    "tracked-list-in-h5",
    summary=(
        "Keras 3 wraps a list attribute in a tracker, and H5 cannot copy a config that holds one."
    ),
    fix="in a layer of your own, return list(self.values) from get_config()",
    remedies=(AS_KERAS,),
)

_NOT_JSON = (
    r"(?:Cannot serialize object|Unable to serialize) .*? type <class '([\w.<>]+)'>",
    r"Not JSON Serializable:', <?([\w.<>]+?)(?:\(| object at)",
)
_LIBRARIES = ("tensorflow.", "tf.", "keras.", "tf_keras.", "numpy.")


@dataclass(eq=False)
class ConfigValue(SaveSuspect):
    """A value in a config that is no plain data; without a `name`, a `get_config()` that raises."""

    kind = "config-value"

    #: The class of the value, or of the exception.
    type_name: str = ""
    error: str = ""

    @classmethod
    def find_cure(cls, lab: Lab) -> list[Suspect]:
        """A model can have several, and is saved only once all are left out."""
        if not (lab.format.facts.holds_config and lab.failure.error):
            return []
        classes: dict[str, set[type]] = {}
        by_place: dict[tuple[str, str], Suspect] = {}
        for source_class, suspect in cls._in_configs(lab.original.subject):
            classes.setdefault(suspect.owner, set()).add(source_class)
            by_place[suspect.owner, suspect.name] = suspect

        def saves_without(chosen: list[Suspect]) -> bool:
            with contextlib.ExitStack() as undo:
                for owner in {suspect.owner for suspect in chosen}:
                    keys = [suspect.name for suspect in chosen if suspect.owner == owner]
                    for source_class in classes[owner]:
                        smaller = _get_config_without(keys, source_class)
                        undo.enter_context(mock.patch.object(source_class, "get_config", smaller))
                return lab.saves()

        suspects = list(by_place.values())
        return fewest(suspects, saves_without) if suspects and saves_without(suspects) else []

    @classmethod
    def _in_configs(cls, subject: Subject) -> Iterator[tuple[type, ConfigValue]]:
        keys = walk.keys_by_id(walk.parts_by_key(subject.model))
        others = [part for part in subject.parts() if objects.is_a(part, *internals.CONFIGURED)]
        # Innermost first: leaving out a sublayer would also end the failure, and say less.
        for source in [*reversed(others), *reversed(subject.layers())]:
            source_class = type(source)
            is_only_a_graph = layers.is_model(source) and not blame.is_project_code(source_class)
            if is_only_a_graph or not hasattr(source_class, "get_config"):
                continue
            whole = cls("", source_class.__name__, keys.get(id(source)))
            try:
                config = dict(blame.call(source.get_config))
            except Exception as error:
                blame.raise_unless_model_fault(error)
                text = messages.one_line(error)
                yield source_class, replace(whole, type_name=type(error).__name__, error=text)
                continue
            for key, value in config.items():
                type_name = _first_type_that_is_not_json(value)
                if type_name:
                    yield source_class, replace(whole, name=str(key), type_name=type_name)

    def change(self) -> str:
        if self.name:
            return f"the config of {self.owner} leaves out {self.name!r}"
        return f"{self.owner} has an empty config"

    def explain(self, failure: Failure) -> Claim:
        if not self.name:
            return self._explain_exception(failure)
        value = f"{self.name!r} with a {self.type_name}"
        text = f"{self.owner}.get_config() returns {value}, which the file cannot hold"
        fix = None
        if self.owner == "Lambda":
            fix = "replace the Lambda with a Layer subclass whose config holds plain values"
        elif self.type_name in ("method", "function"):
            fix = "return a plain value, or a registered function"
        elif re.search("Tensor|Variable|ndarray|^u?int|^float", self.type_name):
            fix = "return plain numbers or lists for it, and convert them in the constructor"
        return OBJECT_IN_CONFIG.claim(text, fix)

    def _explain_exception(self, failure: Failure) -> Claim:
        layer = failure.layer(self.layer)
        text = f"{self.owner}.get_config() raises {self.error}"
        if layer and not layer.custom:
            fix = "give it only plain values, named functions and objects that have a get_config()"
            return OBJECT_IN_CONFIG.claim(text, fix)
        if self.type_name == "NotImplementedError":
            return without_get_config(self.owner)
        return MISSING_GET_CONFIG.claim(text)

    @classmethod
    def read_error(cls, failure: Failure) -> Iterator[Claim]:
        cure = failure.cured_by(ConfigValue)
        for suspect in cls._named_by_error(failure):
            yield replace(suspect.explain(failure), proved=any(cured.name for cured in cure))
        for claim in _lacking_get_config(failure):
            yield replace(claim, proved=any(not cured.name for cured in cure))

    @classmethod
    def _named_by_error(cls, failure: Failure) -> Iterator[ConfigValue]:
        """Only if the project's configs have just one value that is no plain data."""
        matches = [failure.says(pattern, "save") for pattern in _NOT_JSON]
        type_name = next((match[1] for match in matches if match), "")
        if type_name in ("", "ellipsis") or type_name.startswith(_LIBRARIES):
            return
        places = set()
        for layer in configured_layers(failure):
            for key, value in layer.known_config.items():
                if not value.is_plain and key in layer.arguments and key not in layer.held:
                    places.add((key, layer.class_name))
        if len(places) == 1:
            yield cls(*places.pop(), type_name=type_name.rpartition(".")[2])

    @classmethod
    def reasons(cls, failure: Failure) -> Iterator[Claim]:
        if not (
            failure.saved_by_keras_3 and failure.says("cannot pickle 'module' object", "save", "h5")
        ):
            return
        cure = next(iter(failure.cured_by(ConfigValue)), None)
        for layer in failure.layers:
            # The description lacks private attributes, where Keras 3.3 keeps some arguments.
            is_cured = cure and cure.layer == layer.key and cure.type_name == "TrackedList"
            for key, value in layer.known_config.items():
                is_tracked = value.type == "list" and (
                    is_cured or layer.attribute(key).type == "list"
                )
                if is_tracked and (cure is None or cure.name == key):
                    yield TRACKED_LIST_IN_H5.claim(
                        f"the config of {layer} holds the tracked list {key!r}"
                    )


def without_get_config(class_name: str, role: str = "") -> Claim:
    """`role` says what the class is for, where its name may not."""
    subject = f"{class_name}, which {role}," if role else class_name
    return MISSING_GET_CONFIG.claim(f"{subject} has no get_config()")


def _lacking_get_config(failure: Failure) -> Iterator[Claim]:
    if not failure.says(r"NotImplementedError.*must override\s+`?get_config", "save"):
        return
    schedule = failure.says(r"Learning rate schedule (?:'(\w+)' )?must override")
    if schedule:
        yield without_get_config(
            schedule[1] or "the schedule", "sets the optimizer's learning rate"
        )
    lacking = set()
    for layer in failure.layers:
        if layer.custom and layer.arguments and "get_config" not in layer.defines:
            lacking.add(layer.class_name)
    named = failure.says(r"(?:Layer|Object) (\w+) (?:has arguments|was created by passing)")
    for class_name in sorted(lacking):
        if named is None or named[1] == class_name:
            yield without_get_config(class_name, "takes constructor arguments")


def _first_type_that_is_not_json(value: Any) -> str | None:
    if type(value) not in (dict, list, tuple):
        return None if tree.is_constant(value) else type(value).__name__
    for item in value.values() if isinstance(value, dict) else value:
        type_name = _first_type_that_is_not_json(item)
        if type_name:
            return type_name
    return None


def _get_config_without(
    keys: list[str], source_class: Any
) -> Callable[[object], dict[str, object]]:
    """The empty key stands for the whole config."""
    get_config = source_class.get_config

    def smaller(source: object) -> dict[str, object]:
        if "" in keys:
            return {"name": walk.name_of(source)}
        config = blame.call(get_config, source)
        return {key: value for key, value in config.items() if str(key) not in keys}

    return smaller
