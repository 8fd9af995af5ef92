"""Puts a bundle into a user's repository as a baseline, without ever losing the old baseline.

An update copies the bundle to a hidden folder beside the baseline, renames the old baseline out of
the way, and renames the copy into its place. A lock keeps updates and readers apart.
"""

from __future__ import annotations

import contextlib
import os
import shutil
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Callable, ContextManager, Iterator

from . import locks
from .folder import writing_to
from .manifest import Artifact

if TYPE_CHECKING:
    from .references import Reference


def portable(artifact: Artifact, folder: Path) -> Artifact:
    """Names the artifact's files relative to `folder`, so that no local path goes into git."""
    modules = [_relative_to(folder, module) for module in artifact.modules]
    custom_objects = {}
    for name, reference in artifact.custom_objects.items():
        custom_objects[name] = _relative_to(folder, reference)
    builder, stored_format = artifact.builder, artifact.format
    if builder is not None:
        builder = _relative_to(folder, builder)
    if stored_format.class_ is not None:
        stored_format = replace(stored_format, class_=_relative_to(folder, stored_format.class_))
    return replace(
        artifact,
        modules=modules,
        custom_objects=custom_objects,
        builder=builder,
        format=stored_format,
    )


def _relative_to(folder: Path, reference: Reference) -> Reference:
    """Makes the file of a reference relative, or drops it where it is no part of the project."""
    if reference.file is None:
        return reference
    file = Path(reference.file)
    if "site-packages" in file.parts or "dist-packages" in file.parts:
        return replace(reference, file=None)
    if file.anchor != folder.resolve().anchor:  # On Windows, the file is on another drive.
        return replace(reference, file=None)
    relative_file = Path(os.path.relpath(reference.file, folder.resolve()))
    return replace(reference, file=relative_file.as_posix())


def put(folder: Path, source: Path, replaces: bool, tell: Callable[[str], None]) -> None:
    """Copies the bundle at `source` to `folder`. `tell` reports a long wait for the lock.

    Unless `replaces` is true, a baseline that another process has written meanwhile is kept.
    """
    incoming, outgoing = _hidden_sibling(folder, "new"), _hidden_sibling(folder, "old")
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
    """Keeps updates away from a baseline while the block reads it.

    No lock is written into a checkout that has never had an update, or that is read-only.
    """
    with contextlib.ExitStack() as stack:
        if os.access(_locks_folder(folder), os.W_OK):
            stack.enter_context(_lock(folder, tell))
        _recover(folder)
        yield


def _locks_folder(baseline: Path) -> Path:
    return baseline.parent.parent / ".locks"


def _lock(baseline: Path, tell: Callable[[str], None]) -> ContextManager[None]:
    locks_folder = _locks_folder(baseline)
    locks_folder.mkdir(parents=True, exist_ok=True)
    (locks_folder / ".gitignore").write_text("*\n")
    file = locks_folder / f"{baseline.parent.name}-{baseline.name}"
    return locks.held(file, "is using that baseline", tell)


def _recover(baseline: Path) -> None:
    """Moves the old baseline back into place, if an update was killed between its two renames."""
    outgoing = _hidden_sibling(baseline, "old")
    if not baseline.exists() and outgoing.exists():
        outgoing.rename(baseline)


def _hidden_sibling(baseline: Path, suffix: str) -> Path:
    return baseline.with_name(f".{baseline.name}.{suffix}")
