"""Chooses the default formats, and converts a format to and from its record in a bundle."""

from __future__ import annotations

from pathlib import Path

from .. import versions
from ..bundle import references
from ..bundle.manifest import StoredFormat
from ..subjects.base import Subject
from . import table
from .base import Format, FormatFacts

#: The formats that are defaults for every kind of model. The list must not grow, since a new
#: default would fail models that pass today.
SERVING = ("saved_model", "frozen")


def defaults(subject: Subject) -> list[str]:
    """Returns the names of the formats that are checked if the user names none."""
    if not subject.is_keras:
        return list(SERVING)
    native = "keras" if versions.has_keras_archive() else "h5"
    return [native, *SERVING]


def store(format: Format) -> StoredFormat:
    """Returns the record from which `restore` makes an equal format in another process."""
    format_class = type(format)
    attributes = format._stored_attributes()
    options = references.as_json(attributes, f"the options of {format_class.__name__}")
    if format._is_built_in:
        return StoredFormat(options, built_in=format_class.name)
    return StoredFormat(options, class_=references.refer(format_class, "the format"))


def facts_of(stored: StoredFormat | None) -> FormatFacts:
    """Returns a stored format's facts, without running any of the project's code.

    A project's own format therefore gets the default facts.
    """
    if stored is None or stored.class_ is not None:
        return FormatFacts()
    return restore(stored, Path()).facts


def facts_by_name(name: str | None) -> FormatFacts:
    """Returns the facts of the built-in format of that name, which its subclasses inherit."""
    return table.resolve(name).facts if name in table.FORMATS else FormatFacts()


def restore(stored: StoredFormat, base: Path) -> Format:
    """Makes the format that `store` recorded. A relative path to its class starts at `base`."""
    if stored.class_ is None:
        format = table.resolve(str(stored.built_in))
    else:
        # The constructor is not called: the record has the attributes, not its arguments.
        format_class = references.resolve(stored.class_, base)
        format = format_class.__new__(format_class)
    vars(format).update(references.from_json(stored.options))
    return format
