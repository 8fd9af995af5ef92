"""A run's verdicts as lines of text, which leave out every wording, path and time."""

from __future__ import annotations

from pathlib import PurePosixPath
from typing import Iterator

from pytest_tfcompat import Result
from pytest_tfcompat.report.runs import Entry, Run


def lines(run: Run) -> list[str]:
    """One for each test that made a check."""
    found = []
    for test in run.tests:
        if test.checks:
            found.append(f"{_name(test)}  {test.outcome}: {'; '.join(_verdicts(test))}")
    return sorted(found)


def _name(test: Entry) -> str:
    """Without the folder, so that moving a test changes nothing."""
    file, _, function = test.id.partition("::")
    return f"{PurePosixPath(file).stem}::{function}"


def _verdicts(test: Entry) -> Iterator[str]:
    for check in test.checks:
        for result in check.results:
            yield _verdict(result)
        for warning in check.warnings:
            yield f"warning {warning.id}"


def _verdict(result: Result) -> str:
    words = [result.format, result.status]
    if result.stage:
        words.append(f"at {result.stage}")
    if result.diagnosis:
        words.append("proved" if result.diagnosis.proved else "unproved")
        words.append(result.diagnosis.id)
    return " ".join(words)
