"""Keeps what a user's callbacks write inside a folder of the check's, away from the user's files.

Callbacks run with that folder as the working one, so a relative path lands in it. An absolute path
that they are given through a `partial` is replaced by a copy in it. Any other write is refused.
"""

from __future__ import annotations

import contextlib
import functools
import itertools
import os
import shutil
import tempfile
from pathlib import Path, PurePath
from typing import Any, Callable, Iterator

from ...bundle.manifest import CALLBACK_FILES, COPY_OF_ARGUMENT
from ..confinement import writes

#: A larger file or folder is taken for data that the callbacks only read, and is not copied.
_MOST_BYTES = 2**28
_MOST_FILES = 1000
#: How the names of `tempfile`'s files start, and those of AutoGraph's.
_TEMPORARY = (tempfile.gettempprefix(), "__autograph_generated_file")
_REFUSAL = (
    "a callback {action}, and a check changes none of your files: give it a relative path, or"
    " pass its folder to the function with functools.partial"
)


def with_paths_copied(make_callbacks: Callable[..., Any], bundle: Path) -> Callable[..., Any]:
    """Copies what each absolute path among a partial's arguments holds into the bundle.

    Returns a partial that has the copies' paths, which are relative to the working folder.
    """
    folder = bundle / CALLBACK_FILES
    folder.mkdir()
    if not isinstance(make_callbacks, functools.partial):
        return make_callbacks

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
        _copy(source, folder / relative)
        if isinstance(argument, PurePath):
            return relative
        return f"{relative}{os.sep}" if argument.endswith(("/", os.sep)) else str(relative)

    arguments = [relocated(argument) for argument in make_callbacks.args]
    keywords = {name: relocated(value) for name, value in make_callbacks.keywords.items()}
    return functools.partial(make_callbacks.func, *arguments, **keywords)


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


def _copy(source: Path, target: Path) -> None:
    """A path that does not exist yet gets only the folders above it that do."""
    if source.parent.is_dir():
        target.parent.mkdir(parents=True, exist_ok=True)
    if source.is_file():
        shutil.copy2(source, target)
    elif source.is_dir():
        target.mkdir(exist_ok=True)
        for entry in source.iterdir():
            # A link to a folder may lead anywhere, and back to this one.
            if not (entry.is_symlink() and entry.is_dir()):
                _copy(entry, target / entry.name)


class WorkingFolder:
    """The callbacks' working folder, during one `fit`."""

    def __init__(self, scratch: Path) -> None:
        self.path = scratch / "work"
        self._kept = scratch / "kept"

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

    def _hand_over(self, target: Path) -> None:
        if self._kept.exists():
            shutil.rmtree(target)
            shutil.copytree(self._kept, target)


@contextlib.contextmanager
def working_folder(bundle: Path) -> Iterator[WorkingFolder]:
    """Runs the block in a copy of the callbacks' files, and refuses to write outside it."""
    with tempfile.TemporaryDirectory(prefix="tfcompat-callbacks-") as name:
        scratch = Path(name).resolve()
        folder, temp_folder = WorkingFolder(scratch), scratch.parent
        shutil.copytree(bundle / CALLBACK_FILES, folder.path)
        earlier = set(os.listdir(temp_folder))

        def may_write(real_path: str) -> bool:
            path = Path(real_path)
            if scratch in path.parents:
                return True
            if temp_folder not in path.parents:
                return False
            # Keras saves through temporary files. One that existed before is the user's.
            entry = path.relative_to(temp_folder).parts[0]
            return entry.startswith(_TEMPORARY) and entry not in earlier

        previous = os.getcwd()
        os.chdir(folder.path)
        try:
            with writes.allowed_only(may_write, _REFUSAL):
                yield folder
        finally:
            os.chdir(previous)
        folder._hand_over(bundle / CALLBACK_FILES)
