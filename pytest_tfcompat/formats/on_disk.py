"""Recognises saved models on disk, by the names of their files."""

from __future__ import annotations

import collections
import contextlib
import os
from pathlib import Path
from typing import Iterator

from ..results import UsageError
from . import damage
from .table import FORMATS


def _formats_by_suffix() -> dict[str, str]:
    format_names = {}
    for name, row in FORMATS.items():
        for suffix in row.endings:
            format_names[suffix] = name
    return format_names


_FORMATS_BY_SUFFIX = _formats_by_suffix()
#: The graph of a SavedModel that was written as text, which a check cannot load.
_TEXT_GRAPH = "saved_model.pbtxt"
_PARTS_OF_SAVED_MODEL = (
    "assets",
    "assets.extra",
    "fingerprint.pb",
    "keras_metadata.pb",
    "variables",
)
_EXPECTED = f"a SavedModel or Keras folder, or a file ending in {', '.join(_FORMATS_BY_SUFFIX)}"


def format_of(path: Path) -> str:
    """Returns the name of the format of the model at `path`, or raises a `UsageError`."""
    if not path.exists():
        if path.is_symlink():
            raise UsageError(damage.describe_broken_link(path))
        raise UsageError(f"there is no file or folder {path}")
    if _is_text_saved_model(path):
        raise UsageError(
            f"{path} is a SavedModel as text ({_TEXT_GRAPH}): save it as saved_model.pb"
        )
    name = _recognise(path)
    if name is None:
        raise UsageError(f"{path} is no whole model: expected {_EXPECTED}")
    return name


def holds_model(path: Path) -> bool:
    """Whether `path` is a model, or a folder with one in it."""
    with contextlib.suppress(OSError):
        return any(_find_models(path))
    return False


def whole_model(path: Path) -> Path:
    """A `saved_model.pb` stands for its whole folder."""
    return path.parent if path.name == "saved_model.pb" else path


def as_served(path: Path) -> Path:
    """Returns the newest version in a server's folder of numbered ones. Any other path stays."""
    versions = _numbered_versions(path)
    return versions[-1] if versions else path


def _numbered_versions(folder: Path) -> list[Path]:
    """Returns the versions, oldest first, if each is a SavedModel or the start of one."""
    if not folder.is_dir() or _recognise(folder):
        return []
    versions = [entry for entry in folder.iterdir() if entry.name.isdecimal() and entry.is_dir()]
    whole = [version for version in versions if _recognise(version) == "saved_model"]
    if not whole or not all(version in whole or _is_unfinished(version) for version in versions):
        return []
    return sorted(versions, key=lambda version: int(version.name))


def _is_unfinished(version: Path) -> bool:
    return all(entry.name in _PARTS_OF_SAVED_MODEL for entry in _entries_to_search(version))


def models_under(root: Path, origin: str) -> list[Path]:
    """Returns the sorted paths of the models at or below `root`.

    It raises a `UsageError` if there are none. `origin` names the option that `root` came from.
    """
    try:
        models = sorted(_find_models(root))
    except OSError as error:
        raise UsageError(f"{origin}: cannot read {error.filename}: {error.strerror}") from None
    if models:
        return models
    if not root.exists():
        raise UsageError(f"{origin}: {root} does not exist")
    raise UsageError(f"{origin}: {root} holds no model: expected {_EXPECTED}")


def _recognise(path: Path) -> str | None:
    """Returns the name of the format, or None if `path` is not a whole model."""
    if path.name == "saved_model.pb" or os.path.lexists(path / "saved_model.pb"):
        return "saved_model"
    if _is_keras_folder(path):
        return "keras"
    if not path.is_file() or path.name.lower().endswith(".weights.h5"):
        return None
    return _FORMATS_BY_SUFFIX.get(path.suffix.lower())


def _is_keras_folder(path: Path) -> bool:
    # The weights may be a broken link. The folder still counts, so that the damage is reported.
    return (
        (path / damage.KERAS_CONFIG).is_file()
        and (path / damage.KERAS_METADATA).is_file()
        and os.path.lexists(path / damage.KERAS_WEIGHTS)
    )


def _is_text_saved_model(path: Path) -> bool:
    if path.name == _TEXT_GRAPH:
        return True
    return (path / _TEXT_GRAPH).is_file() and not _recognise(path)


def _may_be_missing_model(path: Path) -> bool:
    """Whether `path` is a broken link that is named as a model's file or as a folder would be."""
    has_model_suffix = path.suffix.lower() in _FORMATS_BY_SUFFIX
    # A folder has no suffix, or one that is no word, as in "model-1.2".
    is_named_as_folder = not path.suffix[1:].isalpha()
    is_broken_link = path.is_symlink() and not path.exists()
    return is_broken_link and (has_model_suffix or is_named_as_folder)


def _find_models(root: Path) -> Iterator[Path]:
    """Yields each model once, even if several links lead to it.

    Links are followed last, so that a model is named by its own path if it has one under `root`.
    """
    visited: set[str] = set()
    pending = [root]
    pending_links: collections.deque[Path] = collections.deque()
    while pending or pending_links:
        path = pending.pop() if pending else pending_links.popleft()
        real_path = os.path.realpath(path)
        if real_path in visited:
            continue

        format_name = _recognise(path)
        is_model = format_name or _is_text_saved_model(path) or _may_be_missing_model(path)
        if path.exists() and (is_model or path.is_dir()):
            visited.add(real_path)
        if is_model:
            yield path

        # A Keras folder has no marker of its own, so other models may lie in it too.
        if path.is_dir() and (not is_model or format_name == "keras"):
            versions = _numbered_versions(path)
            if versions and os.path.realpath(versions[-1]) not in visited:
                visited.add(os.path.realpath(versions[-1]))
                yield versions[-1]
            for entry in _entries_to_search(path):
                if entry in versions:
                    continue
                if entry.is_symlink():
                    pending_links.append(entry)
                else:
                    pending.append(entry)


def _entries_to_search(folder: Path) -> Iterator[Path]:
    for entry in sorted(folder.iterdir()):
        # Skip hidden files, such as the "._model.keras" that macOS leaves in archives. Also skip
        # the folder that holds the plugin's baselines.
        if not entry.name.startswith(".") and entry.name != "__tfcompat__":
            yield entry
