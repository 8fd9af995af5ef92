"""What a class's constructors take, and which attributes they alone set."""

from __future__ import annotations

import dis
import functools
import inspect
from typing import Any, Iterable

from .. import objects

#: Keras's own bookkeeping, and what other comparisons cover.
_NOT_SETTINGS = {"name", "trainable", "inputs", "outputs", "layers", "weights", "built"}
_NOT_SETTINGS |= {"quantization_config", "autocast", "dynamic"}


@functools.lru_cache(maxsize=1024)
def argument_names(kind: type) -> list[str]:
    constructors = (vars(base).get("__init__") for base in kind.__mro__)
    signatures = map(inspect.signature, filter(inspect.isfunction, constructors))
    found = (one for signature in signatures for one in list(signature.parameters.values())[1:])
    names = {one.name for one in found if not one.kind.name.startswith("VAR_")}
    return sorted(names - _NOT_SETTINGS)


def own_argument_names(kind: Any) -> list[str]:
    """Those that the class's own constructor names."""
    return [
        name for name in argument_names(kind) if name in inspect.signature(kind.__init__).parameters
    ]


@functools.lru_cache(maxsize=1024)
def derived_attributes(kind: type) -> list[str]:
    """Those not named after an argument that only a constructor outside Keras assigns.

    One that another method assigns too is state, such as a count of calls.
    """
    members = [
        member
        for base in kind.__mro__
        if not base.__module__.startswith(objects.LIBRARIES)
        for member in vars(base).items()
    ]
    first = _assigned(member for name, member in members if name == "__init__")
    later = _assigned(member for name, member in members if name != "__init__")
    covered = {*argument_names(kind), *_NOT_SETTINGS}
    return sorted(name for name in first - later if name.lstrip("_") not in covered)


def assigning_methods(source: Any) -> dict[str, list[str]]:
    """By attribute: the object's methods outside Keras that assign it."""
    kind: type = type(source)
    return _assigning_methods(kind)


@functools.lru_cache(maxsize=1024)
def _assigning_methods(kind: type) -> dict[str, list[str]]:
    found: dict[str, list[str]] = {}
    for base in (one for one in kind.__mro__ if not one.__module__.startswith(objects.LIBRARIES)):
        for method, member in vars(base).items():
            for name in _assigned([member]):
                found.setdefault(name, []).append(method)
    return found


def names_in(code: Any) -> set[str]:
    """The globals and attributes that the code names, in its nested functions too."""
    return set(code.co_names).union(*map(names_in, filter(inspect.iscode, code.co_consts)))


def _assigned(members: Iterable[Any]) -> set[str]:
    # A decorator such as tf.function keeps the method in `__wrapped__`.
    methods = (inspect.unwrap(member) for member in members if callable(member))
    pending = [method.__code__ for method in methods if inspect.isfunction(method)]
    names: set[str] = set()
    while pending:
        code = pending.pop()
        pending += filter(inspect.iscode, code.co_consts)
        names.update(one.argval for one in dis.get_instructions(code) if one.opname == "STORE_ATTR")
    return names
