"""Cached virtual environments for the versions of the matrix, built with uv on first use."""

from __future__ import annotations

import contextlib
import hashlib
import importlib.util
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path
from typing import Callable, ContextManager

from ..bundle import locks
from ..results import SetupError
from .matrix import Entry

_COMPLETE = "tfcompat-complete"
_PROJECTS_PINS = ("UV_CONSTRAINT", "UV_OVERRIDE")

#: Entered around a build. The plugin sets it to suspend pytest's capture, so that progress shows.
show_progress: Callable[[], ContextManager[object]] = contextlib.nullcontext


def cache_folder() -> Path:
    chosen = os.environ.get("TFCOMPAT_CACHE")
    default = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache", "pytest-tfcompat")
    return (Path(chosen) if chosen else default).expanduser().absolute()


def folder_for(entry: Entry) -> Path:
    pins = hashlib.sha256(repr((entry.python, entry.requirements)).encode()).hexdigest()[:8]
    return cache_folder() / f"tensorflow-{entry.name}-{pins}"


def ensure(entry: Entry) -> Path:
    """Builds the environment unless a complete one exists. An interrupted build is redone."""
    folder = folder_for(entry)
    if _is_complete(folder):
        return folder
    if not entry.has_build:
        raise SetupError(f"TensorFlow {entry.tensorflow} has no build for {entry.machine}")
    if _uv_program() is None:
        remedy = 'pip install "pytest-tfcompat[uv]"'
        raise SetupError(f"the environment for {entry.name!r} is built with uv: {remedy}")
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        with locks.held(Path(f"{folder}.lock"), "is building that TensorFlow", _tell):
            if not _is_complete(folder):
                _build(entry, folder)
    except OSError as error:
        problem = f"cannot write to {folder.parent}; set TFCOMPAT_CACHE"
        raise SetupError(f"{problem} ({error})") from None
    return folder


def _tell(news: str) -> None:
    with show_progress():
        print(f"\ntfcompat: {news}", file=sys.stderr, flush=True)


def _is_complete(folder: Path) -> bool:
    # The Python that it links to can have been removed since.
    pythons = (folder / "bin/python", folder / "Scripts/python.exe")
    return (folder / _COMPLETE).exists() and any(python.exists() for python in pythons)


def _build(entry: Entry, folder: Path) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    try:
        with show_progress():
            news = f"\ntfcompat: building TensorFlow {entry.name} in {folder}"
            print(news, file=sys.stderr, flush=True)
            _uv(entry, "venv", "--no-project", "--python", entry.python, str(folder))
            # Without bytecode, importing TensorFlow takes three times as long.
            install = "pip", "install", "--compile-bytecode", "--python", str(folder)
            _uv(entry, *install, *entry.requirements)
        (folder / _COMPLETE).touch()
    except BaseException:
        shutil.rmtree(folder, ignore_errors=True)
        raise


def _uv_program() -> str | None:
    # uv cannot be installed into Python 3.7, but can serve it from the path.
    if importlib.util.find_spec("uv"):
        return str(importlib.import_module("uv").find_uv_bin())
    return shutil.which("uv")


def _uv_environment() -> dict[str, str]:
    """Without the project's pins, and with paths that hold in another working folder."""
    kept = {name: one for name, one in os.environ.items() if name not in _PROJECTS_PINS}
    paths = (name for name in kept if re.fullmatch(r"UV_\w+_(DIR|FILE)", name) and kept[name])
    return {**kept, **{name: os.path.abspath(kept[name]) for name in paths}}


def _uv(entry: Entry, *arguments: str) -> None:
    lines = []
    with subprocess.Popen(
        [_uv_program() or "uv", *arguments],
        # Outside the project, whose `[tool.uv]` could override even a pinned version.
        cwd=cache_folder().anchor,
        env=_uv_environment(),
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
        errors="replace",
    ) as process:
        try:
            for line in process.stdout or ():
                lines.append(line.strip())
                if not line.startswith((" + ", "Activate")):
                    print(f"tfcompat: {line}", end="", file=sys.stderr, flush=True)
        except BaseException:
            process.kill()
            raise
    if process.returncode:
        problem = f"uv could not build TensorFlow {entry.name} on Python {entry.python}"
        problem += " (which uv cannot download)" * (entry.python == "3.7" and "venv" in arguments)
        raise SetupError(f"{problem}: {' '.join(lines[-4:])}")
