"""The constructor arguments of each part of a model, as its attributes hold them.

Comparing `get_config()` would show nothing: a key that it leaves out is missing on both sides.
"""

from __future__ import annotations

import contextlib
import enum
import inspect
from collections.abc import Mapping
from typing import Any, Iterator, NamedTuple

import numpy as np
import tensorflow as tf

from .. import internals
from ..bundle import tree
from . import constructors, layers, objects
from .variables import Variable, is_variable

_COMPILED_IN = ("Loss", "Metric", *internals.OPTIMIZER.names)
_HELD_BY_PARTS = ("Initializer", "Regularizer", "Constraint", "LearningRateSchedule")
_LONGEST_ARRAY = 1000


class Part(NamedTuple):
    """A layer, loss, metric or optimizer."""

    name: str
    kind: str
    #: The `repr` of each that is plain data. No other can be compared between processes.
    arguments: dict[str, str]
    #: Likewise for other attributes that its constructor sets, which may hold an argument.
    derived: dict[str, str]
    is_model: bool
    sublayers: list[Any]


class Settings(NamedTuple):
    model: Part
    compiled_in: list[Part]


class Change(NamedTuple):
    argument: str
    text: str
    #: Whether `argument` names an attribute of `Part.derived`.
    is_derived: bool = False


def of(model: Any) -> Settings:
    held = (one for one in objects.reachable(model) if objects.is_a(one, *_COMPILED_IN))
    held = (one for one in held if not isinstance(one, tuple))  # Keras 3 has a tuple called Loss.
    # Keras holds copies of a loss or metric, and makes them only at the first step.
    unique = {repr(part): part for part in map(_part, held)}
    return Settings(_part(model), list(unique.values()))


def changes(saved: Settings, loaded: Settings) -> Iterator[Change]:
    model = loaded.model
    if model.is_model and not saved.model.is_model and len(model.sublayers) == 1:
        model = model.sublayers[0]  # A single layer comes back inside a model.
    yield from _in_layers(saved.model, model)
    for part in saved.compiled_in:
        found = [list(_in_part(part, twin)) for twin in _twins(part, saved, loaded)]
        yield from min(found, key=len, default=())


def of_one(saved: Any, loaded: Any) -> list[Change]:
    """The changes between two losses, metrics or the like."""
    return _in_part(_part(saved), _part(loaded))


def _twins(part: Part, saved: Settings, loaded: Settings) -> list[Part]:
    """The loaded parts of the same class and name, or else of the same class.

    Empty if fewer of those were loaded than saved, since the match could then be the wrong one.
    """
    for key in (lambda one: (one.kind, one.name), lambda one: one.kind):
        like, twins = (
            [p for p in side.compiled_in if key(p) == key(part)] for side in (saved, loaded)
        )
        if len(twins) >= len(like):
            return twins
    return []


def _in_layers(saved: Part, loaded: Part) -> Iterator[Change]:
    yield from _in_part(saved, loaded)
    # Loading can reorder a functional model's layers, and renames those that a layer creates.
    by_name = {one.name: one for one in loaded.sublayers}
    names = [one.name for one in saved.sublayers]
    same_names = len(by_name) == len(names) and sorted(by_name) == sorted(names)
    twins = [by_name[name] for name in names] if same_names else loaded.sublayers
    for one, twin in zip(saved.sublayers, twins) if len(twins) == len(names) else ():
        yield from _in_layers(one, twin)


def _in_part(saved: Part, loaded: Part) -> list[Change]:
    if saved.kind != loaded.kind:
        return []
    owner = f"{saved.name} ({saved.kind})" if saved.name else saved.kind
    arguments = _changed(saved.arguments, loaded.arguments)
    derived = _changed(saved.derived, loaded.derived)
    # What is derived from a lost argument changes with it, and needs no mention.
    return [Change(name, f"{owner}: {text}") for name, text in arguments] or [
        Change(name, f"{owner}: self.{text}", is_derived=True) for name, text in derived
    ]


def _changed(saved: dict[str, str], loaded: dict[str, str]) -> Iterator[tuple[str, str]]:
    for name, value in saved.items():
        now = loaded.get(name, value)
        # A layer that is given no seed often draws one, so only a seed that is gone counts.
        if now != value and (name != "seed" or now == "None"):
            yield name, f"{name} was {value:.80} and is {now:.80}"


def _part(source: Any) -> Part:
    is_layer, arguments = layers.is_layer(source), _arguments(source)
    if is_layer:
        arguments.pop("dtype", None)
    # A model loads with the global policy, and leaves the computing to its layers.
    if is_layer and not layers.is_model(source):
        arguments["dtype"] = repr(str(internals.COMPUTE_DTYPE.get(source)))
    inner = [_part(one) for one in layers.sublayers(source)] if is_layer else []
    name = str(getattr(source, "name", None) or "")
    kind, derived = type(source).__name__, _derived(source)
    return Part(name, kind, arguments, derived, layers.is_model(source), inner)


def held_arguments(source: Any) -> dict[str, Any]:
    # Keras 2's older optimizers keep their arguments in a dict, and save a function as its value.
    rates = internals.HYPERPARAMETERS.get(source, {}) if objects.is_a(source, "OptimizerV2") else {}
    rates = {name: one for name, one in rates.items() if not inspect.isroutine(one)}
    held = {**rates, **internals.LOSS_ARGUMENTS.get(source, {}), **vars(source)}
    kind: type = type(source)
    names = (
        name for name in constructors.argument_names(kind) if name in held or f"_{name}" in held
    )
    return {name: held[name if name in held else f"_{name}"] for name in names}


def _arguments(source: Any) -> dict[str, str]:
    return _texts(held_arguments(source))


def _derived(source: Any) -> dict[str, str]:
    kind: type = type(source)
    held = vars(source)
    names = (name for name in constructors.derived_attributes(kind) if name in held)
    # A list or dict can be a cache or a log, which calls fill without assigning to it.
    return _texts({name: held[name] for name in names if not isinstance(held[name], (list, dict))})


def _texts(held: dict[str, Any]) -> dict[str, str]:
    found = {}
    for name, value in held.items():
        with contextlib.suppress(Exception):
            is_rate = name == "learning_rate" and is_variable(value)
            found[name] = repr(_plain(Variable(value).read() if is_rate else value))
    return found


def _plain(value: Any) -> Any:
    """Without what JSON changes harmlessly. Raises for a value that is not plain."""
    items = tree.children(value)
    if items is not None:
        if not isinstance(value, Mapping):
            return [_plain(one) for _, one in items]
        if "class_name" in value:
            raise TypeError("the config of an object, which its owner may keep as it was given")
        return {str(key): _plain(one) for key, one in sorted(items, key=lambda one: str(one[0]))}
    if isinstance(value, tf.Tensor) and value.dtype != tf.string:
        return _plain(value.numpy())
    if isinstance(value, (np.ndarray, np.generic)) and value.size <= _LONGEST_ARRAY:
        return _plain(value.tolist())
    if isinstance(value, float):
        return int(value) if value.is_integer() else float(f"{value:.6g}")
    if tree.is_constant(value):
        return value
    if isinstance(value, (tf.DType, enum.Enum)):
        return value.name
    if inspect.isroutine(value):
        return value.__name__
    if objects.is_a(value, *_HELD_BY_PARTS):
        # An initialiser's seed has done its work by the time that a model is saved.
        held = {**_arguments(value), **_derived(value)}
        given = (f"{name}={one}" for name, one in held.items() if "seed" not in name)
        return f"{type(value).__name__}({', '.join(given)})"
    raise TypeError(value)
