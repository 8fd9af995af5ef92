"""Whether an artifact needs a file that is not in it, and so loads only on this machine.

The user's files stay where they are. A copy of the artifact gets another path instead.
"""

from __future__ import annotations

import shutil
import tempfile
from pathlib import Path

from ..bundle.folder import writing_to
from ..bundle.outcome import Outcome
from ..findings.kinds import FileLeftOutside
from ..formats import paths
from . import outputs
from .base import BundledProbe
from .sides import Candidate, LoadedFile

_MOST_PATHS = 8


class OutsideFiles(BundledProbe):
    def can_check(self, candidate: Candidate) -> bool:
        file = candidate.file
        if file is None or file.load_from is None or not file.format._is_built_in:
            return False  # A project's format may repack the file.
        return (file.folder / file.format.facts.file_with_paths).is_file()

    def check(self, candidate: Candidate) -> Outcome:
        file = candidate.file
        assert file is not None
        for path in paths.named_in(file.folder / file.format.facts.file_with_paths)[:_MOST_PATHS]:
            without = _with_path_moved(file, path, is_there=False)
            # If it fails with the file at the new path too, the text is data, such as a word.
            if without.failed and not _with_path_moved(file, path, is_there=True).failed:
                return Outcome.from_findings(
                    [FileLeftOutside(path, str(without.stage))], stage="load"
                )
        return Outcome("passed")


def _with_path_moved(file: LoadedFile, path: str, is_there: bool) -> Outcome:
    """Loads a copy that names another folder, which is either empty or a link to the real one."""
    assert file.load_from is not None
    with tempfile.TemporaryDirectory() as scratch:
        copy, new_parent = Path(scratch, "artifact"), Path(scratch, "moved")
        moved = str(new_parent / Path(path).name)
        if path.endswith("/"):
            moved += "/"
        with writing_to(scratch):
            shutil.copytree(file.folder, copy)
            paths.replace(copy / file.format.facts.file_with_paths, path, moved)
            if is_there:
                new_parent.symlink_to(Path(path).absolute().parent)
            else:
                new_parent.mkdir()
        try:
            candidate = file.load_from(copy)
        except Exception as error:
            return Outcome.raised("load", "loading failed", error)
        candidate.subject.reset_recurrent_state()
        return outputs.compare_calls(candidate, candidate.expected.calls[:1])
