"""Python source that makes a value again. It holds no model alive."""

from __future__ import annotations

import enum
import inspect
import math
import sys
from typing import Any, Callable, Iterable, List, Mapping, Optional

#: Source text, with a class, a function or an array wherever one is to be written out.
Recipe = List[Any]
#: Gives the recipe of an object whose construction was seen.
Lookup = Callable[[Any], Optional[Recipe]]

_MOST_PIECES = 4000
_LARGEST_ARRAY = 10_000


class Unwritable(Exception):
    """No source text makes this value."""


class _Literal(str):
    """The source of a string, which may be a secret."""

    def __new__(cls, value: Any) -> _Literal:
        literal = super().__new__(cls, repr(value))
        literal.value = value
        return literal

    value: Any


def with_strings(recipe: Recipe, source_of: Callable[[str], str]) -> Recipe:
    """`source_of` gives what is written in place of each string."""
    pieces = []
    for piece in recipe:
        if isinstance(piece, _Literal) and isinstance(piece.value, bytes):
            piece = f"b{source_of(piece.value.decode('latin-1'))}"
        elif isinstance(piece, _Literal):
            piece = source_of(piece.value)
        pieces.append(piece)
    return pieces


def of_call(target: Any, args: Iterable[Any], kwargs: Mapping[str, Any], lookup: Lookup) -> Recipe:
    if "<" in target.__qualname__:
        raise Unwritable
    return [target, *of_arguments(args, kwargs, lookup)]


def of_arguments(args: Iterable[Any], kwargs: Mapping[str, Any], lookup: Lookup) -> Recipe:
    plain = (of(value, lookup) for value in args)
    named = ([f"{name}=", *of(value, lookup)] for name, value in kwargs.items())
    if not all(name.isidentifier() for name in kwargs):
        raise Unwritable
    return _joined("(", (one for items in (plain, named) for one in items), ")")


def of(value: Any, lookup: Lookup) -> Recipe:
    kind = type(value)
    if kind is float and not math.isfinite(value):
        return [f'float("{value}")']
    if kind in (str, bytes):
        return [_Literal(value)]
    if value is None or kind in (bool, int, float, range):
        return [repr(value)]
    known = lookup(value)
    if known is not None:
        return known
    if isinstance(value, dict):
        pairs = ([*of(key, lookup), ": ", *of(item, lookup)] for key, item in value.items())
        return _joined("{", pairs, "}")
    if isinstance(value, tuple) and hasattr(value, "_fields"):
        return of_call(kind, value, {}, lookup)
    if isinstance(value, (list, tuple)):
        ends = ("[", "]") if isinstance(value, list) else ("(", ",)" if len(value) == 1 else ")")
        return _joined(ends[0], (of(item, lookup) for item in value), ends[1])
    if isinstance(value, enum.Enum) and "<" not in kind.__qualname__:
        return [kind, f".{value.name}"]
    if (inspect.isclass(value) or inspect.isfunction(value)) and "<" not in value.__qualname__:
        return [value]
    return _of_library_value(value)


def _of_library_value(value: Any) -> Recipe:
    np, tf = sys.modules["numpy"], sys.modules.get("tensorflow")
    if isinstance(value, (np.ndarray, np.generic)) and value.size <= _LARGEST_ARRAY:
        return [np.array(value)]
    if tf and isinstance(value, tf.DType):
        return [f"tf.{value.name}"]
    if tf and isinstance(value, tf.TensorShape):
        return [f"tf.TensorShape({None if value.rank is None else value.as_list()})"]
    if tf and isinstance(value, tf.TensorSpec) and value.shape.rank is not None:
        return [f"tf.TensorSpec({value.shape.as_list()}, tf.{value.dtype.name})"]
    is_eager = tf and isinstance(value, tf.Tensor) and hasattr(value, "numpy")
    if is_eager and value.shape.num_elements() <= _LARGEST_ARRAY:
        return ["tf.constant(", np.array(value.numpy()), ")"]
    raise Unwritable


def _joined(start: str, items: Iterable[Recipe], end: str) -> Recipe:
    pieces: Recipe = []
    for item in items:
        pieces += [", ", *item]
        if len(pieces) > _MOST_PIECES:
            raise Unwritable
    return [start, *pieces[1:], end]
