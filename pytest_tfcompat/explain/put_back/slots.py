"""The values that an object holds, however deep, by the paths that lead to them."""

from __future__ import annotations

import contextlib
import inspect
from collections.abc import Mapping
from typing import Any, Iterator, NamedTuple
from unittest import mock

from ...bundle import tree
from ...subjects import objects
from ...subjects.description import portable
from ...subjects.description.evidence import structure
from ...subjects.variables import is_variable
from .change import MISSING

_DEEPEST = 6
_WIDEST = 64


class Step(NamedTuple):
    is_item: bool
    key: Any


class Held(NamedTuple):
    path: list[Step]
    #: The innermost object on the path, and the value at its end.
    owner: Any
    value: Any


def under(owner: Any, path: list[Step], value: Any, seen: set[int]) -> Iterator[Held]:
    """The value, and then what is inside it. Layers are left out, as each has its own turn."""
    items = tree.children(value) if isinstance(value, (list, tuple)) else None
    if isinstance(value, Mapping):
        items = [pair for pair in value.items() if tree.is_constant(pair[0])]
    if items is None and structure.is_part(value):
        return
    yield Held(path, owner, value)
    if id(value) in seen or len(path) >= _DEEPEST or is_variable(value):
        return
    if items is not None:
        deep = [pair for pair in items[:_WIDEST] if not _is_plain(pair[1])]
        for key, item in deep:
            is_field = tree.is_named_tuple(value)
            yield from under(owner, [*path, Step(not is_field, key)], item, seen)
    elif portable.is_object(value):
        seen.add(id(value))
        for name, item in list(vars(value).items()):
            if name not in objects.LEADS_OUT and not name.startswith(("__", "_self_")):
                yield from under(value, [*path, Step(False, name)], item, seen)


def label(path: list[Step]) -> str:
    steps = (f"[{key!r}]" if is_item else f".{key}" for is_item, key in path)
    return "".join(steps).lstrip(".")


def read(root: Any, path: list[Step]) -> portable.Value | None:
    """None if even the value's holder is missing, so that nothing can be put there."""
    holder = _NOTHING
    with contextlib.suppress(AttributeError, LookupError, TypeError):
        holder = follow(root, path[:-1])
        if not (path[-1].is_item or hasattr(holder, "__dict__") or _is_cell(holder)):
            return None
        return portable.of(follow(holder, path[-1:]), with_content=False)
    return None if holder is _NOTHING or holder is None else MISSING


def follow(root: Any, path: list[Step]) -> Any:
    for is_item, key in path:
        held = {} if is_item or inspect.isclass(root) else getattr(root, "__dict__", {})
        root = root[key] if is_item else held[key] if key in held else getattr(root, key)
    return root


def write(root: Any, path: list[Step], value: Any, undo: contextlib.ExitStack) -> None:
    holder, (is_item, key) = follow(root, path[:-1]), path[-1]
    if inspect.isclass(holder) or _is_cell(holder):
        if _is_cell(holder):
            undo.callback(setattr, holder, key, getattr(holder, key))
            setattr(holder, key, value)
        else:
            undo.enter_context(mock.patch.object(holder, key, value, create=True))
        return
    # Not `setattr`, through which Keras would track or refuse the value.
    container = holder if is_item else vars(holder)
    if isinstance(container, list) or key in container:
        undo.callback(container.__setitem__, key, container[key])
    else:
        undo.callback(container.pop, key, None)
    container[key] = value


_NOTHING = object()


def _is_cell(holder: Any) -> bool:
    return type(holder).__name__ == "cell"


def _is_plain(value: Any) -> bool:
    return tree.is_constant(value) or type(value).__module__ == "numpy"
