"""What the project's methods do, as far as the names in their bytecode show."""

from __future__ import annotations

import dis
import functools
import inspect
from types import CodeType
from typing import Any, Iterable, Mapping

from ...errors.blame import is_project_code
from .. import objects
from . import constructors

#: Functions whose result, or the order of whose result, differs from one process to the next.
_BY_PROCESS = {"hash", "id", "set", "frozenset", "getpid", "listdir", "uuid4", "time", "urandom"}
#: The methods that loading runs.
_RUN_BY_LOADING = ("__init__", "build", "from_config")


def names_in(code: CodeType) -> set[str]:
    """The globals and attributes that the code names, in its nested functions too."""
    names = set(code.co_names)
    for inner in filter(inspect.iscode, code.co_consts):
        names |= names_in(inner)
    return names


def assigning_methods(source: object) -> dict[str, list[str]]:
    """By attribute: the object's methods outside Keras that assign it."""
    object_class: type = type(source)
    return _assigning_methods(object_class)


def derived_attributes(source: object) -> list[str]:
    """Those that only a constructor outside Keras assigns, and that are named after no argument.

    An attribute that another method assigns too is state, such as a count of calls.
    """
    object_class: type = type(source)
    covered = {*constructors.argument_names(object_class), *constructors.NOT_SETTINGS}
    derived = []
    for name, assigners in assigning_methods(source).items():
        if set(assigners) == {"__init__"} and name.lstrip("_") not in covered:
            derived.append(name)
    return sorted(derived)


def asset_attributes(source: object) -> list[str]:
    """Those that the project's `save_assets` names, itself or through its other methods."""
    if not hasattr(source, "save_assets"):
        return []
    named = reached_from("save_assets", type(source))
    return sorted(named.intersection(assigning_methods(source)))


def reached_from(method: str, object_class: type) -> set[str]:
    """The method's name, and every name in it and in the project's methods that it names."""
    return _reached([method], list(filter(is_project_code, object_class.__mro__)))


def names_that_differ_by_process(members: Iterable[Any]) -> list[str] | None:
    """What the functions among them use, also through the project's functions that they call."""
    unwrapped = [inspect.unwrap(member) for member in members if inspect.isfunction(member)]
    pending: list[Any] = list(filter(inspect.isfunction, unwrapped))
    used: set[str] = set()
    while pending:
        function = pending.pop(0)
        names = names_in(function.__code__)
        for name in names - used:
            called = function.__globals__.get(name)
            if inspect.isfunction(called) and is_project_code(called):
                pending.append(called)
        used |= names
    return sorted(used & _BY_PROCESS) or None


def late_makers(layer: object, own_classes: list[type], paths: Iterable[str]) -> dict[str, str]:
    """By a sublayer's path: the method that makes it, if loading runs no method that does."""
    if not own_classes:
        return {}
    run_by_loading = _reached(_RUN_BY_LOADING, own_classes)
    makers = {}
    for path in paths:
        assigners = assigning_methods(layer).get(path.partition("/")[0])
        if assigners and run_by_loading.isdisjoint(assigners):
            makers[path] = min(assigners)
    return makers


def _reached(first_methods: Iterable[str], own_classes: list[type]) -> set[str]:
    reached = set(first_methods)
    pending = list(reached)
    while pending:
        name = pending.pop()
        for own_class in own_classes:
            called = _names_in_method(vars(own_class), name) - reached
            reached |= called
            pending += called
    return reached


def _names_in_method(members: Mapping[str, Any], name: str) -> set[str]:
    member: Any = members.get(name)
    function = inspect.unwrap(getattr(member, "__func__", member))
    code = getattr(function, "__code__", None)
    return names_in(code) if code else set()


@functools.lru_cache(maxsize=1024)
def _assigning_methods(object_class: type) -> dict[str, list[str]]:
    assigners: dict[str, list[str]] = {}
    for base in object_class.__mro__:
        if base.__module__.startswith(objects.LIBRARIES):
            continue
        for method_name, member in vars(base).items():
            for attribute in _assigned_by(member):
                assigners.setdefault(attribute, []).append(method_name)
    return assigners


def _assigned_by(member: Any) -> set[str]:
    # A decorator such as tf.function keeps the method in `__wrapped__`.
    method = inspect.unwrap(member) if callable(member) else None
    if not inspect.isfunction(method):
        return set()
    assigned = set()
    pending = [method.__code__]
    while pending:
        code = pending.pop()
        pending += filter(inspect.iscode, code.co_consts)
        for instruction in dis.get_instructions(code):
            if instruction.opname == "STORE_ATTR":
                assigned.add(instruction.argval)
    return assigned
