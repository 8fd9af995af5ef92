"""The JSON file of one run, as `--tf-report` writes it. docs/reports.md describes the format."""

from __future__ import annotations

import contextlib
import json
import os
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Iterable, List, Optional

from .. import __version__
from ..bundle import records
from ..results import Notice, Report, Result, UsageError
from ..versions import Runtime

#: The version of the file format.
VERSION = 1
#: What pytest can make of a test.
OUTCOMES = ("skipped", "passed", "xfailed", "failed", "error")
#: Marks a JSON file as one of these reports.
_KIND = "pytest-tfcompat-report"


@dataclass(frozen=True)
class ResultEntry(Result):
    #: Whether a `tf_known_failure` marker expects this failure.
    known: bool = False


@dataclass(frozen=True)
class WarningEntry:
    id: str
    message: str

    def __str__(self) -> str:
        return str(Notice(self.id, self.message))


@dataclass(frozen=True)
class CheckEntry:
    """One check that a test made. `model` is what the summary calls the model."""

    model: str
    results: List[ResultEntry]
    warnings: List[WarningEntry]

    @classmethod
    def from_report(cls, model: str, report: Report, known: list[bool]) -> CheckEntry:
        """`known` says for each result whether the user expects it to fail so."""
        results = []
        for result, is_known in zip(report.results, known):
            results.append(ResultEntry(**vars(result), known=is_known))
        warnings = [WarningEntry(warning.id, warning.message) for warning in report.warnings]
        return cls(model, results, warnings)


@dataclass
class Entry:
    """One test, with pytest's id for it. `outcome` is one of `OUTCOMES`."""

    id: str
    outcome: str
    message: str
    checks: List[CheckEntry] = field(default_factory=list)
    #: Whether the outcome is an error because a check could not be made.
    unchecked: bool = False
    #: The versions that ran the test. A file holds them only where they are not the run's own.
    runtime: Optional[Runtime] = records.optional()


@dataclass(frozen=True)
class Run:
    """The contents of a report file."""

    runtime: Runtime
    #: False if pytest stopped early.
    complete: bool
    tests: List[Entry]


def write(file: Path, runtime: Runtime, tests: Iterable[Entry], complete: bool) -> None:
    entries = [replace(test, runtime=None) if test.runtime == runtime else test for test in tests]
    entries.sort(key=lambda test: (test.id, str(test.runtime)))
    run = records.to_json(Run(runtime, complete, entries))
    stored = {"kind": _KIND, "version": VERSION, "written_by": __version__, **run}
    write_whole(file, json.dumps(stored, indent=1) + "\n")


def read(file: Path) -> Run:
    """Raises a UsageError for a file that is missing, damaged, too new, or no report at all."""
    stored = _read_json(file)
    is_report = isinstance(stored, dict) and stored.get("kind") == _KIND
    if not is_report or not isinstance(stored.get("version"), int):
        raise UsageError(f"{file} is no --tf-report file")
    if stored["version"] > VERSION:
        problem = f"{file} has report format version {stored['version']}"
        raise UsageError(f"{problem}; this plugin reads up to version {VERSION}: upgrade it")
    with contextlib.suppress(TypeError, ValueError):
        run = records.from_json(Run, stored)
        if all(test.outcome in OUTCOMES for test in run.tests):
            return run
    raise UsageError(f"{file} is damaged: its runtime or one of its tests is incomplete")


def _read_json(file: Path) -> Any:
    try:
        return json.loads(file.read_bytes())
    except OSError as error:
        raise UsageError(f"cannot read {file}: {error.strerror}") from None
    except ValueError as error:
        raise UsageError(f"{file} is no --tf-report file, or is damaged: {error}") from None


def write_whole(file: Path, text: str) -> None:
    """Writes a file in one step: an older one stays as it is until the new one is complete."""
    partial = file.with_name(f".{file.name}.{os.getpid()}")
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
        partial.write_text(text, encoding="utf-8", errors="backslashreplace")
        partial.replace(file)
    except OSError as error:
        if partial.exists():
            partial.unlink()
        raise UsageError(f"cannot write {file}: {error.strerror}") from None
