"""What each test checked. It reaches the controller as JSON text on the test's report."""

from __future__ import annotations

import contextlib
import dataclasses
import json
import sys
from pathlib import Path
from typing import Dict, List, Optional

import pytest

from .. import versions
from ..bundle import records
from ..formats import table
from ..report.runs import CheckEntry, ResultEntry, WarningEntry
from ..results import Report
from .markers import parameter, uses_checks


@dataclasses.dataclass
class Ledger:
    reports: list[Report] = dataclasses.field(default_factory=list)
    baselines: list[Path] = dataclasses.field(default_factory=list)
    #: By folder: how each baseline failed that the test has replaced.
    replaced: dict[str, str] = dataclasses.field(default_factory=dict)
    used_default_formats: bool = False
    #: The devices that a flag or a marker has given to the test's checks, all in the one test.
    listed_devices: set[str] = dataclasses.field(default_factory=set)
    #: The checks that have not been attached to a test report yet.
    unsent: list[CheckEntry] = dataclasses.field(default_factory=list)
    #: For each of those, the time that its parts took.
    seconds: list[dict[str, float]] = dataclasses.field(default_factory=list)

    def add(self, model: str, report: Report, known: list[bool], seconds: dict[str, float]) -> None:
        self.seconds.append(seconds)
        self.reports.append(report)
        results = [ResultEntry(**vars(one), known=flag) for one, flag in zip(report.results, known)]
        warnings = [WarningEntry(warning.id, warning.message) for warning in report.warnings]
        self.unsent.append(CheckEntry(model, results, warnings))


@dataclasses.dataclass(frozen=True)
class Attachment:
    """What one phase of a test tells the summary."""

    checks: List[CheckEntry]
    uses_checks: bool
    format: Optional[str]
    baselines: List[str]
    runtime: Optional[versions.Runtime]
    seconds: List[Dict[str, float]] = dataclasses.field(default_factory=list)
    replaced: Dict[str, str] = dataclasses.field(default_factory=dict)


_KEY = pytest.StashKey[Ledger]()


def of(item: pytest.Item) -> Ledger:
    return item.stash.setdefault(_KEY, Ledger())


def junit_properties(checks: list[CheckEntry]) -> list[tuple[str, object]]:
    warnings = (warning for check in checks for warning in check.warnings)
    return [("tfcompat warning", text) for text in dict.fromkeys(map(str, warnings))]


def take_attachment(item: pytest.Item, is_last: bool) -> str:
    """As JSON text: xdist ends the whole run over a value that it cannot serialise."""
    ledger, format = of(item), parameter(item, "_tf_format")
    runtime = None
    if is_last and "tensorflow" in sys.modules:
        with contextlib.suppress(Exception):  # A project may break `tf.keras`, or mock TensorFlow.
            runtime = versions.runtime(None, with_keras=True)
    name, baselines = format and table.name_of(format), list(map(str, ledger.baselines))
    attachment = Attachment(
        ledger.unsent, uses_checks(item), name, baselines, runtime, ledger.seconds, ledger.replaced
    )
    ledger.unsent, ledger.seconds = [], []
    if is_last:
        # Free the reports now, since pytest keeps every item until the run ends.
        del item.stash[_KEY]
    return json.dumps(records.to_json(attachment))


def read_attachment(text: str) -> Attachment:
    return records.from_json(Attachment, json.loads(text))
