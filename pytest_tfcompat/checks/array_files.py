"""Reads inputs, targets or labels from a file that NumPy wrote."""

from __future__ import annotations

import zipfile
from pathlib import Path

import numpy as np

from ..bundle.tree import Tree
from ..results import UsageError

#: The first bytes of a zip archive, which an .npz file is.
_ZIP_PREFIX = b"PK"


def read(file: Path | None) -> Tree:
    """Return the array in a .npy file, the arrays in an .npz file, or None without a file."""
    if file is None:
        return None
    try:
        with file.expanduser().open("rb") as stream:
            # NumPy would take any other file for a pickle.
            if not stream.read(8).startswith((np.lib.format.MAGIC_PREFIX, _ZIP_PREFIX)):
                raise UsageError(f"{file} is no .npy or .npz file: write it with numpy.save")
            stream.seek(0)
            loaded = np.load(stream)
            if isinstance(loaded, np.ndarray):
                return loaded
            arrays = dict(loaded)
    except (OSError, ValueError, EOFError, zipfile.BadZipFile) as error:
        raise UsageError(f"cannot read {file} as NumPy arrays: {error}") from None
    return _as_passed_to_savez(arrays)


def _as_passed_to_savez(arrays: dict[str, np.ndarray]) -> Tree:
    """Return a list for `np.savez(file, a, b)`, and a dict for `np.savez(file, a=a, b=b)`.

    A single positional array is returned by itself.
    """
    positional_names = [f"arr_{index}" for index in range(len(arrays))]
    if list(arrays) != positional_names:
        return arrays
    if len(arrays) == 1:
        return arrays["arr_0"]
    return list(arrays.values())
