"""The table of the built-in formats, and the parsing of their names as people type them.

This module needs no TensorFlow: it imports a format's class only when that is asked for.
"""

from __future__ import annotations

import re
from importlib import import_module
from typing import Iterable, NamedTuple, Union

from .. import options
from ..results import UsageError
from .base import Format

#: What `formats=` takes.
Formats = Union[str, Format, Iterable[Union[str, Format]], None]


class Row(NamedTuple):
    """What is known about a built-in format without importing it."""

    #: The module of this room that defines the class.
    module: str
    class_name: str
    #: The suffixes by which a user's own file is recognised.
    endings: tuple[str, ...] = ()
    #: Other names that people use for the format, in lower case and without punctuation.
    spellings: tuple[str, ...] = ()

    def load_class(self) -> type[Format]:
        """Imports the format's class, and with it TensorFlow."""
        module = import_module(f"{__package__}.{self.module}")
        return getattr(module, self.class_name)


#: The built-in formats, by name.
FORMATS = {
    "keras": Row("keras_files", "KerasArchive", (".keras",)),
    "h5": Row("keras_files", "H5", (".h5", ".hdf5"), ("hdf5",)),
    "weights": Row("weights", "Weights", spellings=("weightsh5",)),
    "checkpoint": Row("checkpoint", "Checkpoint", spellings=("ckpt",)),
    "saved_model": Row("saved_model", "SavedModel"),
    "keras_saved_model": Row("keras_saved_model", "KerasSavedModel"),
    "frozen": Row("frozen", "Frozen", (".pb",), ("frozengraph",)),
    "tflite": Row("tflite", "TFLite", (".tflite",), ("litert",)),
    "onnx": Row("onnx", "ONNX", (".onnx",)),
}
_CHOICES = f"choose from {', '.join(FORMATS)}"


def parse(value: object, origin: str = "formats") -> list[str | Format]:
    """Turns what a user gave into a list of built-in names and `Format` objects, without repeats.

    Args:
        value: A string with one or more names, a `Format`, or any list of those.
        origin: The argument or option that the value came from, for error messages.
    """
    formats: list[str | Format] = []
    for entry in options.items(value):
        for format in _parse_entry(entry, origin):
            if format not in formats:
                formats.append(format)
    if not formats:
        raise UsageError(f"{origin} names no format; {_CHOICES}")
    return formats


def _parse_entry(entry: object, origin: str) -> Iterable[str | Format]:
    if isinstance(entry, str):
        return _parse_names(entry, origin)
    if isinstance(entry, type) and issubclass(entry, Format):
        raise UsageError(f"{origin}: pass an object, {entry.__name__}(), not its class")
    if not isinstance(entry, Format):
        raise UsageError(f"{origin}: {entry!r} is neither a format's name nor a Format")
    if not entry.name or not isinstance(entry.name, str):
        raise UsageError(f"{origin}: {type(entry).__name__} needs a `name`")
    return [entry]


def _parse_names(text: str, origin: str) -> list[str]:
    """Returns the built-in name of each format that a string such as "keras, .h5" lists."""
    names = []
    for phrase in re.split(r"[,;\n]", text):
        # A space may or may not separate names: "saved model" is one, and "keras h5" is two.
        words = [phrase] if built_in_name(phrase) else phrase.split()
        for word in words:
            name = built_in_name(word)
            if name is None:
                raise UsageError(f"{origin}: unknown format {word!r}; {_CHOICES}")
            names.append(name)
    return names


def built_in_name(text: str) -> str | None:
    """Returns the name of the built-in format that `text` spells, as "SavedModel" or ".h5" do."""
    spelling = re.sub(r"[\s._-]", "", text.lower())
    for name, row in FORMATS.items():
        if spelling == name.replace("_", "") or spelling in row.spellings:
            return name
    return None


def name_of(chosen: str | Format) -> str:
    """Returns the name of an entry of the list that `parse` returns."""
    return chosen if isinstance(chosen, str) else chosen.name


def resolve(chosen: str | Format) -> Format:
    """Returns the `Format` for an entry from `parse`. A name gets the format's default options."""
    if isinstance(chosen, str):
        format_class = FORMATS[chosen].load_class()
        return format_class()
    return chosen
