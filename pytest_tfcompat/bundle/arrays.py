"""A tree of arrays on disk: its layout in `<name>.json`, and the raw values in `<name>.bin`."""

from __future__ import annotations

import importlib
import json
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from . import tree
from .tree import Tree

#: Each array starts at a multiple of this many bytes.
_ALIGNMENT = 64


def write(stem: Path, value: Tree) -> None:
    """Writes a tree to the two files that `stem` names.

    A leaf can be anything that converts to an array. Leaves are converted one at a time, so the
    weights of a model are never all copied at once.
    """
    with stem.with_suffix(".bin").open("wb") as file:
        layout = tree.encode(value, lambda leaf: _write_array(np.asarray(leaf), file))
    stem.with_suffix(".json").write_text(json.dumps(layout), encoding="utf-8")


def read(stem: Path) -> Tree:
    """Reads what `write` wrote. The arrays of numbers are read-only views of the file."""
    data = _map_file(stem.with_suffix(".bin"))
    layout = json.loads(stem.with_suffix(".json").read_text(encoding="utf-8"))
    return tree.decode(layout, lambda entry: _read_array(entry, data))


def _map_file(file: Path) -> np.ndarray:
    if file.stat().st_size == 0:  # An empty file cannot be mapped.
        return np.empty(0, np.uint8)
    return np.asarray(np.memmap(file, np.uint8, "r"))


def _write_array(array: np.ndarray, file: BinaryIO) -> dict[str, object]:
    """Appends the array's bytes to the file, and returns its entry for the layout."""
    padding = -file.tell() % _ALIGNMENT
    file.write(bytes(padding))
    entry = {"dtype": array.dtype.name, "shape": list(array.shape), "offset": file.tell()}
    if array.dtype == object:
        # Strings are stored with their lengths: NumPy's own string types drop trailing zero bytes.
        file.writelines(array.flat)
        return {**entry, "dtype": "string", "lengths": [len(string) for string in array.flat]}
    file.write(np.ascontiguousarray(array).reshape(-1).view(np.uint8).data)
    return entry


def _read_array(entry: dict[str, Any], data: np.ndarray) -> np.ndarray:
    """The array that an entry of the layout describes. `data` holds the bytes of the file."""
    start, shape = entry["offset"], entry["shape"]
    if entry["dtype"] == "string":
        strings = np.empty(len(entry["lengths"]), dtype=object)
        for index, length in enumerate(entry["lengths"]):
            strings[index] = data[start : start + length].tobytes()
            start += length
        return strings.reshape(shape)
    dtype = _dtype_named(entry["dtype"])
    size = int(np.prod(shape, dtype=np.int64)) * dtype.itemsize
    return data[start : start + size].view(dtype).reshape(shape)


def _dtype_named(name: str) -> np.dtype:
    if name.startswith(("bfloat", "float8")):
        # NumPy lacks these dtypes, and TensorFlow supplies them.
        tensorflow = importlib.import_module("tensorflow")
        return np.dtype(tensorflow.as_dtype(name).as_numpy_dtype)
    return np.dtype(name)
