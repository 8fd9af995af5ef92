"""The whole of a Python value as a tree that a bundle can hold, for an experiment to put back.

It is no pickle: code travels as a reference, and an object as its config or its attributes. A
constant stays as it is. Any other value becomes a list: a tag, and then what it is made of.
"""

from __future__ import annotations

import collections
import enum
import functools
import inspect
import json
import re
import types
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from ... import internals, versions
from ...bundle import records, references, tree
from ...bundle.tree import Tree
from ...errors.blame import is_project_code
from .. import objects, tensors
from ..variables import is_variable

_MOST_ITEMS = 2**17
_MOST_ELEMENTS = 2**24
_DEEPEST = 8
_CONTAINERS = {"list": list, "tuple": tuple, "set": set, "frozenset": frozenset}
#: The objects of these packages, such as loggers and locks, lead far out of the model.
_OUTSIDE_PACKAGES = ("logging", "threading", "weakref", "_pytest")


def is_container(value: object) -> bool:
    return isinstance(value, (Mapping, list, tuple, set, frozenset, collections.deque))


def is_array(value: object) -> bool:
    is_eager_tensor = isinstance(value, tf.Tensor) and hasattr(value, "numpy")
    return (is_eager_tensor and not is_variable(value)) or isinstance(
        value, (np.ndarray, np.generic)
    )


def is_code(value: object) -> bool:
    # `isinstance` with an abstract class raises on TensorFlow's dict wrapper.
    return not is_container(value) and (inspect.isroutine(value) or inspect.isclass(value))


def has_attributes(value: object) -> bool:
    """Whether it is an object of Keras's or the project's, whose state is in its attributes."""
    if is_container(value) or is_code(value) or is_variable(value):
        return False
    if isinstance(value, (enum.Enum, types.ModuleType)) or not hasattr(value, "__dict__"):
        return False
    if objects.is_a(value, "Layer", "Module", "Policy", "DTypePolicy", *internals.CONFIGURED):
        return True
    package = type(value).__module__.partition(".")[0]
    return is_project_code(type(value)) and package not in _OUTSIDE_PACKAGES


def refer(code: object) -> str:
    """A reference as one string. Raises `UsageError` for code that cannot be imported."""
    return json.dumps(records.to_json(references.refer(code, "the model's")))


def resolve(reference: str) -> Any:
    stored = records.from_json(references.Reference, json.loads(reference))
    return references.resolve(stored, Path())


def encode(value: Any, depth: int = 0) -> Tree:
    """Raises for a value that cannot be rebuilt."""

    def inner(part: object) -> Tree:
        return encode(part, depth + 1)

    if tree.is_constant(value):
        return value
    if depth > _DEEPEST or (is_container(value) and len(value) > _MOST_ITEMS):
        raise ValueError("it is too large")
    if isinstance(value, Mapping):
        return ["dict", [[inner(key), inner(item)] for key, item in value.items()]]
    if tree.is_named_tuple(value):
        return ["call", inner(type(value)), [inner(item) for item in value]]
    if is_container(value):
        return [_container_tag(value), [inner(item) for item in value]]
    if is_variable(value):
        raise TypeError("a variable cannot be made anew")
    if is_array(value):
        return _encode_array(value)
    if is_code(value) or isinstance(value, types.ModuleType):
        return ["code", refer(value)]
    if isinstance(value, enum.Enum):
        return ["call", inner(type(value)), [inner(value.value)]]
    if isinstance(value, functools.partial):
        return ["partial", inner(value.func), inner(value.args), inner(value.keywords)]
    if isinstance(value, bytes):
        return ["bytes", value.hex()]
    if isinstance(value, tf.DType):
        return ["dtype", value.name]
    if isinstance(value, type(re.compile(""))):
        return ["pattern", inner(value.pattern), int(value.flags)]
    if isinstance(value, tf.TensorShape):
        return ["shape", value.as_list()]
    if versions.keras_flavour(value):
        return ["configured", inner(type(value)), inner(value.get_config())]
    if has_attributes(value):
        return ["object", inner(type(value)), inner(vars(value))]
    raise TypeError(value)


def decode(node: Tree) -> Any:
    if tree.is_constant(node):
        return node
    tag, *parts = node
    if tag in _CONTAINERS:
        return _CONTAINERS[tag](decode(item) for item in parts[0])
    return _DECODERS[tag](*parts)


def _container_tag(container: object) -> str:
    for tag, container_class in _CONTAINERS.items():
        if isinstance(container, container_class):
            return tag
    return "list"


def _encode_array(value: Any) -> Tree:
    if np.prod(value.shape) > _MOST_ELEMENTS:
        raise ValueError("it is too large")
    if isinstance(value, tf.Tensor):
        return ["tensor", tensors.to_array(value)]
    if value.dtype.kind in "OSU":
        return ["strings", encode(value.tolist())]
    return ["array" if isinstance(value, np.ndarray) else "scalar", tensors.to_array(value)]


def _decode_dict(pairs: Tree) -> dict[object, object]:
    return {decode(key): decode(item) for key, item in pairs}


def _decode_call(function: Tree, arguments: Tree) -> object:
    return decode(function)(*map(decode, arguments))


def _decode_partial(function: Tree, arguments: Tree, keywords: Tree) -> object:
    return functools.partial(decode(function), *decode(arguments), **decode(keywords))


def _decode_configured(encoded_class: Tree, encoded_config: Tree) -> object:
    object_class, config = decode(encoded_class), decode(encoded_config)
    if hasattr(object_class, "from_config"):
        return object_class.from_config(config)
    return object_class(**config)  # Early Keras's constraints have only `get_config`.


def _decode_object(encoded_class: Tree, attributes: Tree) -> object:
    made = object.__new__(decode(encoded_class))
    vars(made).update(decode(attributes))
    return made


_DECODERS: dict[str, Any] = {
    "dict": _decode_dict,
    "call": _decode_call,
    "partial": _decode_partial,
    "configured": _decode_configured,
    "object": _decode_object,
    "pattern": lambda pattern, flags: re.compile(decode(pattern), flags),
    "strings": lambda strings: np.array(decode(strings)),
    "scalar": lambda array: array[()],
    "tensor": tensors.tensor,
    "array": np.array,
    "code": resolve,
    "bytes": bytes.fromhex,
    "dtype": tf.as_dtype,
    "shape": tf.TensorShape,
}
