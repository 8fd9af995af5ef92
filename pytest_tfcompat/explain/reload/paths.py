"""The values that an object holds, however deep, by the paths that lead to them."""

from __future__ import annotations

import contextlib
import inspect
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Iterator, NamedTuple
from unittest import mock

from ...bundle import tree
from ...bundle.description import Value
from ...subjects import objects
from ...subjects.description import contents, values, walk
from ...subjects.variables import is_variable

_DEEPEST = 6
_WIDEST = 64
#: What following a path raises where the object is not as the original was.
NOT_THERE = (AttributeError, LookupError, TypeError)


@dataclass(frozen=True)
class Step:
    #: True for `holder[key]`, and False for `holder.key`.
    is_item: bool
    key: Any


class Held(NamedTuple):
    path: list[Step]
    #: The innermost object on the path, and the value at its end.
    owner: object
    value: Any


def attribute(name: str) -> Step:
    return Step(False, name)


def item(key: object) -> Step:
    return Step(True, key)


def values_under(owner: object, path: list[Step], value: Any, seen: set[int]) -> Iterator[Held]:
    """The value, and then what is inside it. Layers are left out, as each has its own turn."""
    items = _items(value)
    if items is None and walk.is_part(value):
        return
    yield Held(path, owner, value)
    if id(value) in seen or len(path) >= _DEEPEST or is_variable(value):
        return
    if items is not None:
        is_item = not tree.is_named_tuple(value)
        for key, inner in items[:_WIDEST]:
            # A plain item is put back with its container.
            if not (tree.is_constant(inner) or type(inner).__module__ == "numpy"):
                yield from values_under(owner, [*path, Step(is_item, key)], inner, seen)
    elif contents.has_attributes(value):
        seen.add(id(value))
        for name, inner in list(vars(value).items()):
            if name not in objects.LEADS_OUT and not name.startswith(("__", "_self_")):
                yield from values_under(value, [*path, attribute(name)], inner, seen)


def label(path: list[Step]) -> str:
    """As Python writes it, such as `blocks[0].scale`."""
    return steps_as_source(path).lstrip(".")


def steps_as_source(path: list[Step]) -> str:
    return "".join(f"[{step.key!r}]" if step.is_item else f".{step.key}" for step in path)


def follow(root: Any, path: list[Step]) -> Any:
    value = root
    for step in path:
        if step.is_item:
            value = value[step.key]
        elif not inspect.isclass(value) and step.key in getattr(value, "__dict__", {}):
            value = vars(value)[step.key]  # A property of the same name would hide it.
        else:
            value = getattr(value, step.key)
    return value


def describe_at(root: object, path: list[Step]) -> Value | None:
    """None if even the value's holder is missing, so that nothing can be put there."""
    try:
        holder = follow(root, path[:-1])
    except NOT_THERE:
        return None
    can_hold = path[-1].is_item or hasattr(holder, "__dict__") or _is_cell(holder)
    if holder is None or not can_hold:
        return None
    try:
        return values.describe_value(follow(holder, path[-1:]))
    except NOT_THERE:
        return values.MISSING


def write(root: object, path: list[Step], value: object, undo: contextlib.ExitStack) -> None:
    holder, key = follow(root, path[:-1]), path[-1].key
    if _is_cell(holder):
        undo.callback(setattr, holder, key, getattr(holder, key))
        setattr(holder, key, value)
        return
    if inspect.isclass(holder):
        undo.enter_context(mock.patch.object(holder, key, value, create=True))
        return
    # Not `setattr`, through which Keras would track or refuse the value.
    container = holder if path[-1].is_item else vars(holder)
    if isinstance(container, list) or key in container:
        undo.callback(container.__setitem__, key, container[key])
    else:
        undo.callback(container.pop, key, None)
    container[key] = value


def _items(value: object) -> list[tuple[object, object]] | None:
    if isinstance(value, Mapping):
        return [(key, inner) for key, inner in value.items() if tree.is_constant(key)]
    return tree.children(value) if isinstance(value, (list, tuple)) else None


def _is_cell(holder: object) -> bool:
    return type(holder).__name__ == "cell"
