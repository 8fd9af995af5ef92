"""Whether a run has all of the project's tests. Only then can a known failure be out of date."""

from __future__ import annotations

import fnmatch
import glob
import os
from pathlib import Path
from typing import Iterator

import pytest

from . import early_start

#: These options leave tests out before any is collected. The last is pytest-split's.
_NARROWING_OPTIONS = ("ignore", "ignore_glob", "splits")


def has_all_tests(config: pytest.Config) -> bool:
    if early_start.selects_tests(config):
        return False
    # What the ini file ignores is left out of every run, so only the command line counts.
    arguments = [*config.invocation_params.args, *os.environ.get("PYTEST_ADDOPTS", "").split()]
    typed = [str(argument).partition("=")[0] for argument in arguments]
    if any(f"--{name.replace('_', '-')}" in typed for name in _NARROWING_OPTIONS):
        return False
    if any(argument.endswith(".py") for argument in config.getoption("file_or_dir") or ()):
        return False
    folders = {(config.invocation_params.dir / argument).resolve() for argument in config.args}
    if config.rootpath.resolve() in folders:
        return True
    return all(folders.intersection([file, *file.parents]) for file in _test_files(config))


def _test_files(config: pytest.Config) -> Iterator[Path]:
    """Yield the files that a run without arguments would collect."""
    root = config.rootpath.resolve()
    starts = []
    for pattern in config.getini("testpaths"):
        starts += glob.glob(os.path.join(glob.escape(str(root)), pattern), recursive=True)
    patterns, ignored = config.getini("python_files"), config.getini("norecursedirs")
    for start in starts or [str(root)]:
        for folder, subfolders, files in os.walk(start):
            is_environment = "pyvenv.cfg" in files
            subfolders[:] = [] if is_environment else _without(subfolders, ignored)
            for name in set(files) - set(_without(files, patterns)):
                yield Path(folder, name)


def _without(names: list[str], patterns: list[str]) -> list[str]:
    return [name for name in names if not _matches(name, patterns)]


def _matches(name: str, patterns: list[str]) -> bool:
    return any(fnmatch.fnmatch(name, pattern) for pattern in patterns)
