"""In the caller: writes down the original's values, for every kind of suspect."""

from __future__ import annotations

from typing import Any, NamedTuple

from ...bundle.folder import Bundle
from ...subjects.description.evidence import structure
from ...subjects.original import Original
from . import arguments, attributes, loading, optimizers, shared, weights

FILE = "suspects"


class _Place(NamedTuple):
    """What `twins.of` needs of a layer."""

    key: str
    name: str
    class_name: str
    bases: list[str]


def record(original: Original, bundle: Bundle) -> None:
    original.put_back()
    subject = original.subject
    parts = dict(structure.walk(subject))
    slots, code = attributes.record(parts)
    known = {
        "places": places_of(parts),
        "attributes": slots,
        "shared": shared.record(code, subject),
        "arguments": arguments.record(subject),
        "weights": weights.record(parts),
        "optimizers": optimizers.record(subject, slots),
        "names": loading.record(code, subject),
    }
    bundle.write(FILE, known)


def places_of(parts: dict[str, Any]) -> list[_Place]:
    return [
        _Place(key, structure.name_of(part), type(part).__name__, structure.library_bases(part))
        for key, part in parts.items()
    ]
