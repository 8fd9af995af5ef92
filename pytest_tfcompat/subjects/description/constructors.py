"""What a class's constructors take, and what one of its objects was given."""

from __future__ import annotations

import functools
import inspect
from typing import Any, Iterable

from ... import internals, versions
from ...errors import blame
from .. import layers, objects

#: Arguments that are Keras's own bookkeeping, or that other comparisons cover.
NOT_SETTINGS = {
    *("name", "trainable", "inputs", "outputs", "layers", "weights", "built"),
    *("quantization_config", "autocast", "dynamic"),
}


def parameters(object_class: Any) -> dict[str, inspect.Parameter]:
    """Those of the constructor that a call of the class runs, without `self`."""
    return dict(list(inspect.signature(object_class.__init__).parameters.items())[1:])


def takes_any_keyword(object_class: type) -> bool:
    taken = parameters(object_class).values()
    return any(parameter.kind is parameter.VAR_KEYWORD for parameter in taken)


def defaults(classes: Iterable[type]) -> dict[str, object]:
    """By name: the defaults of the constructors that these classes define. The first wins."""
    by_name = {}
    for base in reversed(list(classes)):
        if not inspect.isfunction(vars(base).get("__init__")):
            continue
        for name, parameter in parameters(base).items():
            if parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
                by_name[name] = parameter.default
    return by_name


@functools.lru_cache(maxsize=1024)
def argument_names(object_class: type) -> list[str]:
    """The settings that its own constructor or that of any base class takes."""
    return sorted(defaults(object_class.__mro__).keys() - NOT_SETTINGS)


def own_argument_names(object_class: type) -> list[str]:
    """The settings that the class's own constructor names."""
    taken = parameters(object_class)
    return [name for name in argument_names(object_class) if name in taken]


def held_arguments(source: object) -> dict[str, Any]:
    """The arguments that the object keeps under their own names, with or without an underscore."""
    attributes = {**arguments_in_dicts(source), **vars(source)}
    object_class: type = type(source)
    held = {}
    for name in argument_names(object_class):
        if name in attributes:
            held[name] = attributes[name]
        elif f"_{name}" in attributes:
            held[name] = attributes[f"_{name}"]
    return held


def arguments_in_dicts(source: object) -> dict[str, Any]:
    """The arguments that Keras's losses and older optimizers hand on to each call or step."""
    arguments = {}
    if objects.is_a(source, "OptimizerV2"):
        for name, value in internals.HYPERPARAMETERS.get(source, {}).items():
            if not inspect.isroutine(value):  # Such an optimizer saves a function as its value.
                arguments[name] = value
    return {**arguments, **internals.LOSS_ARGUMENTS.get(source, {})}


def arguments_in_properties(source: object) -> dict[str, Any]:
    """The arguments that a layer has handed on, as a recurrent one does to its cell."""
    object_class: type = type(source)
    arguments = {}
    for name in argument_names(object_class):
        if isinstance(getattr(object_class, name, None), property):
            with blame.ignoring_model_errors():
                arguments[name] = blame.call(getattr, source, name)
    return arguments


def noted_by_keras(source: object) -> dict[str, Any] | None:
    """Keras notes a layer's arguments if all are plain data."""
    is_keras_3_model = layers.is_model(source) and versions.is_keras_3(source)
    if objects.is_a(source, "Metric") or is_keras_3_model:
        return None  # Their `__new__` hands no argument on, so the note lacks what was given.
    config = getattr(internals.AUTO_CONFIG.get(source), "config", None)
    return None if config is None else dict(config)


def given_arguments(source: object) -> dict[str, Any]:
    """What the constructor was given, as far as Keras has noted it or the attributes show."""
    taken = parameters(type(source))
    attributes = {} if layers.is_layer(source) else dict(vars(source))
    attributes.update(held_arguments(source))
    held = {name: value for name, value in attributes.items() if name in taken}
    given = noted_by_keras(source)
    if given is None:
        return held
    for name, value in held.items():
        # For an argument left at None, a constructor often looks a value up, which must be saved.
        if given.get(name, taken[name].default) is None and type(value) in (str, bool):
            given[name] = value
    return given
