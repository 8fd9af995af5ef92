"""Puts a bundle into a user's repository as a baseline, without ever losing the old one."""

from __future__ import annotations

import contextlib
import os
import shutil
from dataclasses import replace
from pathlib import Path
from typing import Any, Callable, ContextManager, Iterator

from . import locks
from .folder import writing_to
from .manifest import Artifact


def portable(artifact: Artifact, folder: Path) -> Artifact:
    """With files named relative to `folder`, so that no path of this machine goes into git."""

    def relative(reference: Any) -> Any:
        if reference is None or reference.file is None:
            return reference
        if {"site-packages", "dist-packages"} & set(Path(reference.file).parts):
            return replace(reference, file=None)
        if Path(reference.file).anchor != folder.resolve().anchor:  # Another drive, on Windows.
            return replace(reference, file=None)
        file = Path(os.path.relpath(reference.file, folder.resolve()))
        return replace(reference, file=file.as_posix())

    return replace(
        artifact,
        modules=[relative(one) for one in artifact.modules],
        custom_objects={name: relative(one) for name, one in artifact.custom_objects.items()},
        builder=relative(artifact.builder),
        format=replace(artifact.format, class_=relative(artifact.format.class_)),
    )


def put(folder: Path, source: Path, replaces: bool, tell: Callable[[str], None]) -> None:
    """Without `replaces`, a baseline stays that another process has written meanwhile."""
    incoming, outgoing = _beside(folder, "new"), _beside(folder, "old")
    with writing_to(folder), _lock(folder, tell):
        _recover(folder)
        if folder.exists() and not replaces:
            return
        try:
            for leftover in (incoming, outgoing):
                shutil.rmtree(leftover, ignore_errors=True)
            shutil.copytree(source, incoming)
            incoming.chmod(folder.parent.stat().st_mode)
            if folder.exists():
                folder.rename(outgoing)
            incoming.rename(folder)
        finally:
            _recover(folder)
            for leftover in (incoming, outgoing):
                shutil.rmtree(leftover, ignore_errors=True)


@contextlib.contextmanager
def reading(folder: Path, tell: Callable[[str], None]) -> Iterator[None]:
    """Keeps updates away. A checkout that has had none, or cannot have one, is not written to."""
    can_lock = os.access(_locks(folder), os.W_OK)
    with _lock(folder, tell) if can_lock else contextlib.nullcontext():
        _recover(folder)
        yield


def _locks(folder: Path) -> Path:
    return folder.parent.parent / ".locks"


def _lock(folder: Path, tell: Callable[[str], None]) -> ContextManager[Any]:
    home = _locks(folder)
    home.mkdir(parents=True, exist_ok=True)
    (home / ".gitignore").write_text("*\n")
    return locks.held(home / f"{folder.parent.name}-{folder.name}", "is using that baseline", tell)


def _recover(folder: Path) -> None:
    """An update that was killed between its two renames left the old baseline beside its place."""
    if not folder.exists() and _beside(folder, "old").exists():
        _beside(folder, "old").rename(folder)


def _beside(folder: Path, role: str) -> Path:
    return folder.with_name(f".{folder.name}.{role}")
