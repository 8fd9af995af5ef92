"""Lists the saved models under some paths, for `--tf-models`, `check` and `upgrade`."""

from __future__ import annotations

import os
from dataclasses import dataclass
from pathlib import Path

from ..bundle import baseline_names
from ..formats import on_disk, table
from ..formats.base import Format
from ..results import UsageError
from ..text import printable
from .known import KnownFailure
from .overrides import Override, Overrides

#: A folder that has one of these is the top of a project.
_PROJECT_MARKERS = (".git", "pyproject.toml", "pytest.ini", "setup.cfg", "setup.py", "tox.ini")


@dataclass(frozen=True)
class ModelFile:
    path: Path
    #: The id of the path under which it was found, and its name below that.
    root_id: str
    name: str
    override: Override

    @property
    def id(self) -> str:
        """The id of its test, which its row in a report has too."""
        return f"{self.root_id}::{self.name}"

    def formats(self, conversions: table.Formats) -> list[str | Format]:
        """Its own format, and then those that its override names, or else `conversions`."""
        conversions = self.override.options.get("formats", conversions)
        others = table.parse(conversions) if conversions else []
        return table.parse([on_disk.format_of(self.path), *others])

    def known_failures(self, conversions: table.Formats) -> list[KnownFailure]:
        """One entry may cover a folder, in which only some files have the format that it names."""
        try:
            names = [table.name_of(format) for format in self.formats(conversions)]
        except UsageError:
            return []  # The check says that the path is no model.
        return [known for known in self.override.known if known.format in names]

    @property
    def baseline_folder(self) -> Path:
        """Beside the model, so that it is found from whichever path a run is given."""
        model = on_disk.whole_model(self.path)
        name, folder = model.name, model.parent
        if model.name.isdecimal():
            # A server's folder of versions is to hold nothing else.
            name, folder = f"{folder.name}-{name}", folder.parent
        baselines = folder / baseline_names.ROOT / baseline_names.OF_FILES
        return baselines / baseline_names.folder_name(name, None)


def under(root: Path, roots: list[Path], overrides: Overrides, origin: str) -> list[ModelFile]:
    """Returns the models under `root`, which is one of a run's absolute `roots`."""
    files = []
    for path in on_disk.models_under(root, origin):
        name = path.name if path == root else path.relative_to(root).as_posix()
        files.append(ModelFile(path, id_of(root, roots), printable(name), overrides.for_file(path)))
    return files


def id_of(root: Path, roots: list[Path]) -> str:
    """Names a path alike from any working folder: as from the top of its project, if it has one."""
    ids = {other: _from_top_of_project(other) for other in roots}
    namesakes = [other for other in roots if ids[other] == ids[root]]
    if len(namesakes) > 1 and all(other.anchor == root.anchor for other in namesakes):
        return printable(root.relative_to(os.path.commonpath(namesakes)).as_posix())
    return printable(ids[root])


def _from_top_of_project(path: Path) -> str:
    for folder in (path, *path.parents):
        if any(os.path.exists(folder / marker) for marker in _PROJECT_MARKERS):
            return path.relative_to(folder).as_posix()
    return path.name
