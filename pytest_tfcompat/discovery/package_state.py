"""Puts back what a class's code keeps outside its instances: counters, registries, generators."""

from __future__ import annotations

import contextlib
import logging
import random
import sys
from typing import Iterator, NamedTuple

import numpy as np

from ..subjects import objects
from ..subjects.state.snapshot import Snapshot
from .packages import Packages
from .sightings import Sighting


class _Global(NamedTuple):
    """An attribute of a module or class, with its value before the check."""

    owner: object
    name: str
    value: object

    @property
    def present_value(self) -> object:
        return vars(self.owner).get(self.name, self.value)


@contextlib.contextmanager
def preserved(sighting: Sighting, packages: Packages) -> Iterator[None]:
    """Undo what the block does to the globals of the classes of the instance and its arguments."""
    parts = objects.reachable(sighting.instance)
    constructed = [piece for piece in sighting.likely_recipe or () if isinstance(piece, type)]
    classes = [sighting.cls, *constructed, *(type(part) for part in parts)]
    saved_globals = _globals_of(classes, packages)
    values = [saved.value for saved in saved_globals]
    containers = Snapshot([value for value in values if type(value) in (dict, list, set)])
    log_levels = {logger: logger.level for logger in _loggers_of(packages)}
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
                _restore_rebound(saved_globals, packages)
                _restore_log_levels(log_levels, packages)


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


def _restore_rebound(saved_globals: list[_Global], packages: Packages) -> None:
    """Give back their old values to the counters, and to the globals that hold the check's objects.

    Any other may stand for work that is done once and cannot be undone, such as loading a library.
    """
    rebound = [saved for saved in saved_globals if saved.present_value is not saved.value]
    # A flag that has changed may say that an object is there now, which must then stay.
    has_changed_flag = any(type(saved.present_value) is bool for saved in rebound)
    for saved in rebound:
        is_counter = type(saved.value) in (int, float)
        if is_counter or (not has_changed_flag and _is_data(saved.present_value, packages)):
            setattr(saved.owner, saved.name, saved.value)


def _is_data(value: object, packages: Packages) -> bool:
    """Whether it is a string, a tensor, or an object of the packages'."""
    cls = type(value)
    is_tensor = hasattr(cls, "shape") and hasattr(cls, "dtype")
    return cls is str or is_tensor or packages.has_module(cls.__module__)


def _restore_log_levels(levels: dict[logging.Logger, int], packages: Packages) -> None:
    for logger in _loggers_of(packages):
        level = levels.get(logger, logging.NOTSET)
        # Each `setLevel` clears the cache of every logger in the process.
        if logger.level != level:
            logger.setLevel(level)


def _loggers_of(packages: Packages) -> list[logging.Logger]:
    """The packages' own, and the root logger."""
    loggers: list[logging.Logger] = [logging.root]
    for name, logger in list(logging.root.manager.loggerDict.items()):
        if isinstance(logger, logging.Logger) and packages.has_module(name):
            loggers.append(logger)
    return loggers


def _preserve_generator(value: object, undo: contextlib.ExitStack) -> None:
    """If the value is a random generator, make `undo` give it back its present state."""
    if type(value) is random.Random:
        undo.callback(value.setstate, value.getstate())
    elif type(value) is np.random.RandomState:
        undo.callback(value.set_state, value.get_state())
    elif type(value) is np.random.Generator:
        undo.callback(setattr, value.bit_generator, "state", value.bit_generator.state)
