"""What the project's code does, as far as the names in it show."""

from __future__ import annotations

import inspect
from typing import Any, Iterable

from ....errors.blame import is_project_code
from .. import constructors

_BY_PROCESS = {"hash", "id", "set", "frozenset", "getpid", "listdir", "uuid4", "time", "urandom"}


def by_process(functions: Iterable[Any]) -> list[str] | None:
    """What they use that differs by process, also in the project's functions that they call."""
    unwrapped = (inspect.unwrap(one) for one in functions if inspect.isfunction(one))
    pending: list[Any] = list(filter(inspect.isfunction, unwrapped))
    used: set[str] = set()
    for function in pending:
        names = constructors.names_in(function.__code__)
        called = (function.__globals__.get(name) for name in names - used)
        pending += [one for one in called if inspect.isfunction(one) and is_project_code(one)]
        used |= names
    return sorted(used & _BY_PROCESS) or None


def made_late(layer: Any, own_classes: list[type], held: dict[str, str]) -> dict[str, str]:
    """By path: the method that makes a sublayer, if loading runs no method that does."""
    members = [pair for kind in own_classes for pair in vars(kind).items()]
    early = {"__init__", "build", "from_config"}
    pending = [*early]
    while pending:
        name = pending.pop()
        for method in (member for key, member in members if key == name):
            code = getattr(inspect.unwrap(getattr(method, "__func__", method)), "__code__", None)
            called = constructors.names_in(code) - early if code else set()
            early |= called
            pending += called
    assigned = constructors.assigning_methods(layer) if held and members else {}
    by_path = {path: assigned.get(path.partition("/")[0], ()) for path in held}
    return {path: min(by) for path, by in by_path.items() if by and early.isdisjoint(by)}
