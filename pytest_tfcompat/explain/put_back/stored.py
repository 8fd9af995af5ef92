"""Looks for an array in a saved file, to tell whether saving or loading lost it."""

from __future__ import annotations

import io
import zipfile
from pathlib import Path
from typing import Any

import numpy as np

_BYTES_COMPARED = 4096
_SEARCHED = {".h5", ".keras"}


class Stored:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._starts: set[bytes] = set()

    def holds(self, value: np.ndarray) -> bool | None:
        """None if the artifact has no HDF5 file, or may hold it in a file of another kind."""
        self._starts = self._starts or self._read()
        if _start(value) in self._starts:
            return True
        kinds = {one.suffix for one in self._folder.rglob("*") if one.is_file()}
        return False if self._starts and kinds <= {*_SEARCHED, ".json"} else None

    def _read(self) -> set[bytes]:
        import h5py

        files: list[Any] = list(self._folder.rglob("*.h5"))
        for archive in filter(zipfile.is_zipfile, self._folder.rglob("*.keras")):
            with zipfile.ZipFile(archive) as opened:
                inside = (name for name in opened.namelist() if name.endswith(".h5"))
                files += [io.BytesIO(opened.read(name)) for name in inside]
        found: set[bytes] = set()

        def note(name: str, item: Any) -> None:
            if isinstance(item, h5py.Dataset):
                found.add(_start(item))

        for file in files:
            with h5py.File(file, "r") as h5:
                h5.visititems(note)
        return found


def _start(array: Any) -> bytes:
    return bytes(np.asarray(array).tobytes()[:_BYTES_COMPARED])
