"""For a file that does not load: the keys of a config that its constructor does not name."""

from __future__ import annotations

import re
from dataclasses import dataclass, replace
from typing import Any, Iterator, NamedTuple

from ...bundle.description import Layer
from ...subjects.description import constructors, contents
from ..cause import Cause, Claim
from ..failure import Failure
from ..reload.first_load import FirstLoad
from ..reload.originals import Instance
from ..reload.trial import Trial
from ..suspect import LoadSuspect
from .configured import configured_layers, layer_named_by_error

CONSTRUCTOR_WITHOUT_KWARGS = Cause(
    "constructor-without-kwargs",
    summary="The config holds name, trainable and dtype, and the constructor takes none of them.",
    fix="accept **kwargs in __init__ and pass them to super().__init__()",
)
CONFIG_KEY_NOT_ACCEPTED = Cause(
    "config-key-not-accepted",
    summary="get_config() returns a key that is not an argument of the constructor.",
    fix="give each key of get_config() the name of the constructor's argument",
)
ARGUMENT_GIVEN_TWICE = Cause(
    "argument-given-twice",
    summary=(
        "A subclass passes an argument to its parent, and the inherited config passes it again."
    ),
    fix="remove that key from what get_config() returns",
)

#: By role: the keys that Keras's own `get_config()` adds.
_OF_BASE_CLASS = {
    "Layer": ("name", "trainable", "dtype"),
    "Loss": ("name", "reduction", "dtype"),
    "Metric": ("name", "dtype"),
}
#: Keras's base classes take these.
_INHERITED = {
    *("name", "trainable", "dtype", "reduction"),
    *("batch_input_shape", "activity_regularizer", "autocast"),
}
#: The error names the class only from Python 3.10.
_UNEXPECTED = r"(?:(\w+)\.)?__init__\(\) got an unexpected keyword argument '(\w+)'"
_REFUSED = (
    r"Keyword argument not understood:', '(\w+)'",
    r"Unrecognized keyword arguments passed to \w+: \{'(\w+)'",
    r"__init__\(\) got an unexpected keyword argument '(\w+)'",
)
_TWICE = r"__init__\(\) got multiple values for (?:keyword )?argument '(\w+)'"


class _Mismatch(NamedTuple):
    """Between what loading has passed to a class's constructor, and what that names."""

    object_class: type
    surplus: list[str]
    missing: list[str]


@dataclass(eq=False)
class MisnamedKey(LoadSuspect):
    """The one key that the constructor does not know, where it also lacks just one argument."""

    kind = "misnamed-key"

    reference: str = ""
    argument: str = ""

    @classmethod
    def find(cls, load: FirstLoad) -> Iterator[LoadSuspect]:
        for object_class, surplus, missing in _mismatches(load):
            unknown = [key for key in surplus if key not in _INHERITED]
            if len(unknown) == len(missing) == 1:
                reference = contents.refer(object_class)
                yield cls(
                    unknown[0], object_class.__name__, reference=reference, argument=missing[0]
                )

    def put_back(self, trial: Trial) -> None:
        def rename(original: Instance, passed: dict[str, Any]) -> None:
            if self.name in passed:
                passed[self.argument] = passed.pop(self.name)

        trial.on_construction(self.reference, rename)

    def change(self) -> str:
        return f"{self.owner} is given the config's {self.name!r} as {self.argument!r}"

    def explain(self, failure: Failure) -> Claim:
        returned = f"{self.owner}.get_config() returns {self.name!r}"
        return CONFIG_KEY_NOT_ACCEPTED.claim(
            f"{returned}, and its constructor needs {self.argument!r}"
        )


@dataclass(eq=False)
class SurplusKey(LoadSuspect):
    kind = "surplus-argument"

    reference: str = ""
    #: See `Instance`.
    role: str = "Layer"

    @classmethod
    def find(cls, load: FirstLoad) -> Iterator[LoadSuspect]:
        # The outer errors quote the whole config, so only the innermost is read.
        innermost = load.failure.error.rpartition("Error: ")[2]
        complaint = " ".join(re.findall(r"(?i)(?:argument|keyword|kwarg).{0,80}", innermost))
        for object_class, surplus, missing in _mismatches(load):
            refused = surplus
            if constructors.takes_any_keyword(object_class):
                refused = [key for key in surplus if repr(key) in complaint]
            if not (refused or missing):
                continue
            # An error names only the first fault, and a key may be refused once that one is gone.
            for key in dict.fromkeys([*refused, *surplus]):
                yield cls(
                    key,
                    object_class.__name__,
                    is_far_fetched=key not in refused,
                    reference=contents.refer(object_class),
                    role=load.instances[object_class][0].role,
                )

    def put_back(self, trial: Trial) -> None:
        def drop(original: Instance, passed: dict[str, Any]) -> None:
            passed.pop(self.name, None)

        trial.on_construction(self.reference, drop)

    def change(self) -> str:
        return f"{self.owner} is not given {self.name!r}"

    def explain(self, failure: Failure) -> Claim:
        constructor = f"{self.owner}.__init__()" if self.owner else "a constructor"
        if failure.says(f"multiple values for (keyword )?argument '{re.escape(self.name)}'"):
            text = f"{constructor} sets {self.name!r} itself, and its config holds it too"
            return ARGUMENT_GIVEN_TWICE.claim(text)
        if self.name in _OF_BASE_CLASS.get(self.role, ()):
            text = f"{constructor} takes no **kwargs, and loading passes it {self.name!r}"
            return CONSTRUCTOR_WITHOUT_KWARGS.claim(text)
        text = (
            f"{self.owner}.get_config() returns {self.name!r}, which its constructor does not take"
        )
        fix = "let the constructor take that key, or remove it in get_config() or from_config()"
        is_misnamed = failure.is_cured_by(MisnamedKey.kind) or not failure.proof.cure
        return CONFIG_KEY_NOT_ACCEPTED.claim(text, None if is_misnamed else fix)

    @classmethod
    def read_error(cls, failure: Failure) -> Iterator[Claim]:
        for suspect in cls._named_by_error(failure):
            claim = suspect.explain(failure)
            may_be_misnamed = claim.cause is CONFIG_KEY_NOT_ACCEPTED
            is_renamed = may_be_misnamed and failure.is_cured_by(MisnamedKey.kind)
            yield replace(claim, proved=failure.is_cured_by(cls.kind) or is_renamed)

    @classmethod
    def _named_by_error(cls, failure: Failure) -> Iterator[SurplusKey]:
        unexpected = failure.says(_UNEXPECTED, "load")
        if unexpected and unexpected[2] in _OF_BASE_CLASS["Layer"]:
            class_name, key = unexpected.groups()
            layers = _not_taking(failure, key, defines="__init__")
            layers = [layer for layer in layers if class_name in (None, layer.class_name)]
            if layers:
                layer = layer_named_by_error(failure, layers)
                yield cls(key, layer.class_name if layer else "")

        # A key that another Keras or a built-in parent has added is not the project's fault.
        key = _first_group(failure, *_REFUSED)
        if failure.same_keras and key not in (*_OF_BASE_CLASS["Layer"], "batch_input_shape"):
            layers = _not_taking(failure, key, defines="get_config")
            layers = [layer for layer in layers if layer.bases[0] in ("Layer", "Model")]
            layer = layer_named_by_error(failure, layers)
            if layer:
                yield cls(key, layer.class_name)

        key = _first_group(failure, _TWICE)
        layer = layer_named_by_error(failure, _not_taking(failure, key, defines="__init__"))
        if layer:
            yield cls(key, layer.class_name)


def _mismatches(load: FirstLoad) -> Iterator[_Mismatch]:
    if load.loaded is not None:
        return
    for object_class in load.classes_by_suspicion():
        passed: set[str] = set()
        for construction in load.constructions.get(object_class, ()):
            passed.update(construction.passed)
        parameters = constructors.parameters(object_class)
        missing = []
        for name, parameter in parameters.items():
            is_named = parameter.kind is parameter.POSITIONAL_OR_KEYWORD
            if is_named and parameter.default is parameter.empty and name not in passed:
                missing.append(name)
        if passed:
            yield _Mismatch(object_class, sorted(passed - parameters.keys()), missing)


def _not_taking(failure: Failure, key: str, defines: str) -> list[Layer]:
    """The layers with that method of their own, whose config has a key that is no argument."""
    return [
        layer
        for layer in configured_layers(failure)
        if defines in layer.defines and key in layer.known_config and key not in layer.arguments
    ]


def _first_group(failure: Failure, *patterns: str) -> str:
    for pattern in patterns:
        match = failure.says(pattern, "load")
        if match:
            return match[1]
    return ""
