"""Nested inputs and outputs, handled without TensorFlow.

A tree is made of dicts, lists and tuples. Anything else is a leaf: an array, a tensor, a `Ragged`,
a `Sparse`, or a Python constant. What a leaf is depends on the caller, so it is typed as `Any`.
"""

from __future__ import annotations

import collections
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Callable, Iterable, Iterator

#: Dicts, lists and tuples of any depth, around arrays or tensors. mypy cannot check more of it.
Tree = Any


@dataclass(frozen=True, eq=False)
class Ragged:
    """The components of a ragged tensor. Each is an array, or a dense tensor."""

    values: Any
    #: The row splits, outermost first.
    splits: list[Any]


@dataclass(frozen=True, eq=False)
class Sparse:
    """The components of a sparse tensor. Each is an array, or a dense tensor."""

    indices: Any
    values: Any
    shape: Any


def is_constant(value: object) -> bool:
    """Whether a leaf is a plain Python value, which `tf.function` builds into its trace.

    Such an argument is no input of the graph.
    """
    return value is None or type(value) in (bool, int, float, str)


def is_named_tuple(value: object) -> bool:
    return isinstance(value, tuple) and hasattr(value, "_fields")


def children(value: Tree) -> list[tuple[Any, Tree]] | None:
    """The keys and children of a container, or None for a leaf.

    The keys of a dict are sorted, so that the order in which they were inserted does not matter.
    """
    if isinstance(value, Mapping):
        return sorted(value.items(), key=_by_key)
    if is_named_tuple(value):
        return list(zip(value._fields, value))
    if isinstance(value, (list, tuple)):
        return list(enumerate(value))
    return None


def _by_key(entry: tuple[Any, Tree]) -> tuple[str, Any]:
    """Sorts by type first, since keys of different types cannot be compared."""
    key, _ = entry
    return type(key).__name__, key


def nesting(value: Tree) -> str | None:
    """The kind of a container: "dict", or "list" for a list or a tuple. None for a leaf."""
    if children(value) is None:
        return None
    return "dict" if isinstance(value, Mapping) else "list"


def leaves(value: Tree, path: str = "") -> Iterator[tuple[str, Any]]:
    """Yields each leaf after its path, such as `heads/0`. The path of a bare leaf is empty."""
    entries = children(value)
    if entries is None:
        yield path, value
        return
    for key, child in entries:
        yield from leaves(child, join(path, key))


def join(path: str, key: object) -> str:
    """The path of the child `key` of the container at `path`."""
    return f"{path}/{key}" if path else str(key)


def map_children(function: Callable[[Tree], Tree], value: Tree) -> Tree:
    """Copies a container, with `function` applied to each child in the order of `children`.

    A dict keeps the order of its keys.
    """
    mapped = {key: function(child) for key, child in children(value) or ()}
    if isinstance(value, Mapping):
        return {key: mapped[key] for key in value}
    if is_named_tuple(value):
        return value._make(mapped.values())
    if isinstance(value, tuple):
        return tuple(mapped.values())
    return list(mapped.values())


def map_leaves(function: Callable[[Any], Any], value: Tree) -> Tree:
    """Copies a tree, with `function` applied to each leaf in the order of `leaves`."""
    if children(value) is None:
        return function(value)
    return map_children(lambda child: map_leaves(function, child), value)


def with_leaves(value: Tree, replacements: Iterable[object]) -> Tree:
    """Copies a tree with other leaves, which are given in the order of `leaves`."""
    remaining = iter(replacements)
    return map_leaves(lambda _: next(remaining), value)


def encode(value: Tree, store: Callable[[Any], object]) -> dict[str, Any]:
    """Describes the nesting of a tree in JSON, with `store(array)` in place of each array."""

    def encode_each(members: Iterable[Tree]) -> list[dict[str, Any]]:
        return [encode(member, store) for member in members]

    if is_constant(value):
        return {"constant": value}
    if isinstance(value, Ragged):
        return {"ragged": encode_each([value.values, *value.splits])}
    if isinstance(value, Sparse):
        return {"sparse": encode_each([value.indices, value.values, value.shape])}
    if isinstance(value, Mapping):
        # The arrays are stored in the order of `children`, and the keys listed in the dict's own.
        encoded = {key: encode(child, store) for key, child in children(value) or ()}
        return {"dict": [[key, encoded[key]] for key in value]}
    if is_named_tuple(value):
        members = encode_each(value)
        return {"named": members, "type": type(value).__name__, "fields": list(value._fields)}
    if isinstance(value, tuple):
        return {"tuple": encode_each(value)}
    if isinstance(value, list):
        return {"list": encode_each(value)}
    return {"array": store(value)}


def decode(node: dict[str, Any], fetch: Callable[[Any], object]) -> Tree:
    """Rebuilds a tree from `encode`. `fetch` turns what `store` returned back into the array."""
    if "constant" in node:
        return node["constant"]
    if "array" in node:
        return fetch(node["array"])
    if "dict" in node:
        return {key: decode(child, fetch) for key, child in node["dict"]}
    (kind,) = node.keys() - {"type", "fields"}
    members = [decode(member, fetch) for member in node[kind]]
    if kind == "ragged":
        return Ragged(members[0], members[1:])
    if kind == "sparse":
        return Sparse(*members)
    if kind == "named":
        return collections.namedtuple(node["type"], node["fields"])(*members)
    if kind == "tuple":
        return tuple(members)
    return members


def flatten(value: Tree) -> tuple[list[Any], Any]:
    """Returns every array of a tree, and the layout with which `unflatten` rebuilds the tree.

    A ragged or sparse leaf counts as the arrays of its components.
    """
    arrays = []

    def collect(array: object) -> int:
        arrays.append(array)
        return len(arrays) - 1

    layout = encode(value, collect)
    return arrays, layout


def unflatten(layout: Any, arrays: Any) -> Tree:
    """Rebuilds a tree from a layout of `flatten`, and anything that gives its arrays by index."""
    return decode(layout, arrays.__getitem__)
