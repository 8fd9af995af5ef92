"""Keeps what a user's callbacks write inside a folder of the check's, away from the user's files.

Callbacks run with that folder as the working one, so a relative path lands in it. An absolute path
that they are given through a `partial` is replaced by a copy in it. Any other write is refused,
and so is starting a program.
"""

from __future__ import annotations

import contextlib
import filecmp
import functools
import itertools
import json
import os
import shutil
import sys
import tempfile
from pathlib import Path, PurePath
from typing import Any, Callable, Iterator

from ...bundle.manifest import CALLBACK_FILES, COPY_OF_ARGUMENT
from ...errors import blame
from ..confinement import writes

#: A larger file or folder is taken for data that the callbacks only read, and is not copied.
_MOST_BYTES = 2**28
_MOST_FILES = 1000
#: How the names of `tempfile`'s files start, and those of AutoGraph's.
_TEMPORARY = (tempfile.gettempprefix(), "__autograph_generated_file")
#: The bundle's list of the user's files that the callbacks get copies of, and have not changed. The
#: bundle does not hold those, as one may be a key.
_UNCHANGED = "callback-copies.json"
_REFUSAL = (
    "a callback {action}, and a check changes none of your files: give it a path inside the working"
    " folder, or pass its folder to the function with functools.partial. A folder with over"
    f" {_MOST_FILES} files or {_MOST_BYTES >> 20} MB can only be read"
)


def with_paths_copied(make_callbacks: Callable[..., Any], bundle: Path) -> Callable[..., Any]:
    """Notes in the bundle what to copy for each absolute path among a partial's arguments.

    Returns a partial that has the copies' paths, which are relative to the working folder.
    """
    folder = bundle / CALLBACK_FILES
    folder.mkdir()
    sources: dict[str, str] = {}

    def relocated(argument: object) -> object:
        if isinstance(argument, dict):
            return {key: relocated(value) for key, value in argument.items()}
        if isinstance(argument, (list, tuple)) and type(argument) in (list, tuple):
            return type(argument)(map(relocated, argument))
        if not isinstance(argument, (str, PurePath)) or not _is_worth_copying(argument, bundle):
            return argument
        source = Path(os.path.abspath(argument))
        # The whole path is kept, so that two arguments in one folder stay in one folder.
        relative = Path(COPY_OF_ARGUMENT, *source.parts[1:])
        sources.update(_files_to_copy(source, relative, folder))
        if isinstance(argument, PurePath):
            return relative
        return f"{relative}{os.sep}" if argument.endswith(("/", os.sep)) else str(relative)

    if isinstance(make_callbacks, functools.partial):
        arguments = [relocated(argument) for argument in make_callbacks.args]
        keywords = {name: relocated(value) for name, value in make_callbacks.keywords.items()}
        make_callbacks = functools.partial(make_callbacks.func, *arguments, **keywords)
    (bundle / _UNCHANGED).write_text(json.dumps(sources), encoding="utf-8")
    return make_callbacks


def as_given(name: str) -> str:
    """Turns the path of a file in the working folder into the one that the user knows."""
    first, _, rest = name.partition("/")
    return f"/{rest}" if first == COPY_OF_ARGUMENT else name


def _is_worth_copying(argument: str | PurePath, bundle: Path) -> bool:
    path = Path(argument)
    # A string such as "/GPU:0" only looks like a path.
    if not path.is_absolute() or not os.path.exists(Path(*path.parts[:2])):
        return False
    if path.resolve() in bundle.parents:
        return False
    files = list(itertools.islice(path.rglob("*"), _MOST_FILES + 1)) if path.is_dir() else [path]
    size = sum(file.stat().st_size for file in files if file.is_file())
    return len(files) <= _MOST_FILES and size <= _MOST_BYTES


def _files_to_copy(source: Path, relative: Path, folder: Path) -> Iterator[tuple[str, str]]:
    """Makes the folders inside `folder`, and yields each file's path in that, with its own."""
    if source.parent.is_dir():
        (folder / relative).parent.mkdir(parents=True, exist_ok=True)
    if source.is_file():
        yield relative.as_posix(), str(source)
    elif source.is_dir():
        (folder / relative).mkdir(exist_ok=True)
        for entry in source.iterdir():
            # A link to a folder may lead anywhere, and back to this one.
            if not (entry.is_symlink() and entry.is_dir()):
                yield from _files_to_copy(entry, relative / entry.name, folder)


class WorkingFolder:
    """The callbacks' working folder, during one `fit`. It starts with the bundle's files."""

    def __init__(self, scratch: Path, bundle: Path) -> None:
        self.path, self._kept = scratch / "work", scratch / "kept"
        self._bundle, self._users_folder = bundle, Path.cwd()
        self._sources = json.loads((bundle / _UNCHANGED).read_text(encoding="utf-8"))
        shutil.copytree(bundle / CALLBACK_FILES, self.path)
        for name, source in self._sources.items():
            if os.path.isfile(source):
                shutil.copyfile(source, self.path / name)

    def holds(self, path: Path) -> bool:
        return not {self.path, self._kept}.isdisjoint([path, *path.parents])

    def make_folders_for(self, callbacks: list[Any]) -> None:
        """A callback may count on the folder of a relative path, if the user has that folder."""
        for callback in callbacks:
            for value in vars(callback).values():
                if isinstance(value, (str, PurePath)):
                    parent = Path(os.path.normpath(value)).parent
                    is_inside = self.holds(Path(os.path.abspath(parent)))
                    if is_inside and os.path.isdir(self._users_folder / parent):
                        parent.mkdir(parents=True, exist_ok=True)

    def versions(self) -> dict[str, tuple[int, int]]:
        """Returns what changes when a file is written, by the file's relative path."""
        versions = {}
        for file in self.path.rglob("*"):
            if file.is_file():
                status = file.stat()
                name = file.relative_to(self.path).as_posix()
                versions[name] = status.st_mtime_ns, status.st_size
        return versions

    def keep(self) -> None:
        """Has the bundle get the files as they are now, when the `fit` is over."""
        shutil.rmtree(self._kept, ignore_errors=True)
        shutil.copytree(self.path, self._kept)

    def hand_over(self) -> None:
        if not self._kept.exists():
            return
        unchanged = {}
        for name, source in self._sources.items():
            copy = self._kept / name
            if copy.is_file() and filecmp.cmp(copy, source, shallow=False):
                unchanged[name] = source
                copy.unlink()
        (self._bundle / _UNCHANGED).write_text(json.dumps(unchanged), encoding="utf-8")
        shutil.rmtree(self._bundle / CALLBACK_FILES)
        shutil.copytree(self._kept, self._bundle / CALLBACK_FILES)


@contextlib.contextmanager
def working_folder(bundle: Path) -> Iterator[WorkingFolder]:
    """Runs the block in a copy of the callbacks' files. It may write nowhere else."""
    with tempfile.TemporaryDirectory(prefix="tfcompat-callbacks-") as name:
        scratch = Path(name).resolve()
        folder, temp_folder = WorkingFolder(scratch, bundle), scratch.parent
        earlier = set(os.listdir(temp_folder))

        def may_write(real_path: str) -> bool:
            path = Path(real_path)
            if temp_folder not in path.parents:
                return False
            # Keras saves through temporary files. One that existed before is the user's.
            entry = path.relative_to(temp_folder).parts[0]
            return folder.holds(path) or (entry.startswith(_TEMPORARY) and entry not in earlier)

        previous = os.getcwd()
        os.chdir(folder.path)
        try:
            with writes.allowed_only(may_write, _REFUSAL, _imported_packages()):
                yield folder
        finally:
            os.chdir(previous)
        folder.hand_over()


def _imported_packages() -> list[str]:
    """Those that may start no program: all but Python's own, and the libraries that train."""
    packages = []
    for name, module in list(sys.modules.items()):
        file = "." not in name and getattr(module, "__dict__", {}).get("__file__")
        if file and not blame.is_standard_library(file) and not blame.is_library(name):
            packages.append(name)
    return packages
