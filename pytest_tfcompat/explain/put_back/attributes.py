"""Suspects: the attributes of layers, and of the optimizers, losses and other objects in them."""

from __future__ import annotations

import contextlib
import functools
from dataclasses import replace
from typing import Any, Iterator, NamedTuple

from ... import internals, versions
from ...bundle.proof import Suspect
from ...errors.blame import is_project_code
from ...subjects import layers, objects
from ...subjects.description import constructors, portable
from ...subjects.description.evidence import structure
from ...subjects.variables import Variable, is_variable
from . import slots
from .change import MISSING, Change, Loaded, differing

#: Attributes that every layer or model has, and that are more than Keras's bookkeeping.
_OF_ALL_LAYERS = {"optimizer", "loss", *internals.COMPILED_PARTS.names, *internals.OF_LAYERS.names}
#: Attributes that differ in most sound models, or that another kind of suspect covers.
_NO_SUSPECTS = {"name", "built", "build", "stop_training", *internals.BOOKKEEPING.names}


class Slot(NamedTuple):
    layer: str
    path: list[slots.Step]
    #: The class of the innermost object that holds it, and the methods of it that assign it.
    owner: str
    set_in: list[str]
    is_private: bool
    value: portable.Value
    #: For a variable that is no layer's weight, or a weight that loading may not make.
    array: Any = None
    #: Only for such a weight.
    trains: bool | None = None


def record(parts: dict[str, Any]) -> tuple[list[Slot], list[Any]]:
    """Also returns the project's classes and functions that it met."""
    found, seen = [], {id(part) for part in parts.values()}
    code: dict[int, Any] = {}
    own = (layers.own_weights(part) for part in parts.values() if layers.is_layer(part))
    weights = {Variable(weight).key for listed in own for weight in listed}
    for key, part in parts.items():
        code[id(type(part))] = type(part)
        for name, value in _attributes(part):
            for held in slots.under(part, [slots.Step(False, name)], value, seen):
                is_code, is_object = portable.is_code(held.value), portable.is_object(held.value)
                if is_code or is_object:
                    met = held.value if is_code else type(held.value)
                    code[id(met)] = met
                found += _slots(key, held, weights)
    return found, list(filter(is_project_code, code.values()))


def changes(saved: list[Slot], loaded: Loaded) -> Iterator[Change]:
    replaced: set[tuple[str, str]] = set()
    for slot in (one for one in saved if one.layer in loaded.twins and one.trains is None):
        name, twin = slots.label(slot.path), loaded.twins[slot.layer]
        outer = ((slot.layer, slots.label(slot.path[:size])) for size in range(len(slot.path)))
        now = _read(twin, slot) if replaced.isdisjoint(outer) else None
        if now is None or now.mark == slot.value.mark or not slot.value.content:
            continue
        replaced.add((slot.layer, name))
        put = functools.partial(_put, slot)
        yield Change([_suspect(slot, now)], after=put, turn=1, is_far_fetched=slot.is_private)


class Early:
    """The attributes that differ as soon as the constructor has returned."""

    def __init__(self, saved: list[Slot]) -> None:
        self._slots: dict[str | None, list[Slot]] = {}
        for slot in saved:
            is_loose = slot.array is not None and slot.trains is None
            is_own = len(slot.path) == 1 and not (slot.is_private or is_loose)
            if is_own and slot.value.content and "build" not in slot.set_in:
                self._slots.setdefault(slot.layer, []).append(slot)
        #: By the key of the layer that was made: where each difference is within it.
        self._found: dict[str | None, dict[tuple[str, str], Suspect]] = {}

    def note(self, key: str, made: Any) -> None:
        """Also for the sublayers that a layer of the project's has made."""
        for at, part in structure.under(made) if is_project_code(type(made)) else ():
            for slot in self._of(key + at, part):
                now, where = slots.read(part, slot.path), (at, slots.label(slot.path))
                found = self._found.setdefault(key, {})
                if slot.trains is not None and _read(part, slot) is None:
                    found[where] = replace(_suspect(slot, MISSING), kind="late-weight")
                # What a built-in layer lacks at this point, its own build() will add.
                elif slot.trains is None and now and now.mark != slot.value.mark:
                    is_ours = is_project_code(type(part)) or now is not MISSING
                    found.update({where: _suspect(slot, now)} if is_ours else {})

    def suspects(self, keys: list[str | None]) -> dict[tuple[str, str], Suspect]:
        """One for each attribute that differs in any of these layers."""
        every = (self._found.get(key, {}) for key in reversed(keys))
        return {where: one for found in every for where, one in found.items()}

    def _of(self, key: str, part: Any) -> list[Slot]:
        return [one for one in self._slots.get(key, ()) if one.owner == type(part).__name__]

    def put(self, key: str | None, where: tuple[str, str], outer: Any) -> None:
        made: Any = dict(structure.under(outer)).get(where[0]) if key is not None else None
        held = self._of(f"{key}{where[0]}", made)
        for slot, name in ((one, where[1]) for one in held if slots.label(one.path) == where[1]):
            if slot.trains is None:
                vars(made)[name] = portable.restore(slot.value)
                continue
            form = {"shape": slot.array.shape, "dtype": slot.array.dtype.name}
            weight = made.add_weight(name=name, initializer="zeros", trainable=slot.trains, **form)
            Variable(weight).write(slot.array)
            setattr(made, name, weight)


def _suspect(slot: Slot, now: portable.Value) -> Suspect:
    kind, name = "attribute" if slot.array is None else "variable", slots.label(slot.path)
    place = {"layer": slot.layer, "set_in": slot.set_in, "path": slot.path}
    return differing(kind, name, slot.owner, slot.value, now, **place)


def _attributes(part: Any) -> list[tuple[str, Any]]:
    is_layer = layers.is_layer(part)
    skipped = structure.set_by_keras(versions.keras_flavour(part)) if is_layer else frozenset()
    skipped = (skipped - _OF_ALL_LAYERS) | _NO_SUSPECTS
    if layers.is_functional(part):
        # Its other attributes describe its graph.
        assigned = {*constructors.assigning_methods(part), *_OF_ALL_LAYERS}
        skipped |= {name for name in vars(part) if name.startswith("_") and name not in assigned}
    held = (pair for pair in vars(part).items() if pair[0] not in skipped)
    return [(name, value) for name, value in held if not name.startswith(("__", "_self_", "_tf_"))]


def _slots(key: str, held: slots.Held, weights: set[int]) -> list[Slot]:
    name = next(step.key for step in reversed(held.path) if not step.is_item)
    set_in = constructors.assigning_methods(held.owner).get(name, [])
    is_private = name.startswith("_") and not set_in and name not in _OF_ALL_LAYERS
    place = key, held.path, type(held.owner).__name__, set_in, is_private
    # An initialiser has done its work by the time that a model is saved.
    if name in _NO_SUSPECTS or objects.is_a(held.owner, "Initializer"):
        return []
    if not is_variable(held.value):
        return [Slot(*place, portable.of(held.value))]
    variable = Variable(held.value)
    has_own_turn = objects.is_a(held.owner, "Metric", "Optimizer", *internals.OPTIMIZER.names)
    is_weight = variable.key in weights
    is_made_late = len(held.path) == 1 and is_project_code(type(held.owner))
    is_made_late &= set(set_in) != {"build"} and set(set_in) != {"__init__"} and not is_private
    if (is_weight and not is_made_late) or variable.is_seed or has_own_turn:
        return []
    array = variable.read()
    value = portable.of(array, with_content=False)._replace(content=[None])
    return [Slot(*place, value, array, variable.trainable if is_weight else None)]


def _read(twin: Any, slot: Slot) -> portable.Value | None:
    if slot.array is None:
        return slots.read(twin, slot.path)
    with contextlib.suppress(AttributeError, LookupError, TypeError):
        held = slots.follow(twin, slot.path)
        return portable.of(Variable(held).read(), False) if is_variable(held) else None
    return None


def _put(slot: Slot, loaded: Loaded) -> None:
    twin = loaded.twins.get(slot.layer)
    # Another change may have mended it already, or taken its holder away.
    now = None if twin is None else _read(twin, slot)
    if now is None or now.mark == slot.value.mark:
        return
    if slot.array is None:
        slots.write(twin, slot.path, portable.restore(slot.value), loaded.undo)
    else:
        variable = Variable(slots.follow(twin, slot.path))
        loaded.undo.callback(variable.write, variable.hold())
        variable.write(slot.array)
