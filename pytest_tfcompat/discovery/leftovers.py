"""Finds what a test has put into an instance, which is no part of the class under check."""

from __future__ import annotations

import functools
import inspect
import os
import tempfile
from pathlib import PurePath
from types import FunctionType
from typing import Any, Iterator
from unittest import mock

from ..bundle import references
from ..errors import blame
from ..errors.blame import is_project_code
from ..subjects import objects
from .kinds import KERAS_LIBRARIES
from .watch import Watcher

_KERAS_MODULES = (*KERAS_LIBRARIES, "tensorflow.python.keras.")
_TEMP_FOLDER = tempfile.gettempdir() + os.sep


def find_obstacle(instance: object, watcher: Watcher) -> str | None:
    """Say why this instance cannot stand for its class in a check, if it cannot."""
    parts = objects.reachable(instance)
    for value in _with_contents(parts):
        if isinstance(value, mock.NonCallableMock):
            return "it holds a mock"
        code = _function_or_class_of(value)
        if not code or not is_project_code(code) or watcher.packages.has_module(code.__module__):
            continue
        if "<" in code.__qualname__:  # It is a lambda, or local to a function.
            return f"it holds {code.__qualname__}, which a fresh process cannot import"
    for part in parts:
        attribute = watcher.changed_attribute(part)
        if attribute:
            return f"the test assigns to its attribute {attribute!r}"
    return None


def find_doubt(instance: object, watcher: Watcher) -> str | None:
    """Say why a failure of this instance may be its test's doing, if it may."""
    for value in _with_contents(objects.reachable(instance)):
        cls = type(value)
        if hasattr(cls, "get_config") and watcher.packages.is_test_module(cls.__module__):
            return f"it fails while it holds {cls.__name__}, which the tests define"
        if _is_removed_temporary_file(value):
            return f"it holds the path of a file that its test has removed: {value}"
    return None


def custom_objects(instance: object) -> dict[str, FunctionType | type]:
    """Return the classes and functions that the instance's config may name, and Keras lacks."""
    by_name: dict[str, FunctionType | type] = {}
    parts = objects.reachable(instance)
    configs = _text_of_configs(parts)
    for value in _with_contents(parts):
        code = _function_or_class_of(value)
        if not code:
            continue
        if inspect.isfunction(code):
            if code.__name__ not in configs:
                continue
        elif not hasattr(code, "get_config"):
            continue
        if _is_known_to_keras(code) or _wraps_a_method(code):
            continue
        if references.is_importable(code):
            by_name[code.__name__] = code
    return by_name


def _text_of_configs(parts: list[Any]) -> str:
    """A function's name is in it, whether a config holds the function or only its name."""
    texts = []
    for part in parts:
        if hasattr(type(part), "get_config"):
            with blame.ignoring_model_errors():
                texts.append(repr(blame.call(part.get_config)))
    return " ".join(texts)


def _is_removed_temporary_file(value: object) -> bool:
    if not isinstance(value, (str, PurePath)):
        return False
    return str(value).startswith(_TEMP_FOLDER) and not os.path.exists(value)


def _is_known_to_keras(code: FunctionType | type) -> bool:
    """Whether Keras finds the function or class by its name when it loads a model."""
    module = str(code.__module__)
    # Before 3.16, Keras does not find an activation from `keras.ops` or `keras.backend`.
    if inspect.isfunction(code) and {"ops", "backend"}.intersection(module.split(".")):
        return False
    return module.startswith(_KERAS_MODULES)


def _wraps_a_method(code: FunctionType | type) -> bool:
    """Whether it is one of the wrappers that Keras keeps of a layer's methods, such as `build`."""
    return inspect.ismethod(getattr(code, "__wrapped__", None))


def _with_contents(parts: list[object]) -> Iterator[object]:
    """Yield each part, and then its attributes or elements."""
    for part in parts:
        yield part
        yield from objects.contents(part)


def _function_or_class_of(value: object) -> FunctionType | type | None:
    """Return the code that a value brings into a model, or None for plain data.

    That is a function itself, or the class of an object that has a config or can be called.
    """
    if isinstance(value, functools.partial):
        value = value.func
    if inspect.isfunction(value):
        return value
    cls = type(value)
    if hasattr(cls, "get_config") or inspect.isfunction(cls.__call__):
        return cls
    return None
