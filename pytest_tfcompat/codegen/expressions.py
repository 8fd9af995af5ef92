"""Python source that makes a value again, in pieces. It holds no model alive.

It imports neither NumPy nor TensorFlow, since discovery runs it inside other projects' tests.
"""

from __future__ import annotations

import enum
import inspect
import keyword
import math
import sys
from typing import Any, Callable, Iterable, List, Mapping, Optional

#: Source text, with a class, a function or an array wherever `Writer` is to write one out.
Expression = List[Any]
#: Gives the expression for an object that only the caller knows how to make, or else None.
Lookup = Callable[[Any], Optional[Expression]]

_MOST_PIECES = 10_000
_LARGEST_ARRAY = 10_000


class Unwritable(Exception):
    """No short source text makes this value."""


class _StringLiteral(str):
    """The source of a string. It keeps the string, which may turn out to be private."""

    value: str | bytes

    def __new__(cls, value: str | bytes) -> _StringLiteral:
        literal = super().__new__(cls, repr(value))
        literal.value = value
        return literal


def expression(value: Any, lookup: Lookup) -> Expression:
    if type(value) in (str, bytes):
        return [_StringLiteral(value)]
    if value is None or value is ... or type(value) in (bool, int, float, complex, range):
        return [constant(value)]
    known = lookup(value)
    if known is not None:
        return known
    if isinstance(value, (dict, list, tuple, set, frozenset)):
        return _container(value, lookup)
    if isinstance(value, slice):
        return ["slice", *arguments([value.start, value.stop, value.step], {}, lookup)]
    if isinstance(value, enum.Enum):
        member = f".{value.name}" if is_name(value.name) else f"[{value.name!r}]"
        return [*expression(type(value), lookup), member]
    if (inspect.isclass(value) or inspect.isfunction(value)) and "<" not in value.__qualname__:
        return [value]
    return _library_value(value)


def call(
    function: Any, args: Iterable[object], kwargs: Mapping[str, object], lookup: Lookup
) -> Expression:
    return [*expression(function, lookup), *arguments(args, kwargs, lookup)]


def arguments(args: Iterable[object], kwargs: Mapping[str, object], lookup: Lookup) -> Expression:
    """With their parentheses."""

    def each() -> Iterable[Expression]:
        for value in args:
            yield expression(value, lookup)
        for name, value in kwargs.items():
            if is_name(name):
                yield [f"{name}=", *expression(value, lookup)]
            else:
                yield ["**", *expression({name: value}, lookup)]

    return _joined("(", each(), ")")


def call_with_keywords(function: Any, keywords: Mapping[str, Expression]) -> Expression:
    """As `call`, for arguments that are written already."""
    return [function, *_joined("(", ([f"{name}=", *keywords[name]] for name in keywords), ")")]


def constant(value: object) -> str:
    if isinstance(value, float) and not math.isfinite(value):
        return f'float("{value}")'
    return "..." if value is ... else repr(value)


def with_strings(pieces: Expression, source_of: Callable[[str], str]) -> Expression:
    """`source_of` gives what is written in place of each string."""
    replaced = []
    for piece in pieces:
        if not isinstance(piece, _StringLiteral):
            replaced.append(piece)
        elif isinstance(piece.value, bytes):
            replaced.append(f"b{source_of(piece.value.decode('latin-1'))}")
        else:
            replaced.append(source_of(piece.value))
    return replaced


def is_name(text: object) -> bool:
    return isinstance(text, str) and text.isidentifier() and not keyword.iskeyword(text)


def _container(value: Any, lookup: Lookup) -> Expression:
    if isinstance(value, dict):
        pairs = ([*expression(key, lookup), ": ", *expression(value[key], lookup)] for key in value)
        return _joined("{", pairs, "}")
    if isinstance(value, tuple) and hasattr(value, "_fields"):
        return call(type(value), value, {}, lookup)
    items = (expression(item, lookup) for item in value)
    if isinstance(value, tuple):
        return _joined("(", items, ",)" if len(value) == 1 else ")")
    if isinstance(value, list):
        return _joined("[", items, "]")
    return _joined("frozenset([" if isinstance(value, frozenset) else "set([", items, "])")


def _library_value(value: Any) -> Expression:
    np, tf = sys.modules["numpy"], sys.modules.get("tensorflow")
    if isinstance(value, (np.ndarray, np.generic)) and value.size <= _LARGEST_ARRAY:
        return [np.array(value)]
    if tf is None:
        raise Unwritable
    if isinstance(value, tf.DType):
        return [f"tf.{value.name}"]
    if isinstance(value, tf.TensorShape):
        return [f"tf.TensorShape({_shape(value)})"]
    if isinstance(value, tf.TensorSpec):
        name = f", name={value.name!r}" if value.name else ""
        return [f"tf.TensorSpec({_shape(value.shape)}, tf.{value.dtype.name}{name})"]
    is_eager = isinstance(value, tf.Tensor) and hasattr(value, "numpy")
    if is_eager and value.shape.num_elements() <= _LARGEST_ARRAY:
        return ["tf.constant(", np.array(value.numpy()), ")"]
    raise Unwritable


def _shape(shape: Any) -> list[int | None] | None:
    return None if shape.rank is None else shape.as_list()


def _joined(start: str, items: Iterable[Expression], end: str) -> Expression:
    """It gives up as soon as there are too many, so `items` should be lazy."""
    pieces: Expression = []
    for item in items:
        pieces += [", ", *item]
        if len(pieces) > _MOST_PIECES:
            raise Unwritable
    return [start, *pieces[1:], end]
