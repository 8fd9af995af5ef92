"""Nested inputs and outputs without TensorFlow: dicts, lists and tuples around arrays."""

from __future__ import annotations

import collections
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Callable, Iterator

#: Dicts, lists and tuples of any depth, around arrays or tensors. mypy cannot check more of it.
Tree = Any


@dataclass(frozen=True, eq=False)
class Ragged:
    values: Any
    #: Row splits, outermost first.
    splits: list[Any]


@dataclass(frozen=True, eq=False)
class Sparse:
    indices: Any
    values: Any
    shape: Any


def is_constant(value: Any) -> bool:
    """A plain Python argument. A `tf.function` builds it into the trace; it is not an input."""
    return value is None or type(value) in (bool, int, float, str)


def is_named_tuple(value: Any) -> bool:
    return isinstance(value, tuple) and hasattr(value, "_fields")


def children(value: Any) -> list[tuple[Any, Any]] | None:
    """Keys and items in an order that does not depend on insertion; None for a leaf."""
    if isinstance(value, Mapping):
        return sorted(value.items(), key=lambda item: (type(item[0]).__name__, item[0]))
    if is_named_tuple(value):
        return list(zip(value._fields, value))
    if isinstance(value, (list, tuple)):
        return list(enumerate(value))
    return None


def nesting(value: Any) -> str | None:
    """`dict` or `list`, which a tuple counts as; None for a leaf."""
    return None if children(value) is None else "dict" if isinstance(value, Mapping) else "list"


def leaves(value: Any, path: str = "") -> Iterator[tuple[str, Any]]:
    """Each leaf with its path, such as `heads/0`. A bare leaf's path is empty."""
    items = children(value)
    if items is None:
        yield path, value
    for key, item in items or ():
        yield from leaves(item, join(path, key))


def join(path: str, key: Any) -> str:
    return f"{path}/{key}" if path else str(key)


def map_children(function: Callable[[Any], Any], value: Any) -> Any:
    """Visits items in the order of `children`, and keeps the order of a dict's keys."""
    mapped = {key: function(item) for key, item in children(value) or ()}
    if isinstance(value, Mapping):
        return {key: mapped[key] for key in value}
    if is_named_tuple(value):
        return value._make(mapped.values())
    return tuple(mapped.values()) if isinstance(value, tuple) else list(mapped.values())


def map_leaves(function: Callable[[Any], Any], value: Any) -> Any:
    if children(value) is None:
        return function(value)
    return map_children(lambda item: map_leaves(function, item), value)


def with_leaves(value: Any, replacements: Any) -> Any:
    remaining = iter(replacements)
    return map_leaves(lambda _: next(remaining), value)


def encode(value: Any, store: Callable[[Any], Any]) -> Any:
    """The nesting as JSON, with what `store` returns in place of each array."""

    def each(items: Any) -> list[Any]:
        return [encode(item, store) for item in items]

    if is_constant(value):
        return {"constant": value}
    if isinstance(value, Ragged):
        return {"ragged": each([value.values, *value.splits])}
    if isinstance(value, Sparse):
        return {"sparse": each([value.indices, value.values, value.shape])}
    if isinstance(value, Mapping):
        stored = {key: encode(item, store) for key, item in children(value) or ()}
        return {"dict": [[key, stored[key]] for key in value]}
    if is_named_tuple(value):
        return {"named": each(value), "type": type(value).__name__, "fields": list(value._fields)}
    if isinstance(value, (list, tuple)):
        return {"tuple" if isinstance(value, tuple) else "list": each(value)}
    return {"array": store(value)}


def decode(node: Any, fetch: Callable[[Any], Any]) -> Any:
    if "constant" in node:
        return node["constant"]
    if "array" in node:
        return fetch(node["array"])
    if "dict" in node:
        return {key: decode(item, fetch) for key, item in node["dict"]}
    (kind,) = node.keys() - {"type", "fields"}
    items = [decode(item, fetch) for item in node[kind]]
    if kind == "ragged":
        return Ragged(items[0], items[1:])
    if kind == "sparse":
        return Sparse(*items)
    if kind == "named":
        return collections.namedtuple(node["type"], node["fields"])(*items)
    return tuple(items) if kind == "tuple" else items


def flatten(value: Any) -> tuple[list[Any], Any]:
    """Every array, the parts of ragged and sparse ones too, and the layout for `unflatten`."""
    arrays: list[Any] = []

    def number(array: Any) -> int:
        arrays.append(array)
        return len(arrays) - 1

    return arrays, encode(value, number)


def unflatten(layout: Any, arrays: Any) -> Any:
    return decode(layout, arrays.__getitem__)
