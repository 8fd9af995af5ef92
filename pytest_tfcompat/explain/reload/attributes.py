"""The attributes of the original's layers, and of the optimizers and other objects in them."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, List, Mapping, Optional

from ... import internals
from ...bundle.description import Value
from ...errors.blame import is_project_code
from ...subjects import layers, objects
from ...subjects.description import contents, methods, values, walk
from ...subjects.variables import Variable, is_variable
from . import paths
from .paths import Step

#: Attributes that every layer or model has, and that are more than Keras's bookkeeping.
_OF_ALL_LAYERS = {"optimizer", "loss", *internals.COMPILED_PARTS.names, *internals.OF_LAYERS.names}
#: Attributes that differ in most sound models, or that another kind of suspect covers.
_IGNORED = {"name", "built", "build", "stop_training", *internals.BOOKKEEPING.names}


@dataclass(frozen=True, eq=False)
class SavedAttribute:
    #: The key of the layer at which the path starts.
    layer: str
    path: List[Step]
    #: The class of the innermost object that holds it, and the project's methods that assign it.
    owner: str
    set_in: List[str]
    #: Whether it is a library's private attribute.
    is_private: bool
    value: Value
    #: For a variable: its array; and for one that is a weight too, whether it trains.
    array: Any = None
    trains: Optional[bool] = None

    @property
    def label(self) -> str:
        return paths.label(self.path)

    @property
    def is_weight(self) -> bool:
        """Weights are listed only if a method makes them that loading may not run."""
        return self.trains is not None


def record(parts: Mapping[str, object]) -> tuple[list[SavedAttribute], list[Any]]:
    """Also returns the project's classes and functions that it has met."""
    weights: set[int] = set()
    for part in filter(layers.is_layer, parts.values()):
        weights.update(Variable(weight).key for weight in layers.own_weights(part))

    saved = []
    code: dict[int, object] = {}
    seen = set(walk.keys_by_id(parts))
    for key, part in parts.items():
        code[id(type(part))] = type(part)
        for name, value in worth_comparing(part).items():
            for held in paths.values_under(part, [paths.attribute(name)], value, seen):
                if contents.is_code(held.value):
                    code[id(held.value)] = held.value
                elif contents.has_attributes(held.value):
                    code[id(type(held.value))] = type(held.value)
                attribute = _saved_attribute(key, held, weights)
                if attribute:
                    saved.append(attribute)
    return saved, list(filter(is_project_code, code.values()))


def worth_comparing(part: object) -> dict[str, object]:
    """A layer's or module's own attributes, without Keras's bookkeeping."""
    skipped = set(walk.attributes_set_by_keras(part) - _OF_ALL_LAYERS) | _IGNORED
    if layers.is_functional(part):
        # Its other private attributes describe its graph.
        assigned = {*methods.assigning_methods(part), *_OF_ALL_LAYERS}
        skipped |= {name for name in vars(part) if name.startswith("_") and name not in assigned}
    attributes = {}
    for name, value in vars(part).items():
        if name not in skipped and not name.startswith(("__", "_self_", "_tf_")):
            attributes[name] = value
    return attributes


def _saved_attribute(key: str, held: paths.Held, weights: set[int]) -> SavedAttribute | None:
    name = [step.key for step in held.path if not step.is_item][-1]
    # An initialiser has done its work by the time that a model is saved.
    if name in _IGNORED or objects.is_a(held.owner, "Initializer"):
        return None
    set_in = methods.assigning_methods(held.owner).get(name, [])
    is_private = name.startswith("_") and not set_in and name not in _OF_ALL_LAYERS
    saved = SavedAttribute(key, held.path, type(held.owner).__name__, set_in, is_private, Value())
    if not is_variable(held.value):
        return replace(saved, value=values.keep(held.value))

    variable = Variable(held.value)
    if variable.is_seed or objects.is_a(
        held.owner, "Metric", "Optimizer", *internals.OPTIMIZER.names
    ):
        return None
    is_weight = variable.key in weights
    if is_weight and not _may_be_made_late(saved, held.owner):
        return None
    array = variable.read()
    trains = variable.trainable if is_weight else None
    return replace(saved, value=values.describe_value(array), array=array, trains=trains)


def _may_be_made_late(weight: SavedAttribute, owner: object) -> bool:
    is_projects = len(weight.path) == 1 and is_project_code(type(owner)) and not weight.is_private
    return is_projects and set(weight.set_in) not in ({"build"}, {"__init__"})
