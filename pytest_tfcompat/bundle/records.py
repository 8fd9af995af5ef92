"""Dataclasses to JSON and back, by their field types.

Python 3.7 must evaluate those types, so records write `List[str]` and `Optional[str]`.
"""

from __future__ import annotations

import dataclasses
import functools
import hashlib
from typing import Any, TypeVar, Union, get_type_hints

from ..findings.kinds import Finding

Record = TypeVar("Record")
#: The key under which a `Finding` names its class.
_KIND = "finding"


def optional() -> Any:
    """A field that defaults to None, and is then left out of the JSON."""
    return dataclasses.field(default=None, metadata={"optional": True})


def to_json(value: Any) -> Any:
    if dataclasses.is_dataclass(value):
        stored = {
            field.metadata.get("key", field.name): to_json(getattr(value, field.name))
            for field in dataclasses.fields(value)
            if getattr(value, field.name) is not None or not field.metadata.get("optional")
        }
        return {_KIND: type(value).__name__, **stored} if isinstance(value, Finding) else stored
    if isinstance(value, dict):
        return {key: to_json(item) for key, item in value.items()}
    return [to_json(item) for item in value] if isinstance(value, (list, tuple)) else value


def from_json(kind: type[Record], data: Any) -> Record:
    """Raises TypeError or ValueError for data that does not fit. Unknown keys are ignored."""
    return _decode(kind, data)


def _decode(kind: Any, data: Any) -> Any:
    if kind is Any:
        return data
    origin: Any = getattr(kind, "__origin__", None)
    arguments: Any = getattr(kind, "__args__", ())
    if origin is Union:
        return None if data is None else _decode(arguments[0], data)
    if origin is list:
        return [_decode(arguments[0], item) for item in _expect(list, data)]
    if origin is tuple:
        return tuple(map(_decode, arguments, _expect(list, data)))
    if origin is dict:
        return {key: _decode(arguments[1], item) for key, item in _expect(dict, data).items()}
    if kind is Finding:
        kind = _subclasses(Finding)[_expect(dict, data)[_KIND]]
    if hasattr(kind, "__dataclass_fields__"):
        known = (field for field in _fields(kind) if field[1] in _expect(dict, data))
        return kind(**{name: _decode(hint, data[key]) for name, key, hint in known})
    return _expect(str, data) if kind is str else kind(data)


def _subclasses(base: type) -> dict[str, type]:
    found = {base.__name__: base}
    subclass: type
    for subclass in base.__subclasses__():
        found.update(_subclasses(subclass))
    return found


def _expect(kind: type, data: Any) -> Any:
    if not isinstance(data, kind):
        raise TypeError(f"expected a {kind.__name__}, got {data!r:.80}")
    return data


@functools.lru_cache(maxsize=None)
def _fields(kind: Any) -> list[tuple[str, str, Any]]:
    """The name, JSON key and type of each field."""
    hints, fields = get_type_hints(kind), dataclasses.fields(kind)
    return [(one.name, one.metadata.get("key", one.name), hints[one.name]) for one in fields]


def short_digest(text: str) -> str:
    """Stands for a text in a record, where only a change of it matters."""
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:16]
