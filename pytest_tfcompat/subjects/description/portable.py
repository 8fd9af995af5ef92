"""Python values as trees that a bundle can hold, so that an experiment can put them back.

A value that is no constant becomes a tuple: its sort, and what it is made of.
"""

from __future__ import annotations

import collections
import contextlib
import enum
import functools
import inspect
import json
import re
import types
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from ... import compare, internals, versions
from ...bundle import records, references, tree
from ...errors.blame import is_project_code
from .. import objects, tensors
from ..variables import is_variable

_MOST_ITEMS = 2**17
_MOST_ELEMENTS = 2**24
_DEEPEST = 8
_LONGEST_TEXT = 60
_CONTAINERS = {"list": list, "tuple": tuple, "set": set, "frozenset": frozenset}


class Value(NamedTuple):
    #: Such as `int`, `tuple`, `array`, `Optimizer` or `object`.
    sort: str
    text: str
    #: Equal for equal values. Of an object, it covers only the class.
    mark: str
    #: For `restore`, in a list. Empty if the value cannot be rebuilt, or was not asked to be.
    content: list[Any]


def of(value: Any, with_content: bool = True) -> Value:
    outline = _outline(value, 0)
    text = repr(outline)
    mark = records.short_digest(text)
    text, content = re.sub(r"#[0-9a-f]{16}#", "", text), []
    # Serialising runs the project's `get_config`, which may raise anything.
    with contextlib.suppress(Exception):
        content = [_encode(value, 0)] if with_content else []
    short = text if len(text) <= _LONGEST_TEXT else f"{text[: _LONGEST_TEXT - 3]}..."
    return Value(_sort(value), short, mark, content)


def of_stored(config: Mapping[str, Any]) -> Value:
    """For the object that Keras has serialised as this dict. It has no content."""
    text = f"<{config['class_name']}>"
    return Value("object", text, records.short_digest(text), [])


def restore(value: Value) -> Any:
    return _decode(value.content[0])


def is_object(value: Any) -> bool:
    """Whether its state is in its attributes, and it is Keras's or the project's."""
    if is_code(value) or is_variable(value) or _items(value) is not None:
        return False
    if isinstance(value, (enum.Enum, types.ModuleType)) or not hasattr(value, "__dict__"):
        return False
    is_ours = objects.is_a(value, "Layer", "Module", "Policy", "DTypePolicy", *internals.CONFIGURED)
    return is_ours or (is_project_code(type(value)) and not _is_standard(type(value)))


def is_code(value: Any) -> bool:
    # `isinstance` with an abstract class raises on TensorFlow's dict wrapper.
    return _items(value) is None and (inspect.isroutine(value) or inspect.isclass(value))


def refer(target: Any) -> str:
    """Raises `UsageError` for code that a fresh process cannot import."""
    return json.dumps(records.to_json(references.refer(target, "the model's")))


def resolve(reference: str) -> Any:
    stored = records.from_json(references.Reference, json.loads(reference))
    return references.resolve(stored, Path())


class _Text(str):
    """Prints without quotes inside a container."""

    def __repr__(self) -> str:
        return str(self)


def _is_standard(kind: type) -> bool:
    """Loggers, locks and the like lead far out of the model."""
    return kind.__module__.partition(".")[0] in ("logging", "threading", "weakref", "_pytest")


def _items(value: Any) -> list[Any] | None:
    if isinstance(value, Mapping):
        return list(value.items())
    is_container = isinstance(value, (list, tuple, set, frozenset, collections.deque))
    return list(value) if is_container else None


def _container(value: Any) -> str:
    return next((name for name, kind in _CONTAINERS.items() if isinstance(value, kind)), "list")


def _is_array(value: Any) -> bool:
    is_eager = isinstance(value, tf.Tensor) and hasattr(value, "numpy")
    return is_eager or isinstance(value, (np.ndarray, np.generic))


def _sort(value: Any) -> str:
    if _items(value) is not None:
        return "dict" if isinstance(value, Mapping) else _container(value)
    if _is_array(value) or is_code(value):
        return "array" if _is_array(value) else "function"
    known = (name for name in ("Loss", "Metric", "Layer") if objects.is_a(value, name))
    if objects.is_a(value, "Optimizer", *internals.OPTIMIZER.names):
        return "Optimizer"
    return next(known, "object" if is_object(value) else type(value).__name__)


def _outline(value: Any, depth: int) -> Any:
    items = _items(value)
    if tree.is_constant(value) or type(value) is bytes:
        return value
    if items is not None:
        if depth > _DEEPEST or len(items) > _MOST_ITEMS:
            return _Text(f"<{len(items)} items>")
        if isinstance(value, Mapping):
            return {_Text(repr(key)): _outline(one, depth + 1) for key, one in items}
        inner = [_outline(one, depth + 1) for one in items]
        is_set = isinstance(value, (set, frozenset))
        return (
            _Text(f"{{{', '.join(sorted(map(repr, inner)))}}}") if is_set else _like(value, inner)
        )
    if _is_array(value):
        with contextlib.suppress(Exception):  # A resource or variant tensor has no values.
            array = tensors.to_array(value)
            values = f"of shape {array.shape}" if array.size > 6 else " ".join(str(array).split())
            return _Text(f"array {values}#{compare.digest(array)}#")
    if is_code(value) or isinstance(value, types.ModuleType):
        return _Text(getattr(value, "__name__", "a function"))
    if isinstance(value, (enum.Enum, tf.DType)) or objects.is_a(value, "Policy", "DTypePolicy"):
        return _Text(value.name)
    if isinstance(value, (type(re.compile("")), tf.TensorShape, range, slice, Path)):
        return value
    return _Text(f"<{type(value).__name__}>")


def _like(value: Any, items: list[Any]) -> Any:
    return tuple(items) if isinstance(value, tuple) else items


def _encode(value: Any, depth: int) -> Any:
    if tree.is_constant(value):
        return value
    items, inner = _items(value), functools.partial(_encode, depth=depth + 1)
    if depth > _DEEPEST or len(items or ()) > _MOST_ITEMS or is_variable(value):
        raise ValueError("too large, or a variable")
    if isinstance(value, Mapping):
        return "dict", [[inner(key), inner(one)] for key, one in items or ()]
    if tree.is_named_tuple(value):
        return "call", inner(type(value)), list(map(inner, value))
    if items is not None:
        return _container(value), list(map(inner, items))
    if _is_array(value):
        return _encode_array(value)
    if is_code(value) or isinstance(value, types.ModuleType):
        return "code", refer(value)
    if isinstance(value, enum.Enum):
        return "call", inner(type(value)), [inner(value.value)]
    if isinstance(value, functools.partial):
        return "partial", inner(value.func), inner(value.args), inner(value.keywords)
    if isinstance(value, (bytes, tf.DType)):
        return ("bytes", value.hex()) if isinstance(value, bytes) else ("dtype", value.name)
    if isinstance(value, type(re.compile(""))):
        return "pattern", inner(value.pattern), int(value.flags)
    if isinstance(value, tf.TensorShape):
        return "shape", value.as_list()
    if versions.keras_flavour(value):
        return "configured", inner(type(value)), inner(value.get_config())
    if is_object(value):
        return "object", inner(type(value)), inner(vars(value))
    raise TypeError(value)


def _encode_array(value: Any) -> Any:
    if np.prod(value.shape) > _MOST_ELEMENTS:
        raise ValueError("too large")
    if not isinstance(value, tf.Tensor) and value.dtype.kind in "OSU":
        return "texts", _encode(value.tolist(), 0)
    sort = "tensor" if isinstance(value, tf.Tensor) else type(value).__name__
    return sort if sort in ("tensor", "ndarray") else "scalar", tensors.to_array(value)


def _decode(node: Any) -> Any:
    if tree.is_constant(node):
        return node
    sort, *parts = node
    if sort in _CONTAINERS:
        return _CONTAINERS[sort](map(_decode, parts[0]))
    makers: dict[str, Any] = {
        "dict": lambda pairs: {_decode(key): _decode(one) for key, one in pairs},
        "call": lambda kind, given: _decode(kind)(*map(_decode, given)),
        "partial": lambda to, given, named: functools.partial(
            _decode(to), *_decode(given), **_decode(named)
        ),
        "pattern": lambda text, flags: re.compile(_decode(text), flags),
        "configured": lambda kind, config: _from_config(_decode(kind), _decode(config)),
        "object": lambda kind, held: _with_attributes(_decode(kind), _decode(held)),
        "texts": lambda texts: np.array(_decode(texts)),
        "scalar": lambda array: array[()],
        "tensor": tensors.tensor,
        "ndarray": np.array,
        "code": resolve,
        "bytes": bytes.fromhex,
        "dtype": tf.as_dtype,
        "shape": tf.TensorShape,
    }
    return makers[sort](*parts)


def _from_config(kind: Any, config: dict[str, Any]) -> Any:
    # Early Keras's constraints have only `get_config`.
    return kind.from_config(config) if hasattr(kind, "from_config") else kind(**config)


def _with_attributes(kind: Any, attributes: dict[str, Any]) -> Any:
    made = object.__new__(kind)
    vars(made).update(attributes)
    return made
