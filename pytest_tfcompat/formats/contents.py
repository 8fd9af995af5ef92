"""What a Keras file turns out to hold, as far as that shows without loading it.

A file that cannot be read shows nothing: loading it gives the better error.
"""

from __future__ import annotations

import contextlib
import zipfile
from pathlib import Path
from typing import TYPE_CHECKING

from . import code, damage

if TYPE_CHECKING:
    import h5py

_HDF5_START = b"\x89HDF"
#: The groups in which Keras 3, and Keras 2 from 2.13, put the weights of a file without a model.
_GROUPS_OF_WEIGHTS = ("layers", "vars", "_layer_checkpoint_dependencies")
_UNREADABLE = (OSError, KeyError, ValueError, zipfile.BadZipFile)


def is_hdf5(file: Path) -> bool:
    if not file.is_file():
        return False
    with file.open("rb") as stream:
        return stream.read(len(_HDF5_START)) == _HDF5_START


def has_only_weights(file: Path) -> bool:
    """Whether it is an HDF5 file that `save_weights` wrote, whatever its name."""
    if not is_hdf5(file):
        return False
    import h5py

    with contextlib.suppress(*_UNREADABLE), file.open("rb") as stream, h5py.File(stream, "r") as h5:
        has_weights = "layer_names" in h5.attrs or any(name in h5 for name in _GROUPS_OF_WEIGHTS)
        return has_weights and "model_config" not in h5.attrs
    return False


def has_windows_groups(file: Path) -> bool:
    """Whether it is a `.keras` archive whose groups of weights are joined with backslashes."""
    import h5py

    with contextlib.suppress(*_UNREADABLE), zipfile.ZipFile(file) as archive:  # noqa: SIM117
        with archive.open(damage.KERAS_WEIGHTS) as stream, h5py.File(stream, "r") as h5:
            return bool(names_with_backslash(h5))
    return False


def names_with_backslash(h5: h5py.File) -> list[str]:
    return [name for name in h5 if "\\" in name]


def keras_that_wrote(file: Path) -> str:
    """Returns the version that the file states, or "" if it states none."""
    with contextlib.suppress(*_UNREADABLE):
        return code.keras_that_wrote(file)
    return ""
