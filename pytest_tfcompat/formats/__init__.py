"""The built-in formats. Pass an object of one to set its options, or subclass it.

A format is the route that users take to save a model and to get it back. Each has one file here,
with its `save`, its `load`, its `FormatFacts` and its lines for `repro`, and one row in `table.py`.
To add one, see "Add a format" in CONTRIBUTING.md.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from . import table
from .base import Format, FormatFacts

if TYPE_CHECKING:
    from .checkpoint import Checkpoint as Checkpoint
    from .frozen import Frozen as Frozen
    from .keras_files import H5 as H5
    from .keras_files import KerasArchive as KerasArchive
    from .keras_saved_model import KerasSavedModel as KerasSavedModel
    from .onnx import ONNX as ONNX
    from .saved_model import SavedModel as SavedModel
    from .tflite import TFLite as TFLite
    from .weights import Weights as Weights

__all__ = ["Format", "FormatFacts"]
__all__ += [row.class_name for row in table.FORMATS.values()]


def __getattr__(name: str) -> Any:
    """The classes are imported on first use: they need TensorFlow, and `Format` does not."""
    for row in table.FORMATS.values():
        if row.class_name == name:
            return row.load_class()
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
