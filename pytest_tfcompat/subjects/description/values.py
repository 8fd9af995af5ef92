"""Turns any Python value into a `Value`: its type, a short text, and a digest.

Baselines hold these digests, so the digest of plain data, of an array and of a function must stay
what it is. `public` is everywhere as for `privacy.masked`.
"""

from __future__ import annotations

import collections
import contextlib
import enum
import inspect
import re
import types
from dataclasses import replace
from pathlib import Path
from typing import Any, Collection, Mapping

import numpy as np
import tensorflow as tf

from ... import compare, internals
from ...bundle import tree
from ...bundle.description import Value
from ...bundle.records import short_digest
from ...errors import secrets
from ...errors.blame import is_project_code
from .. import objects, tensors
from . import contents, privacy

#: Stands for what one side does not have.
MISSING = Value(text="missing")

_LONGEST_TEXT = 80
#: A larger array is shown by its shape.
_LARGEST_SHOWN = 6
#: A value with more is shown by its type. One that is shared counts each time that it is reached.
_MOST_CONTAINERS = 2**16
#: Objects of these classes have a `repr` that tells all about them.
_SELF_DESCRIBING = (type(re.compile("")), tf.TensorShape, range, slice, Path)


class Name(str):
    """A string that is taken from the code, such as a function's name, and so is never private."""


def describe_value(value: Any, public: Collection[str] | None = None) -> Value:
    try:
        # Containers come first: some `isinstance` checks raise on TensorFlow's dict wrapper.
        if not contents.is_container(value):
            if contents.is_array(value) and not isinstance(value, np.generic):
                return _describe_array(tensors.to_array(value), public)
            if inspect.isroutine(value):
                name = value.__name__
                return Value("function", name, name, custom=is_project_code(value) or None)
        return _describe_by_outline(value, public)
    except Exception:  # Such as a resource tensor, which has no values, or a vast container.
        text = f"<{type(value).__name__}>"
        return Value(type(value).__name__, text, short_digest(text), opaque=True)


def describe_stored_object(config: Mapping[str, Any]) -> Value:
    """For the object that Keras has serialised as this dict."""
    text = f"<{config['class_name']}>"
    return Value("object", text, short_digest(text), opaque=True)


def keep(value: object) -> Value:
    """As `describe_value`, and with the content, if a fresh process can rebuild that."""
    described = describe_value(value)
    # Encoding runs the project's `get_config`, which may raise anything.
    with contextlib.suppress(Exception):
        return replace(described, content=[contents.encode(value)])
    return described


def restore(value: Value) -> Any:
    """A new object that equals the one given to `keep`."""
    return contents.decode(value.content[0])


def literal(plain: object, public: Collection[str] | None) -> str:
    """The `repr` of plain data, with a length and a digest in place of each private string."""
    return repr(_masked(plain, public))


class _Opaque:
    """In an outline: something that is no plain data. It prints as its text, without quotes."""

    def __init__(self, text: str) -> None:
        self.text = text

    def __repr__(self) -> str:
        return self.text


def _describe_array(array: np.ndarray, public: Collection[str] | None) -> Value:
    is_private = array.dtype == object and public is not None
    text = f"an array of shape {array.shape}" if is_private else _text_of_array(array)
    return Value("array", text, compare.digest(array), withheld=is_private or None)


def _text_of_array(array: np.ndarray) -> str:
    if array.size > _LARGEST_SHOWN:
        return f"an array of shape {array.shape}"
    return repr(array.tolist())


def _describe_by_outline(value: Any, public: Collection[str] | None) -> Value:
    is_set = isinstance(value, (set, frozenset))
    outliner = _Outliner()
    outline = outliner.outline(_sorted_items(value) if is_set else value)
    whole = repr(outline)
    text = secrets.without_digests(literal(outline, public))
    is_withheld = text != secrets.without_digests(whole)
    if is_set:
        text = f"{{{text[1:-1]}}}"
    if len(text) > _LONGEST_TEXT:
        text = f"{text[: _LONGEST_TEXT - 3]}..."
    described = Value(
        "set" if is_set else _type_name(value, outline),
        text,
        short_digest(whole),
        opaque=outliner.met_opaque or None,
        withheld=is_withheld or None,
    )

    entries = _listed_entries(outline)
    if len(entries) > 1 and all(isinstance(entry, (str, int)) for entry in entries):
        unordered = short_digest(repr(sorted(map(repr, entries))))
        are_words = all(isinstance(entry, str) for entry in entries)
        return replace(described, unordered=unordered, words=are_words)
    return described


class _Outliner:
    """Makes one outline: plain data as it is, and an `_Opaque` for all else."""

    def __init__(self) -> None:
        self.met_opaque = False
        self._containers = 0

    def outline(self, value: Any, enclosing: frozenset[int] = frozenset()) -> Any:
        """`enclosing` has the ids of the containers around the value."""
        if tree.is_constant(value) or type(value) is bytes:
            return value
        if id(value) in enclosing:
            return self._opaque("...")
        if contents.is_container(value):
            return self._of_container(value, enclosing | {id(value)})
        if isinstance(value, np.generic) and not isinstance(value.item(), np.generic):
            return self.outline(value.item(), enclosing)
        return self._opaque(_text_of_object(value))

    def _of_container(self, value: Any, enclosing: frozenset[int]) -> Any:
        self._containers += 1
        if self._containers > _MOST_CONTAINERS:
            raise OverflowError("too many containers to describe")
        if isinstance(value, (set, frozenset)):
            texts = sorted(repr(self.outline(item, enclosing)) for item in value)
            return self._opaque(f"{{{', '.join(texts)}}}")
        if isinstance(value, Mapping):  # `tree` would sort the keys, and enums have no order.
            return {key: self.outline(item, enclosing) for key, item in value.items()}
        items = list(value) if isinstance(value, collections.deque) else value
        return tree.map_children(lambda item: self.outline(item, enclosing), items)

    def _opaque(self, text: str) -> _Opaque:
        self.met_opaque = True
        return _Opaque(text)


def _text_of_object(value: Any) -> str:
    if contents.is_array(value):
        array = tensors.to_array(value)
        return f"array {_text_of_array(array)}#{compare.digest(array)}#"
    if contents.is_code(value) or isinstance(value, types.ModuleType):
        return getattr(value, "__name__", "a function")
    if isinstance(value, (enum.Enum, tf.DType)) or objects.is_a(value, "Policy", "DTypePolicy"):
        return str(value.name)
    if isinstance(value, _SELF_DESCRIBING):
        return repr(value)
    return f"<{type(value).__name__}>"


def _sorted_items(items: Collection[Any]) -> list[Any]:
    try:
        return sorted(items)
    except TypeError:
        return sorted(items, key=repr)


def _type_name(value: object, outline: object) -> str:
    if not isinstance(outline, _Opaque):
        return type(outline).__name__
    if contents.is_code(value):
        return "function"
    if objects.is_a(value, "Optimizer", *internals.OPTIMIZER.names):
        return "Optimizer"
    for base in ("Loss", "Metric", "Layer"):
        if objects.is_a(value, base):
            return base
    return "object" if contents.has_attributes(value) else type(value).__name__


def _masked(plain: Any, public: Collection[str] | None) -> Any:
    if public is None or isinstance(plain, Name):
        return plain
    if isinstance(plain, dict):
        return {
            privacy.masked_key(key, public): _masked(item, public) for key, item in plain.items()
        }
    if tree.children(plain) is not None:
        return tree.map_children(lambda item: _masked(item, public), plain)
    return privacy.masked(plain, public)


def _listed_entries(plain: object) -> list[object]:
    """The entries of a list; or of a dict that numbers them, in its values or in its keys."""
    if isinstance(plain, (list, tuple)):
        return list(plain)
    if isinstance(plain, dict) and _are_consecutive(plain.values()):
        return list(plain.keys())
    if isinstance(plain, dict) and _are_consecutive(plain.keys()):
        return list(plain.values())
    return []


def _are_consecutive(numbers: Collection[Any]) -> bool:
    """Whether they are whole numbers without a gap or a repeat, in any order."""
    if not numbers or not all(type(number) is int for number in numbers):
        return False
    return max(numbers) - min(numbers) + 1 == len(set(numbers)) == len(numbers)
