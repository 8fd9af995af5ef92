"""The built-in formats by name, and those names as people type them. Needs no TensorFlow."""

from __future__ import annotations

import re
from importlib import import_module
from typing import Any, Iterable, NamedTuple, Union

from .. import options
from ..results import UsageError
from .base import Format

#: What `formats=` takes.
Formats = Union[str, Format, Iterable[Union[str, Format]], None]


class Row(NamedTuple):
    module: str
    class_name: str
    #: The endings by which a user's own file is recognised.
    endings: tuple[str, ...] = ()
    #: Other names that people use, in lower case and without punctuation.
    spellings: tuple[str, ...] = ()

    def load_class(self) -> type[Format]:
        return getattr(import_module(f"{__package__}.{self.module}"), self.class_name)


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


def parse(value: Any, origin: str = "formats") -> list[str | Format]:
    """Names and `Format` objects, without repeats, from one value or any list of them."""
    chosen: list[str | Format] = []
    for item in options.items(value):
        for parsed in _names_in(item, origin) if isinstance(item, str) else [item]:
            if isinstance(parsed, type) and issubclass(parsed, Format):
                raise UsageError(f"{origin}: pass an object, {parsed.__name__}(), not its class")
            if not isinstance(parsed, (str, Format)):
                raise UsageError(f"{origin}: {parsed!r} is neither a format's name nor a Format")
            if not name_of(parsed) or not isinstance(name_of(parsed), str):
                raise UsageError(f"{origin}: {type(parsed).__name__} needs a `name`")
            if parsed not in chosen:
                chosen.append(parsed)
    if not chosen:
        raise UsageError(f"{origin} names no format; {_CHOICES}")
    return chosen


def name_of(chosen: str | Format) -> str:
    return chosen if isinstance(chosen, str) else chosen.name


def resolve(chosen: str | Format) -> Format:
    return FORMATS[chosen].load_class()() if isinstance(chosen, str) else chosen


def built_in_name(text: str) -> str | None:
    bare = re.sub(r"[\s._-]", "", text.lower())
    rows = FORMATS.items()
    return next((one for one, row in rows if bare in (one.replace("_", ""), *row.spellings)), None)


def _names_in(text: str, origin: str) -> list[str]:
    names = []
    for phrase in filter(str.strip, re.split(r"[,;\n]", text)):
        # "saved model" is one name, and "keras h5" two.
        for word in [phrase] if built_in_name(phrase) else phrase.split():
            name = built_in_name(word)
            if name is None:
                raise UsageError(f"{origin}: unknown format {word!r}; {_CHOICES}")
            names.append(name)
    return names
