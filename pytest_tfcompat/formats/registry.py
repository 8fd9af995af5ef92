"""The default formats, and a format as a bundle stores it."""

from __future__ import annotations

from pathlib import Path

from .. import versions
from ..bundle import references
from ..bundle.manifest import StoredFormat
from ..subjects.base import Subject
from . import table
from .base import Format, FormatFacts

#: The defaults for every kind of model. Adding one would fail models that pass today.
SERVING = ("saved_model", "frozen")


def defaults(subject: Subject) -> list[str]:
    native = "keras" if versions.has_keras_archive() else "h5"
    return [native, *SERVING] if subject.is_keras else list(SERVING)


def store(format: Format) -> StoredFormat:
    options = references.as_json(format._stored(), f"the options of {type(format).__name__}")
    if format._is_built_in:
        return StoredFormat(options, built_in=type(format).name)
    return StoredFormat(options, class_=references.refer(type(format), "the format"))


def facts_of(stored: StoredFormat | None) -> FormatFacts:
    """Those of a built-in format. For a project's own they are the defaults, and no code runs."""
    if stored is None or stored.class_ is not None:
        return FormatFacts()
    return restore(stored, Path()).facts


def restore(stored: StoredFormat, base: Path) -> Format:
    if stored.class_ is None:
        format = table.resolve(str(stored.built_in))
    else:
        kind = references.resolve(stored.class_, base)
        format = kind.__new__(kind)
    vars(format).update(references.from_json(stored.options))
    return format
