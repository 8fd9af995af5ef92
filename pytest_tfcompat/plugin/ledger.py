"""The record of what each test has checked.

A `Ledger` stays with the test, in the process that runs it. After each phase of the test, what is
new goes to the summary as an `Attachment`, in JSON text on pytest's report of that phase.
"""

from __future__ import annotations

import contextlib
import dataclasses
import json
import os
import sys
from pathlib import Path
from typing import Dict, List, Optional

import pytest

from .. import versions
from ..bundle import records
from ..formats import table
from ..report.runs import CheckEntry
from ..results import Report
from . import markers


@dataclasses.dataclass
class Ledger:
    """What one test has checked so far."""

    reports: list[Report] = dataclasses.field(default_factory=list)
    #: The folders of the baselines that the test has asked for.
    baselines: list[Path] = dataclasses.field(default_factory=list)
    #: For each baseline that the test has replaced, by its folder: how the old one failed.
    replaced: dict[str, str] = dataclasses.field(default_factory=dict)
    #: Whether a check got its formats neither from its arguments nor from the test's id.
    used_default_formats: bool = False
    #: The devices that a flag or a marker has given to the test's checks, all in the one test.
    listed_devices: set[str] = dataclasses.field(default_factory=set)
    #: The checks that have not been attached to a test report yet.
    unsent_checks: list[CheckEntry] = dataclasses.field(default_factory=list)
    #: For each unsent check: the seconds that each of its parts took.
    unsent_seconds: list[dict[str, float]] = dataclasses.field(default_factory=list)

    def add(self, model: str, report: Report, known: list[bool], seconds: dict[str, float]) -> None:
        """Note a check. `known` says for each result whether a `tf_known_failure` expects it."""
        self.unsent_seconds.append(seconds)
        self.reports.append(report)
        self.unsent_checks.append(CheckEntry.from_report(model, report, known))


@dataclasses.dataclass(frozen=True)
class Attachment:
    """What one phase of a test tells the summary."""

    checks: List[CheckEntry]
    #: Whether the test belongs in the summary's list of checks.
    uses_checks: bool
    #: The name of the format in the test's id.
    format: Optional[str]
    #: The folders of its baselines, from the root, since a remote worker has another root.
    baselines: List[str]
    #: The versions in use. Only a test's last phase has them, and only if TensorFlow is imported.
    runtime: Optional[versions.Runtime]
    #: For each check: the seconds that each of its parts took.
    seconds: List[Dict[str, float]] = dataclasses.field(default_factory=list)
    replaced: Dict[str, str] = dataclasses.field(default_factory=dict)


_KEY = pytest.StashKey[Ledger]()


def for_test(item: pytest.Item) -> Ledger:
    """Return the test's ledger, which is made on first use."""
    return item.stash.setdefault(_KEY, Ledger())


def junit_properties(checks: list[CheckEntry]) -> list[tuple[str, object]]:
    """Return a JUnit property for each distinct warning of the checks."""
    texts: list[str] = []
    for check in checks:
        texts += [str(warning) for warning in check.warnings]
    return [("tfcompat warning", text) for text in dict.fromkeys(texts)]


def take_attachment(item: pytest.Item, is_last: bool) -> str:
    """Move the unsent checks from the test's ledger into an attachment, and return it as text."""
    ledger = for_test(item)
    format = markers.format_in_id(item)
    attachment = Attachment(
        checks=ledger.unsent_checks,
        uses_checks=markers.uses_checks(item),
        format=table.name_of(format) if format else None,
        baselines=[_from_root(folder, item.config) for folder in ledger.baselines],
        runtime=_runtime_if_imported() if is_last else None,
        seconds=ledger.unsent_seconds,
        replaced=ledger.replaced,
    )
    ledger.unsent_checks = []
    ledger.unsent_seconds = []
    if is_last:
        # Free the reports, since pytest keeps every item until the run ends.
        del item.stash[_KEY]
    return write_attachment(attachment)


def write_attachment(attachment: Attachment) -> str:
    """Return JSON text, since xdist ends the whole run over a value that it cannot serialise."""
    return json.dumps(records.to_json(attachment))


def read_attachment(text: str) -> Attachment:
    return records.from_json(Attachment, json.loads(text))


def _from_root(folder: Path, config: pytest.Config) -> str:
    return Path(os.path.relpath(folder, config.rootpath)).as_posix()


def _runtime_if_imported() -> versions.Runtime | None:
    if "tensorflow" in sys.modules:
        with contextlib.suppress(Exception):  # A project may break `tf.keras`, or mock TensorFlow.
            return versions.runtime(None, with_keras=True)
    return None
