"""Looks for an array in a saved file, to tell whether saving or loading lost it."""

from __future__ import annotations

import io
import zipfile
from pathlib import Path
from typing import BinaryIO, Iterator

import numpy as np

_BYTES_COMPARED = 4096
#: An artifact with files of other kinds may hold the array in one of those.
_KNOWN_ENDINGS = {".h5", ".keras", ".json"}


class StoredArrays:
    def __init__(self, folder: Path) -> None:
        import h5py

        self._starts: set[bytes] = set()

        def note(name: str, item: object) -> None:
            if isinstance(item, h5py.Dataset):
                self._starts.add(_start(item))

        for file in _hdf5_files(folder):
            with h5py.File(file, "r") as opened:
                opened.visititems(note)
        endings = {file.suffix for file in folder.rglob("*") if file.is_file()}
        self._is_all_read = bool(self._starts) and endings <= _KNOWN_ENDINGS

    def holds(self, array: np.ndarray) -> bool | None:
        """None if that cannot be told."""
        if _start(array) in self._starts:
            return True
        return False if self._is_all_read else None


def _hdf5_files(folder: Path) -> Iterator[Path | BinaryIO]:
    yield from folder.rglob("*.h5")
    for archive in filter(zipfile.is_zipfile, folder.rglob("*.keras")):
        with zipfile.ZipFile(archive) as opened:
            for name in opened.namelist():
                if name.endswith(".h5"):
                    yield io.BytesIO(opened.read(name))


def _start(array: object) -> bytes:
    return bytes(np.asarray(array).tobytes()[:_BYTES_COMPARED])
