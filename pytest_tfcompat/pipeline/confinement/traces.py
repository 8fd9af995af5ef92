"""Tells whether a load has changed the project's globals. Its process is then no longer fresh."""

from __future__ import annotations

import sys
from typing import Iterator

from .callers import is_of_packages

_CONTAINERS = (dict, list, set)


class Globals:
    """The attributes of the packages' modules and classes as they are now, one container deep."""

    def __init__(self, packages: list[str]) -> None:
        self._packages = packages
        #: The objects themselves, since a freed one's `id` can come back.
        self._objects = list(self._walk())

    def are_unchanged(self) -> bool:
        now = list(self._walk())
        if len(now) != len(self._objects):
            return False
        return all(before is after for before, after in zip(self._objects, now))

    def _walk(self) -> Iterator[object]:
        for name, module in list(sys.modules.items()):
            if is_of_packages(name, self._packages):
                yield from _attributes(module, name)


def _attributes(owner: object, module_name: str) -> Iterator[object]:
    is_module = not issubclass(type(owner), type)
    for name, value in list(getattr(owner, "__dict__", {}).items()):
        if name.startswith("__"):
            continue
        yield value
        # `isinstance` would make a lazy proxy load its target.
        value_type = type(value)
        if issubclass(value_type, dict):
            yield from dict.values(value)
        elif issubclass(value_type, _CONTAINERS):
            yield from value
        elif is_module and issubclass(value_type, type) and value.__module__ == module_name:
            yield from _attributes(value, module_name)
