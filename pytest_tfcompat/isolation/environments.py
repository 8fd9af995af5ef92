"""Cached virtual environments for other versions of TensorFlow, built with uv on first use."""

from __future__ import annotations

import hashlib
import importlib.util
import os
import shutil
import subprocess
import sys
from pathlib import Path
from typing import Callable

from ..bundle import locks
from ..results import SetupError
from . import indexes, matrix
from .indexes import Installer
from .matrix import Entry

#: This file is written last, so an environment that lacks it was not finished.
_COMPLETE_MARKER = "tfcompat-complete"


def cache_folder() -> Path:
    folder = os.environ.get("TFCOMPAT_CACHE")
    if not folder:
        folder = os.path.join(os.environ.get("XDG_CACHE_HOME") or "~/.cache", "pytest-tfcompat")
    return Path(folder).expanduser().absolute()


def folder_for(entry: Entry) -> Path:
    """The folder of an entry's environment. Its name changes whenever the pinned versions do."""
    pins = repr((entry.python, entry.requirements))
    digest = hashlib.sha256(pins.encode()).hexdigest()[:8]
    return cache_folder() / f"tensorflow-{entry.name}-{digest}"


def ensure(entry: Entry, tell_of_wait: Callable[[str], None] | None = None) -> Path:
    """Returns the folder of an entry's environment, and builds it first unless it is complete.

    `tell_of_wait` shows that another process is building it. That wait has no limit.
    """
    folder = folder_for(entry)
    if _is_complete(folder):
        return folder
    if not entry.has_build:
        raise SetupError(f"TensorFlow {entry.tensorflow} has no build for {entry.machine}")
    if _uv_program() is None:
        remedy = 'pip install "pytest-tfcompat[uv]"'
        raise SetupError(f"the environment for {entry.name!r} is built with uv: {remedy}")
    installer = indexes.installer()
    entry = entry._replace(python=_python_with_a_build(entry, installer))
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        with locks.held(
            Path(f"{folder}.lock"), "is building that TensorFlow", tell_of_wait or _tell
        ):
            if not _is_complete(folder):  # Another process may have built it meanwhile.
                _build(entry, folder, installer)
    except OSError as error:
        problem = f"cannot write to {folder.parent}; set TFCOMPAT_CACHE"
        raise SetupError(f"{problem} ({error})") from None
    return folder


def _tell(news: str) -> None:
    """Prints a line of progress, which pytest captures with the rest of a test's output."""
    print(f"tfcompat: {news}", file=sys.stderr, flush=True)


def _is_complete(folder: Path) -> bool:
    # An environment only links to its Python, which may have been removed since the build.
    pythons = (folder / "bin/python", folder / "Scripts/python.exe")
    return (folder / _COMPLETE_MARKER).exists() and any(python.exists() for python in pythons)


def _build(entry: Entry, folder: Path, installer: Installer) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    try:
        _tell(f"building TensorFlow {entry.name} in {folder}")
        _uv(entry, installer, "venv", "--no-project", "--python", entry.python, str(folder))
        # Without bytecode, importing TensorFlow takes three times as long.
        install = ["pip", "install", "--compile-bytecode", "--python", str(folder)]
        _uv(entry, installer, *install, *installer.flags, *entry.requirements)
        (folder / _COMPLETE_MARKER).touch()
    except BaseException:
        shutil.rmtree(folder, ignore_errors=True)
        raise


def _uv_program() -> str | None:
    if importlib.util.find_spec("uv"):
        return str(importlib.import_module("uv").find_uv_bin())
    # uv cannot be installed into Python 3.7, but one that is on the PATH can serve it.
    return shutil.which("uv")


def _python_with_a_build(entry: Entry, installer: Installer) -> str:
    """Asks the index for a version that the table does not name, before anything is downloaded."""
    if entry.is_listed:
        return entry.python
    tensorflow = entry.requirements[0]
    resolve = ["pip", "compile", "-", "--quiet", "--no-deps", "--only-binary", ":all:"]
    # uv needs some Python to run with, and would otherwise download each one that is asked about.
    resolve += ["--python", sys.executable, *installer.flags]
    for python in (entry.python, *entry.later_pythons):
        with _start_uv(installer, *resolve, "--python-version", python) as process:
            answer = indexes.without_credentials(process.communicate(tensorflow)[0])
        if process.returncode == 0:
            return python
        if "No solution found" not in answer:
            problem = f"uv could not look for TensorFlow {entry.name}"
            raise SetupError(f"{problem}: {' '.join(answer.split())}")

    problem = f"the package index has no {tensorflow} for {entry.machine}"
    known = matrix.releases()
    advice = f"the known releases are {known[0]} to {known[-1]}"
    release = ".".join(entry.tensorflow.split(".")[:2])
    if release in known:
        advice = f'"{release}" stands for {matrix.entry(release).tensorflow}'
    # uv's hints tell of an index that has refused the credentials, for example.
    hints = [line.strip() for line in answer.splitlines() if line.strip().startswith("hint:")]
    raise SetupError(
        "; ".join([f"TensorFlow {entry.name} was not found: {problem}", advice, *hints])
    )


def _start_uv(installer: Installer, *arguments: str) -> subprocess.Popen[str]:
    return subprocess.Popen(
        [_uv_program() or "uv", *arguments],
        # Run outside the project, whose `[tool.uv]` could override even a pinned version.
        cwd=cache_folder().anchor,
        env=installer.variables,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
        errors="replace",
    )


def _uv(entry: Entry, installer: Installer, *arguments: str) -> None:
    """Runs uv and shows its progress. If it fails, raises a SetupError with its last lines."""
    lines = []
    with _start_uv(installer, *arguments) as process:
        assert process.stdin is not None
        process.stdin.close()  # uv must not wait for an answer.
        try:
            for line in map(indexes.without_credentials, process.stdout or ()):
                lines.append(line.strip())
                if not line.startswith((" + ", "Activate")):
                    _tell(line.rstrip())
        except BaseException:
            process.kill()
            raise
    if process.returncode:
        problem = f"uv could not build TensorFlow {entry.name} on Python {entry.python}"
        if entry.python == "3.7" and "venv" in arguments:
            problem += " (which uv cannot download)"
        raise SetupError(f"{problem}: {' '.join(lines[-4:])}")
