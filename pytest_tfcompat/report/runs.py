"""The JSON file of one run, as `--tf-report` writes it. docs/reports.md describes the format."""

from __future__ import annotations

import contextlib
import json
import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Iterable, List

from ..bundle import records
from ..results import Notice, Result, UsageError
from ..versions import Runtime, __version__

VERSION = 1
OUTCOMES = ("skipped", "passed", "xfailed", "failed", "error")
_KIND = "pytest-tfcompat-report"


@dataclass(frozen=True)
class ResultEntry(Result):
    #: Whether a `tf_known_failure` expects it.
    known: bool = False


@dataclass(frozen=True)
class WarningEntry:
    id: str
    message: str

    def __str__(self) -> str:
        return str(Notice(self.id, self.message))


@dataclass(frozen=True)
class CheckEntry:
    model: str
    results: List[ResultEntry]
    warnings: List[WarningEntry]


@dataclass
class Entry:
    """One test."""

    id: str
    outcome: str
    message: str
    checks: List[CheckEntry] = field(default_factory=list)
    #: Whether it is an error because a check could not be made.
    unchecked: bool = False


@dataclass(frozen=True)
class Run:
    runtime: Runtime
    complete: bool
    tests: List[Entry]


def write(file: Path, runtime: Runtime, tests: Iterable[Entry], complete: bool) -> None:
    run = records.to_json(Run(runtime, complete, sorted(tests, key=lambda test: test.id)))
    stored = {"kind": _KIND, "version": VERSION, "written_by": __version__, **run}
    write_whole(file, json.dumps(stored, indent=1) + "\n")


def read(file: Path) -> Run:
    try:
        run = json.loads(file.read_bytes())
    except OSError as error:
        raise UsageError(f"cannot read {file}: {error.strerror}") from None
    except ValueError as error:
        raise UsageError(f"{file} is no --tf-report file, or is damaged: {error}") from None
    is_report = isinstance(run, dict) and run.get("kind") == _KIND
    if not is_report or not isinstance(run.get("version"), int):
        raise UsageError(f"{file} is no --tf-report file")
    if run["version"] > VERSION:
        newer = f"{file} has report format version {run['version']}"
        raise UsageError(f"{newer}; this plugin reads up to version {VERSION}: upgrade it")
    with contextlib.suppress(TypeError, ValueError):
        whole = records.from_json(Run, run)
        if all(test.outcome in OUTCOMES for test in whole.tests):
            return whole
    raise UsageError(f"{file} is damaged: its runtime or one of its tests is incomplete")


def write_whole(file: Path, text: str) -> None:
    """The old file stays until the new one is complete."""
    partial = file.with_name(f".{file.name}.{os.getpid()}")
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
        partial.write_text(text, encoding="utf-8", errors="backslashreplace")
        partial.replace(file)
    except OSError as error:
        if partial.exists():
            partial.unlink()
        raise UsageError(f"cannot write {file}: {error.strerror}") from None
