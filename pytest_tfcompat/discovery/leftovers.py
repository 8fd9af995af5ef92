"""What a test has put into an instance, which is no part of the class under check."""

from __future__ import annotations

import functools
import inspect
import os
import tempfile
from pathlib import PurePath
from typing import Any, Iterator
from unittest import mock

from ..bundle import references
from ..errors.blame import is_project_code
from ..subjects import objects
from .kinds import KERAS_LIBRARIES
from .watch import Watcher

_KERAS = (*KERAS_LIBRARIES, "tensorflow.python.keras.")
_TEMPORARY = tempfile.gettempdir() + os.sep


def obstacle(instance: Any, watcher: Watcher) -> str | None:
    """Why this instance cannot stand for its class, if it cannot."""
    parts = objects.reachable(instance)
    for held in _held(parts):
        if isinstance(held, mock.NonCallableMock):
            return "it holds a mock"
        code = _code_of(held)
        is_foreign = code and is_project_code(code) and not watcher.packages.has(code.__module__)
        if is_foreign and "<" in code.__qualname__:
            return f"it holds {code.__qualname__}, which a fresh process cannot import"
    changed = next(filter(None, map(watcher.changed_attribute, parts)), None)
    return changed and f"the test assigns to its attribute {changed!r}"


def doubt(instance: Any, watcher: Watcher) -> str | None:
    """Why a failure of this instance may be its test's doing, if it may."""
    for held in _held(objects.reachable(instance)):
        kind = type(held)
        if hasattr(kind, "get_config") and watcher.packages.is_test_module(kind.__module__):
            return f"it fails while it holds {kind.__name__}, which the tests define"
        is_temporary = isinstance(held, (str, PurePath)) and str(held).startswith(_TEMPORARY)
        if is_temporary and not os.path.exists(held):
            return f"it holds the path of a file that its test has removed: {held}"
    return None


def custom_objects(instance: Any) -> dict[str, Any]:
    """Every class and function that the instance's config could name, and Keras does not know."""
    found = filter(None, map(_code_of, _held(objects.reachable(instance))))
    named = (one for one in found if inspect.isfunction(one) or hasattr(one, "get_config"))
    foreign = (one for one in named if not _is_known_to_keras(one) and not _is_method(one))
    return {one.__name__: one for one in foreign if references.is_importable(one)}


def _is_known_to_keras(code: Any) -> bool:
    """Before 3.16, Keras does not find an activation from `keras.ops` or `keras.backend`."""
    module = str(code.__module__)
    is_operation = inspect.isfunction(code) and {"ops", "backend"} & {*module.split(".")}
    return module.startswith(_KERAS) and not is_operation


def _is_method(code: Any) -> bool:
    """Keras keeps wrappers of a layer's own methods, such as `build`, among its attributes."""
    return inspect.ismethod(getattr(code, "__wrapped__", None))


def _held(parts: list[Any]) -> Iterator[Any]:
    for part in parts:
        yield part
        yield from objects.contents(part)


def _code_of(held: Any) -> Any:
    held = held.func if isinstance(held, functools.partial) else held
    if inspect.isfunction(held):
        return held
    is_configurable = hasattr(type(held), "get_config")
    return type(held) if is_configurable or inspect.isfunction(type(held).__call__) else None
