"""Where baselines live: `__tfcompat__/<test file>/<test id>` beside the test."""

from __future__ import annotations

import hashlib
import json
import re
from pathlib import Path
from typing import Any, Iterable, Iterator, Mapping

import pytest

from ..results import UsageError

ROOT = "__tfcompat__"
_LONGEST_NAME = 80
_MOST_ORPHANS = 3


def claim(item: pytest.Item, name: Any, claimed: list[Path]) -> tuple[Path, str]:
    """The folder for this test and name, and the test's id within its file."""
    if name is not None and (not isinstance(name, str) or not name):
        raise UsageError(f"name: expected some text, got {name!r}")
    inside = (one for one in item.listchain() if not isinstance(one, (pytest.File, pytest.Session)))
    owner = "::".join(node.name for node in inside if node.path == item.path)
    folder = item.path.parent / ROOT / item.path.stem / _folder_name(owner, name)
    if folder in claimed:
        raise UsageError("this test already has a baseline of that name: give each its own name=")
    claimed.append(folder)
    return folder, owner


def refuse_remote_workers(specs: list[Any]) -> None:
    """Such a worker runs in a copy of the checkout, where a new baseline would be lost."""
    for spec in specs:
        if not spec.popen or spec.chdir or spec.via:
            problem = f"the worker {spec} would write baselines into its own copy of the project"
            raise pytest.UsageError(f"{problem}: write them in a run with -n or without xdist")


def advice_if_renamed(folder: Path, item: pytest.Item) -> str:
    """Recording anew would give up the old files, which are the point of a baseline."""
    collected = [(one.path, one.nodeid.partition("::")[2]) for one in item.session.items]
    orphans = [str(one) for one in _baselines(folder.parent.parent) if _is_orphan(one, collected)]
    if not orphans:
        return "if the test or its file was moved, move its baseline here; if it is new, "
    listed = ", ".join(orphans[:_MOST_ORPHANS]) + ", ..." * (len(orphans) > _MOST_ORPHANS)
    return f"if the test was renamed, move its baseline here (without a test: {listed}); else "


def remarks(
    root: Path, outcomes: Mapping[str, str], used: Iterable[str], complete: bool
) -> Iterator[str]:
    """On baselines that this run did not use. Another run may, so none is called safe to delete.

    A test that did not run is missed only if the run was `complete`, or its file is gone.
    """
    by_file: dict[Path, dict[str, str]] = {}
    for nodeid, outcome in outcomes.items():
        path, _, test = nodeid.partition("::")
        by_file.setdefault(root / path, {})[test] = outcome
    in_use = set(map(Path, used))
    for parent in sorted({file.parent for file in by_file}):
        for folder in (one for one in _baselines(parent / ROOT) if one not in in_use):
            file = _test_file(folder)
            ran, owner = by_file.get(file, {}), _owner(folder)
            result = next((ran[one] for one in ran if one == owner or _is_for(folder, one)), None)
            if not file.exists() or (result is None and complete and file in by_file):
                yield f"baseline whose test did not run (if that was renamed, move this): {folder}"
            elif result == "passed":
                yield f"baseline that its test did not use in this run: {folder}"


def _baselines(root: Path) -> list[Path]:
    return [folder for folder in sorted(root.glob("[!.]*/[!.]*")) if folder.is_dir()]


def _test_file(folder: Path) -> Path:
    return folder.parents[2] / f"{folder.parent.name}.py"


def _is_for(folder: Path, test: str) -> bool:
    """By its name. The manifest of a baseline that was moved still names its first test."""
    return folder.name == _folder_name(test, None) or folder.name.startswith(f"{_safe(test)}.")


def _is_orphan(folder: Path, collected: list[tuple[Path, str]]) -> bool:
    """Whether no test is for it, neither among those collected nor in its file's text."""
    file = _test_file(folder)
    if any(path == file and _is_for(folder, test) for path, test in collected):
        return False
    words = set(re.findall(r"\w+", file.read_text("utf-8", "replace")) if file.exists() else ())
    classes_and_function = re.match(r"(\w+-)*?test\w*|\w*", folder.name)
    return not (classes_and_function and set(classes_and_function[0].split("-")) <= words)


def _safe(text: str) -> str:
    return re.sub(r"[^A-Za-z0-9_.-]+", "-", text).strip("-.")[:_LONGEST_NAME]


def _folder_name(owner: str, name: str | None) -> str:
    wanted = owner if name is None else f"{owner}.{name}"
    safe = _safe(wanted)
    # Add a hash unless the name is unchanged: ids that differ in case or punctuation would collide.
    if safe == wanted.lower() and "." not in owner:
        return safe
    return f"{safe}-{hashlib.sha256(json.dumps([owner, name]).encode()).hexdigest()[:8]}"


def _owner(folder: Path) -> str:
    try:
        return str(json.loads((folder / "manifest.json").read_text(encoding="utf-8"))["test"])
    except (OSError, ValueError, KeyError, TypeError):
        return ""
