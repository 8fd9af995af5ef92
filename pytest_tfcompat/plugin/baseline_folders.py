"""Where baselines live: in `__tfcompat__/<test file>/<test id>`, beside the test.

In this module, `test` is a test's id within its file, such as `TestModel::test_it[keras]`.
"""

from __future__ import annotations

import json
import os
import re
from pathlib import Path
from typing import TYPE_CHECKING, Iterable, Mapping

import pytest

from ..bundle.baseline_names import OF_FILES, ROOT, folder_name, safe_name
from ..results import UsageError

if TYPE_CHECKING:
    import execnet

_MOST_ORPHANS_LISTED = 3


def claim(item: pytest.Item, name: object, claimed: list[Path]) -> tuple[Path, str]:
    """Return the folder of the test's baseline with this name, and the test's id within its file.

    The folder is added to `claimed`, which holds those that the test has asked for so far.
    """
    if name is not None and (not isinstance(name, str) or not name):
        raise UsageError(f"name: expected some text, got {name!r}")
    test = _id_within_file(item)
    folder = item.path.parent / ROOT / item.path.stem / folder_name(test, name)
    if folder in claimed:
        raise UsageError("this test already has a baseline of that name: give each its own name=")
    claimed.append(folder)
    return folder, test


def refuse_remote_workers(specs: list[execnet.XSpec]) -> None:
    """Refuse an xdist worker in a copy of the checkout, where a new baseline would be lost."""
    for spec in specs:
        if not spec.popen or spec.chdir or spec.via:
            problem = f"the worker {spec} would write baselines into its own copy of the project"
            raise pytest.UsageError(f"{problem}: write them in a run with -n or without xdist")


def advice_if_renamed(folder: Path, item: pytest.Item) -> str:
    """Return the advice for a missing baseline that comes before the advice to record one.

    The test may have been renamed. Recording anew would then give up the old files, which are the
    point of a baseline.
    """
    collected = [(test.path, test.nodeid.partition("::")[2]) for test in item.session.items]
    baselines = _baselines_under(folder.parent.parent)
    orphans = [str(baseline) for baseline in baselines if _is_orphan(baseline, collected)]
    if not orphans:
        return "if the test or its file was moved, move its baseline here; if it is new, "
    listed = ", ".join(orphans[:_MOST_ORPHANS_LISTED])
    if len(orphans) > _MOST_ORPHANS_LISTED:
        listed += ", ..."
    return f"if the test was renamed, move its baseline here (without a test: {listed}); else "


def remarks_on_unused(
    root: Path, outcomes: Mapping[str, str], used: Iterable[str], is_whole_run: bool
) -> list[str]:
    """Return the summary's lines about the baselines that this run did not use.

    Another run may use them, so no line calls one safe to delete. `outcomes` holds the outcome of
    each test that ran, by its node id. The ids and the `used` folders are relative to `root`.
    """
    outcomes_by_file: dict[Path, dict[str, str]] = {}
    for nodeid, outcome in outcomes.items():
        path, _, test = nodeid.partition("::")
        outcomes_by_file.setdefault(root / path, {})[test] = outcome
    used_folders = {Path(os.path.normpath(root / folder)) for folder in used}

    remarks = []
    for test_folder in sorted({file.parent for file in outcomes_by_file}):
        for folder in _baselines_under(test_folder / ROOT):
            if folder in used_folders:
                continue
            remark = _remark_on_unused(folder, outcomes_by_file, is_whole_run)
            if remark:
                remarks.append(f"{remark}: {os.path.relpath(folder)}")
    return remarks


def _remark_on_unused(
    folder: Path, outcomes_by_file: dict[Path, dict[str, str]], is_whole_run: bool
) -> str | None:
    file = _test_file(folder)
    outcome = _outcome_of_its_test(folder, outcomes_by_file.get(file, {}))
    # A test that did not run counts as missing only if its file is gone, or ran as a whole.
    file_ran_whole = is_whole_run and file in outcomes_by_file
    if not file.exists() or (outcome is None and file_ran_whole):
        return "baseline whose test did not run (if that was renamed, move this)"
    if outcome == "passed":
        return "baseline that its test did not use in this run"
    return None


def _outcome_of_its_test(folder: Path, outcomes: dict[str, str]) -> str | None:
    """Return the outcome of the test that the baseline belongs to, or None if that did not run."""
    test_in_manifest = _test_in_manifest(folder)
    for test, outcome in outcomes.items():
        if test == test_in_manifest or _is_named_after(folder, test):
            return outcome
    return None


def _id_within_file(item: pytest.Item) -> str:
    names = []
    for node in item.listchain():
        if not isinstance(node, (pytest.File, pytest.Session)) and node.path == item.path:
            names.append(node.name)
    return "::".join(names)


def _baselines_under(root: Path) -> list[Path]:
    """Those of tests. The baselines of `--tf-models` belong to no test file."""
    folders = sorted(root.glob("[!.]*/[!.]*"))
    return [folder for folder in folders if folder.is_dir() and folder.parent.name != OF_FILES]


def _test_file(folder: Path) -> Path:
    """Return the file of the test that the baseline in this folder is for."""
    return folder.parents[2] / f"{folder.parent.name}.py"


def _is_named_after(folder: Path, test: str) -> bool:
    """Whether the folder has the name that a baseline of this test would get.

    The manifest cannot tell: after a baseline is moved, it still names the first test.
    """
    if folder.name == folder_name(test, None):
        return True
    return folder.name.startswith(f"{safe_name(test)}.")


def _is_orphan(folder: Path, collected: list[tuple[Path, str]]) -> bool:
    """Whether the baseline has no test, neither among those collected nor in its file's source."""
    file = _test_file(folder)
    for path, test in collected:
        if path == file and _is_named_after(folder, test):
            return False

    source = file.read_text("utf-8", "replace") if file.exists() else ""
    words_in_source = set(re.findall(r"\w+", source))
    # The folder's name starts with the test's classes and its function, joined by hyphens.
    match = re.match(r"(\w+-)*?test\w*|\w*", folder.name)
    if match is None:
        return True
    return not words_in_source.issuperset(match[0].split("-"))


def _test_in_manifest(folder: Path) -> str:
    """Return the test that wrote the baseline, or an empty string if its manifest does not say."""
    try:
        manifest = json.loads((folder / "manifest.json").read_text(encoding="utf-8"))
        return str(manifest["test"])
    except (OSError, ValueError, KeyError, TypeError):
        return ""
