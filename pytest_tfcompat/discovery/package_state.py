"""Puts back what a class's code keeps outside its instances: counters, registries, generators."""

from __future__ import annotations

import contextlib
import random
import sys
from typing import Iterator, NamedTuple

import numpy as np

from ..subjects import objects
from ..subjects.state.snapshot import Snapshot
from .packages import Packages
from .sightings import Sighting

#: Only a global of these types gets its old value back. A bool or None may stand for work that is
#: done once and cannot be undone, such as loading a library.
_COUNTER_TYPES = (int, float)


class _Global(NamedTuple):
    """An attribute of a module or class, with its value before the check."""

    owner: object
    name: str
    value: object


@contextlib.contextmanager
def preserved(sighting: Sighting, packages: Packages) -> Iterator[None]:
    """Undo what the block does to the globals of the classes of the instance and its arguments."""
    parts = objects.reachable(sighting.instance)
    constructed = [piece for piece in sighting.likely_recipe or () if isinstance(piece, type)]
    classes = [sighting.cls, *constructed, *(type(part) for part in parts)]
    saved_globals = _globals_of(classes, packages)
    values = [saved.value for saved in saved_globals]
    containers = Snapshot([value for value in values if type(value) in (dict, list, set)])
    modules_before = set(sys.modules)

    with contextlib.ExitStack() as undo:
        for value in values:
            _preserve_generator(value, undo)
        for part in parts:
            for value in objects.contents(part):
                _preserve_generator(value, undo)
        try:
            yield
        finally:
            # A module that the check has imported will not fill a registry a second time, so the
            # globals stay as they are in that case.
            new_modules = sys.modules.keys() - modules_before
            if not any(packages.has_module(module) for module in new_modules):
                containers.restore()
                _restore_counters(saved_globals)


def _globals_of(classes: list[type], packages: Packages) -> list[_Global]:
    """Return the attributes of the packages' classes among these and their bases.

    The attributes of those classes' modules are included.
    """
    bases: set[type] = set()
    for cls in classes:
        bases.update(cls.__mro__)
    package_classes = [base for base in bases if packages.has_module(base.__module__)]

    owners: list[object] = list(package_classes)
    for module_name in {cls.__module__ for cls in package_classes}:
        module = sys.modules.get(module_name)
        if module:
            owners.append(module)

    saved_globals = []
    for owner in owners:
        for name, value in vars(owner).items():
            if not name.startswith("__"):
                saved_globals.append(_Global(owner, name, value))
    return saved_globals


def _restore_counters(saved_globals: list[_Global]) -> None:
    for owner, name, value in saved_globals:
        has_changed = vars(owner).get(name, value) is not value
        if has_changed and type(value) in _COUNTER_TYPES:
            setattr(owner, name, value)


def _preserve_generator(value: object, undo: contextlib.ExitStack) -> None:
    """If the value is a random generator, make `undo` give it back its present state."""
    if type(value) is random.Random:
        undo.callback(value.setstate, value.getstate())
    elif type(value) is np.random.RandomState:
        undo.callback(value.set_state, value.get_state())
    elif type(value) is np.random.Generator:
        undo.callback(setattr, value.bit_generator, "state", value.bit_generator.state)
