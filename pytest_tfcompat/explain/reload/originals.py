"""In the caller: writes down the original's values, for the fresh process that puts them back."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass
from typing import Any, Dict, Iterable, List, Optional

from ... import internals
from ...bundle import records, references
from ...bundle.description import Layer, Value
from ...bundle.folder import Bundle
from ...errors import blame
from ...subjects import layers, objects
from ...subjects.base import Subject
from ...subjects.description import constructors, contents, values, walk
from ...subjects.description.callbacks import HeldByCallback
from ...subjects.original import Original
from ...subjects.variables import is_variable
from ..suspect import LoadSuspect
from . import attributes
from .attributes import SavedAttribute

#: The bundle's file for them, for as long as the search runs.
FILE = "suspects"
#: Loading may change these arguments of a layer freely, or another kind of suspect covers them.
_FREE_ARGUMENTS = {"name", "trainable", "weights", "input_shape"}


@dataclass(frozen=True)
class LiveModel:
    """The original, as `LoadSuspect.record` is given it."""

    subject: Subject
    #: Its layers and modules, by key.
    parts: dict[str, Any]
    attributes: list[SavedAttribute]
    #: The project's classes and functions that it is made of, or that it holds.
    code: list[Any]
    held_by_callbacks: list[HeldByCallback]


@dataclass(frozen=True, eq=False)
class Instance:
    """An object that loading makes from a config: a layer, a loss, an initialiser and so on."""

    name: str
    #: Its key, if it is a layer.
    layer: Optional[str]
    #: As `Value.type`: `Layer`, `Loss`, `Metric`, `Optimizer` or `object`.
    role: str
    #: What its constructor was given, as far as that is known; and what `get_config()` returns.
    arguments: Dict[str, Value]
    config: Dict[str, Value]
    #: Only for an optimizer, which is built from some that a method has set.
    attributes: Dict[str, Value]


@dataclass(frozen=True)
class Originals:
    #: Only their outlines.
    layers: List[Layer]
    attributes: List[SavedAttribute]
    #: By a reference to their class.
    instances: Dict[str, List[Instance]]
    #: As JSON, by the name of the kind's class: what its `record` returned.
    by_kind: Dict[str, Any]

    @classmethod
    def read(cls, bundle: Bundle) -> Originals:
        return records.from_json(cls, bundle.read(FILE))

    def has_record_of(self, kind: type[LoadSuspect]) -> bool:
        return kind.__name__ in self.by_kind


def write(original: Original, kinds: Iterable[type[LoadSuspect]], bundle: Bundle) -> None:
    original.restore()
    subject = original.subject
    parts = walk.parts_by_key(subject.model)
    saved_attributes, code = attributes.record(parts)
    model = LiveModel(subject, parts, saved_attributes, code, original.held_by_callbacks)
    by_kind = {}
    for kind in kinds:
        with blame.ignoring_model_errors():  # The other kinds can be tried without this one.
            by_kind[kind.__name__] = records.to_json(kind.record(model))
    originals = Originals(walk.outline(parts), saved_attributes, _instances(model), by_kind)
    bundle.write(FILE, records.to_json(originals))


def _instances(model: LiveModel) -> dict[str, list[Instance]]:
    keys = walk.keys_by_id(model.parts)
    configured = [
        part for part in model.subject.parts() if objects.is_a(part, *internals.CONFIGURED)
    ]
    by_class: dict[type, list[Instance]] = defaultdict(list)
    for source in [*model.subject.layers(), *configured]:
        is_only_a_graph = layers.is_model(source) and not blame.is_project_code(type(source))
        # Keras 3 also has a tuple that is called Loss.
        if not (is_only_a_graph or isinstance(source, tuple)):
            by_class[type(source)].append(_instance(source, keys.get(id(source))))
    importable = filter(references.is_importable, by_class)
    return {contents.refer(source_class): by_class[source_class] for source_class in importable}


def _instance(source: Any, key: str | None) -> Instance:
    config: Any = {}
    with blame.ignoring_model_errors():
        config = blame.call(source.get_config)
    arguments = _arguments(source, config)
    if key and config.get("name", source.name) != source.name:
        arguments["name"] = values.keep(source.name)

    role = values.describe_value(source).type
    held = vars(source) if role == "Optimizer" else {}
    return Instance(
        name=walk.name_of(source),
        layer=key,
        role=role,
        arguments=arguments,
        config={name: values.describe_value(config[name]) for name in arguments if name in config},
        attributes={name: values.keep(value) for name, value in held.items()},
    )


def _arguments(source: object, config: dict[str, Any]) -> dict[str, Value]:
    skipped = set(_FREE_ARGUMENTS) if layers.is_layer(source) else {"name"}
    if layers.is_model(source):
        skipped |= {"inputs", "outputs"}
    given = constructors.given_arguments(source)
    arguments = {}
    for name, value in given.items():
        if name not in skipped and not is_variable(value):
            arguments[name] = values.keep(value)
    if not blame.is_project_code(type(source)):
        return arguments

    # Where no attribute has an argument's name, the config may still tell what it was.
    for name in constructors.parameters(type(source)):
        if name in config and name not in given and name not in skipped:
            stored = config[name]
            is_object = isinstance(stored, dict) and stored.keys() >= {"class_name", "config"}
            arguments[name] = (
                values.describe_stored_object(stored) if is_object else values.keep(stored)
            )
    return arguments
