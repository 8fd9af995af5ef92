"""Puts back what a class's code keeps outside its instances: counters, registries, generators."""

from __future__ import annotations

import contextlib
import random
import sys
from typing import Any, Iterator

import numpy as np

from ..subjects import objects
from ..subjects.state.snapshot import Snapshot
from .packages import Packages

#: A flag or None may stand for work done once, such as loading a library, which cannot be undone.
_COUNTERS = (int, float)


@contextlib.contextmanager
def preserved(kind: type, instance: Any, packages: Packages) -> Iterator[None]:
    parts = objects.reachable(instance)
    bases = {base for one in (kind, *map(type, parts)) for base in one.__mro__}
    classes = [base for base in bases if packages.has(base.__module__)]
    modules = filter(None, map(sys.modules.get, {one.__module__ for one in classes}))
    names = [(owner, *pair) for owner in (*classes, *modules) for pair in vars(owner).items()]
    names = [one for one in names if not one[1].startswith("__")]
    values = [value for _, _, value in names]
    containers = Snapshot([one for one in values if type(one) in (dict, list, set)])
    imported = set(sys.modules)
    with contextlib.ExitStack() as undo:
        for value in (*values, *(one for part in parts for one in objects.contents(part))):
            _preserve_generator(undo, value)
        try:
            yield
        finally:
            # A module first imported during the check will not fill a registry again.
            if not any(map(packages.has, sys.modules.keys() - imported)):
                containers.restore()
                for owner, name, value in names:
                    if vars(owner).get(name, value) is not value and type(value) in _COUNTERS:
                        setattr(owner, name, value)


def _preserve_generator(undo: contextlib.ExitStack, value: Any) -> None:
    if type(value) is random.Random:
        undo.callback(value.setstate, value.getstate())
    elif type(value) is np.random.RandomState:
        undo.callback(value.set_state, value.get_state())
    elif type(value) is np.random.Generator:
        undo.callback(setattr, value.bit_generator, "state", value.bit_generator.state)
