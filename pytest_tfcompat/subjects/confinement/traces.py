"""Tells whether a load has changed the project's globals. Its process is then no longer fresh."""

from __future__ import annotations

import collections
import functools
import gc
import itertools
import sys
import types
import weakref
from typing import Any, Iterable

from .callers import is_of_packages

#: Globals that hold more objects than this are not compared, and count as changed.
_MOST_OBJECTS = 500_000
#: The types of Python's own in which a project keeps state. The last but one is `lru_cache`'s.
_HOLDERS = (
    dict,
    list,
    set,
    tuple,
    collections.deque,
    types.SimpleNamespace,
    weakref.WeakKeyDictionary,
    weakref.WeakSet,
    weakref.WeakValueDictionary,
    classmethod,
    staticmethod,
    type(functools.lru_cache()(print)),
    functools.partial,
)


class Globals:
    """All that the packages' modules, classes, functions and objects hold at this moment."""

    def __init__(self, packages: list[str]) -> None:
        self._packages = packages
        #: The objects themselves, since a freed one's `id` can come back.
        self._objects = self._walk()
        self._counts = _counts(self._objects)

    def are_unchanged(self) -> bool:
        now = self._walk()
        if len(now) != len(self._objects) or len(now) > _MOST_OBJECTS:
            return False
        are_same = all(before is after for before, after in zip(self._objects, now))
        return are_same and _counts(now) == self._counts

    def _walk(self) -> list[object]:
        found: list[object] = []
        for name, module in list(sys.modules.items()):
            if is_of_packages(name, self._packages):
                found += _attributes(module)
        opened = set()
        # The list grows while it is read.
        for value in found:
            if id(value) not in opened and len(found) <= _MOST_OBJECTS:
                opened.add(id(value))
                found += self._contents(value)
        return found

    def _contents(self, value: Any) -> Iterable[object]:
        # `isinstance` would make a lazy proxy load its target.
        value_type = type(value)
        if issubclass(value_type, type):
            return _attributes(value) if self._is_own(value) else ()
        if value_type is types.FunctionType:
            if not self._is_own(value):
                return ()
            closure = gc.get_referents(*(value.__closure__ or ()))
            return [*closure, *(value.__defaults__ or ()), *_attributes(value)]
        if issubclass(value_type, _HOLDERS):
            return gc.get_referents(value)
        return _attributes(value) if self._is_own(value_type) else ()

    def _is_own(self, definition: Any) -> bool:
        return is_of_packages(str(definition.__module__), self._packages)


def _attributes(owner: object) -> list[object]:
    """Python and AutoGraph keep their own notes under names with two underscores."""
    attributes = getattr(owner, "__dict__", {})
    return [value for name, value in attributes.items() if not _is_special(name)]


def _is_special(name: str) -> bool:
    return name.startswith("__") or name.endswith("__")


def _counts(objects: list[object]) -> list[str]:
    return [repr(value) for value in objects if type(value) is itertools.count]
