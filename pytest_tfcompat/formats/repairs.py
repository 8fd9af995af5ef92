"""Changes that make some old or foreign files load. An experiment tries one on a copy."""

from __future__ import annotations

import io
import zipfile
from pathlib import Path
from typing import Callable

from . import contents, damage

WINDOWS_GROUPS = "windows-groups"
OLD_OPSET = "old-opset"
#: ONNX Runtime has kernels for every op from this opset on.
OLDEST_SUPPORTED_OPSET = 7
#: What an old file is converted to.
NEWER_OPSET = 13


def _nest_groups(file: Path) -> None:
    """Turns each backslash in the names of a `.keras` file's groups of weights into a slash."""
    import h5py

    with zipfile.ZipFile(file) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    weights = io.BytesIO(members[damage.KERAS_WEIGHTS])
    with h5py.File(weights, "r+") as h5:
        # Sorted, so that a group is in place before those that belong inside it.
        for name in sorted(contents.names_with_backslash(h5)):
            h5.move(name, name.replace("\\", "/"))
    members[damage.KERAS_WEIGHTS] = weights.getvalue()
    with zipfile.ZipFile(file, "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)


def _convert_opset(file: Path) -> None:
    import onnx.version_converter

    model = onnx.version_converter.convert_version(onnx.load(str(file)), NEWER_OPSET)
    # Up to IR version 3, each weight had to be an input too, and the converter adds some.
    model.ir_version = max(model.ir_version, 4)
    onnx.save(model, str(file))


#: Each changes its file in place.
BY_NAME: dict[str, Callable[[Path], None]] = {
    WINDOWS_GROUPS: _nest_groups,
    OLD_OPSET: _convert_opset,
}
