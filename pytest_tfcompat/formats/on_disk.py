"""Recognises saved models on disk by their names."""

from __future__ import annotations

import collections
import os
from pathlib import Path
from typing import Iterator

from ..results import UsageError
from . import damage
from .table import FORMATS

_BY_SUFFIX = {ending: name for name, row in FORMATS.items() for ending in row.endings}
_TEXT = "saved_model.pbtxt"
_KINDS = f"a SavedModel or Keras folder, or a file ending in {', '.join(_BY_SUFFIX)}"


def format_of(path: Path) -> str:
    if not path.exists():
        absent = f"there is no file or folder {path}"
        raise UsageError(damage.dangling(path) if path.is_symlink() else absent)
    if _is_text(path):
        raise UsageError(f"{path} is a SavedModel as text ({_TEXT}): save it as saved_model.pb")
    name = _recognise(path)
    if name is None:
        raise UsageError(f"{path} is no whole model: expected {_KINDS}")
    return name


def models_under(root: Path, origin: str) -> list[Path]:
    try:
        found = sorted(_walk(root))
    except OSError as error:
        raise UsageError(f"{origin}: cannot read {error.filename}: {error.strerror}") from None
    if not found:
        problem = f"holds no model: expected {_KINDS}" if root.exists() else "does not exist"
        raise UsageError(f"{origin}: {root} {problem}")
    return found


def _recognise(path: Path) -> str | None:
    if path.name == "saved_model.pb" or os.path.lexists(path / "saved_model.pb"):
        return "saved_model"
    if all((path / name).is_file() for name in damage.KERAS_FOLDER[:2]) and _holds_weights(path):
        return "keras"
    only_weights = path.name.lower().endswith(".weights.h5")
    return _BY_SUFFIX.get(path.suffix.lower()) if path.is_file() and not only_weights else None


def _holds_weights(folder: Path) -> bool:
    return os.path.lexists(folder / damage.KERAS_FOLDER[2])


def _is_text(path: Path) -> bool:
    return path.name == _TEXT or ((path / _TEXT).is_file() and not _recognise(path))


def _may_be_missing_model(path: Path) -> bool:
    """A link that leads nowhere, and is named as a model or a folder would be."""
    is_named_so = path.suffix.lower() in _BY_SUFFIX or not path.suffix[1:].isalpha()
    return path.is_symlink() and not path.exists() and is_named_so


def _walk(root: Path) -> Iterator[Path]:
    """Each model once. Links come last, so that a model is named by its own path if it has one."""
    seen: set[str] = set()
    direct = [root]
    linked: collections.deque[Path] = collections.deque()
    while direct or linked:
        path = direct.pop() if direct else linked.popleft()
        real_path = os.path.realpath(path)
        if real_path in seen:
            continue
        format_name = _recognise(path)
        is_model = format_name or _is_text(path) or _may_be_missing_model(path)
        if path.exists() and (is_model or path.is_dir()):
            seen.add(real_path)
        if is_model:
            yield path
        # A Keras folder has no marker of its own, so other models may lie in it too.
        if path.is_dir() and (not is_model or format_name == "keras"):
            for entry in sorted(path.iterdir()):
                # Skip hidden files, such as the "._model.keras" that macOS leaves in archives.
                if not entry.name.startswith(".") and entry.name != "__tfcompat__":
                    (linked if entry.is_symlink() else direct).append(entry)
