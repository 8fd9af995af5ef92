"""Whether an artifact needs a file that is not in it, and so loads only on this machine.

The user's files stay where they are. A copy of the artifact gets another path instead.
"""

from __future__ import annotations

import shutil
import tempfile
from pathlib import Path
from typing import Callable

from ..bundle.folder import writing_to
from ..bundle.outcome import Outcome
from ..findings.kinds import FileLeftOutside
from ..formats import paths
from ..formats.base import Format

_MOST_PATHS = 8

#: Loads the artifact in a folder and calls it. Returns the failure, if there is one.
Trial = Callable[[Path], "Outcome | None"]


def failure(format: Format, folder: Path, trial: Trial) -> Outcome | None:
    file = folder / format._facts.file_with_paths
    for path in paths.named_in(file)[:_MOST_PATHS] if file.is_file() else ():
        without = _with_path_moved(format, folder, path, trial, is_there=False)
        # If it fails with the file at the new path too, the text is data, such as a word.
        if without and not _with_path_moved(format, folder, path, trial, is_there=True):
            return Outcome.of([FileLeftOutside(path, str(without.stage))], stage="load")
    return None


def _with_path_moved(
    format: Format, folder: Path, path: str, trial: Trial, is_there: bool
) -> Outcome | None:
    with tempfile.TemporaryDirectory() as scratch:
        copy, parent = Path(scratch, "artifact"), Path(scratch, "moved")
        moved = str(parent / Path(path).name) + "/" * path.endswith("/")
        with writing_to(scratch):
            shutil.copytree(folder, copy)
            paths.replace(copy / format._facts.file_with_paths, path, moved)
            if is_there:
                parent.symlink_to(Path(path).absolute().parent)
            else:
                parent.mkdir()
        return trial(copy)
