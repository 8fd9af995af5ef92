"""The built-in formats. Pass an object of one to set its options, or subclass it."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from . import table
from .base import Format

if TYPE_CHECKING:
    from .checkpoint import Checkpoint
    from .frozen import Frozen
    from .keras_files import H5, KerasArchive
    from .keras_saved_model import KerasSavedModel
    from .onnx import ONNX
    from .saved_model import SavedModel
    from .tflite import TFLite
    from .weights import Weights

__all__ = [
    "H5",
    "ONNX",
    "Checkpoint",
    "Format",
    "Frozen",
    "KerasArchive",
    "KerasSavedModel",
    "SavedModel",
    "TFLite",
    "Weights",
]


def __getattr__(name: str) -> Any:
    """The classes are imported on first use: they need TensorFlow, and `Format` does not."""
    for row in table.FORMATS.values():
        if row.class_name == name:
            return row.load_class()
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
