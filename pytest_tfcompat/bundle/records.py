"""Turns dataclasses into JSON and back, guided by the types of their fields.

Python 3.7 must be able to evaluate those types, so records write `List[str]` and `Optional[str]`.

A field whose type has a `JSON_TAG` can hold any subclass of that type. The JSON then names the
subclass under that key.
"""

from __future__ import annotations

import dataclasses
import functools
import hashlib
from typing import Any, NamedTuple, TypeVar, Union, get_type_hints

Record = TypeVar("Record")


class _Field(NamedTuple):
    name: str
    json_key: str
    hint: Any


def optional() -> Any:
    """A field that defaults to None, and is left out of the JSON while it is None."""
    return dataclasses.field(default=None, metadata={"optional": True})


def to_json(value: object) -> Any:
    """Turns records, and containers of them, into the values that `json.dumps` takes."""
    if dataclasses.is_dataclass(value):
        return _encode_record(value)
    if isinstance(value, dict):
        return {key: to_json(member) for key, member in value.items()}
    if isinstance(value, (list, tuple)):
        return [to_json(member) for member in value]
    return value


def from_json(kind: type[Record], data: object) -> Record:
    """Builds a record of the class `kind` from what `to_json` returned.

    Unknown keys are ignored. Data that does not fit raises TypeError or ValueError.
    """
    return _decode(kind, data)


def short_digest(text: str) -> str:
    """A hash to store in place of a string, where it only matters whether the string changed."""
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:16]


def _encode_record(record: Any) -> dict[str, object]:
    encoded: dict[str, object] = {}
    if hasattr(record, "JSON_TAG"):
        encoded[record.JSON_TAG] = type(record).__name__
    for field in dataclasses.fields(record):
        value = getattr(record, field.name)
        if value is None and field.metadata.get("optional"):
            continue
        encoded[_json_key(field)] = to_json(value)
    return encoded


def _decode(hint: Any, data: object) -> Any:
    """Turns JSON data into a value of the type `hint`."""
    if hint is Any:
        return data
    origin = getattr(hint, "__origin__", None)
    arguments: tuple[Any, ...] = getattr(hint, "__args__", ())
    if origin is Union:  # Every union is read as an `Optional`.
        if data is None:
            return None
        return _decode(arguments[0], data)
    if origin is list:
        return [_decode(arguments[0], member) for member in _expect(list, data)]
    if origin is tuple:
        return tuple(map(_decode, arguments, _expect(list, data)))
    if origin is dict:
        return {key: _decode(arguments[1], member) for key, member in _expect(dict, data).items()}
    if "JSON_TAG" in getattr(hint, "__dict__", ()):
        class_name = _expect(dict, data).get(hint.JSON_TAG)
        if class_name not in _subclasses_by_name(hint):
            raise ValueError(f"{class_name!r} is no kind of {hint.__name__}")
        return _decode_record(_subclasses_by_name(hint)[class_name], data)
    if hasattr(hint, "__dataclass_fields__"):
        return _decode_record(hint, data)
    if hint is str:
        return _expect(str, data)
    return hint(data)


def _decode_record(record_class: type, data: object) -> object:
    """A field whose key is missing keeps its default."""
    arguments = {}
    for field in _fields(record_class):
        stored = _expect(dict, data)
        if field.json_key in stored:
            arguments[field.name] = _decode(field.hint, stored[field.json_key])
    return record_class(**arguments)


def _subclasses_by_name(base: type) -> dict[str, type]:
    """The class `base`, and its subclasses at any depth."""
    classes = {base.__name__: base}
    subclass: type
    for subclass in base.__subclasses__():
        classes.update(_subclasses_by_name(subclass))
    return classes


def _expect(expected_type: type, data: object) -> Any:
    """Returns `data`, or raises TypeError if it has another type."""
    if not isinstance(data, expected_type):
        raise TypeError(f"expected a {expected_type.__name__}, got {data!r:.80}")
    return data


@functools.lru_cache(maxsize=None)
def _fields(record_class: type) -> list[_Field]:
    hints = get_type_hints(record_class)
    fields = dataclasses.fields(record_class)
    return [_Field(field.name, _json_key(field), hints[field.name]) for field in fields]


def _json_key(field: dataclasses.Field[Any]) -> str:
    """A field is stored under its name, unless its metadata gives another `key`."""
    return field.metadata.get("key", field.name)
