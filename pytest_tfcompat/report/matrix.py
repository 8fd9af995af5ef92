"""Merges runs into a table: a row for each test, and a column for each TensorFlow and Keras."""

from __future__ import annotations

import re
from collections import Counter
from typing import Iterator, NamedTuple

from ..results import UNCHECKED
from .runs import Entry, Run

#: The word for each outcome of a test, in the order in which the totals list them.
WORDS = {
    "passed": "ok",
    "failed": "FAILED",
    "error": "ERROR",
    UNCHECKED: "NOT CHECKED",
    "skipped": "skipped",
    "xfailed": "known",
}
_WORST_LAST = ("skipped", "passed", "xfailed", UNCHECKED, "failed", "error")


class Column(NamedTuple):
    """The versions of a run. `keras` is empty if the run never imported Keras."""

    tensorflow: str
    keras: str

    @property
    def title(self) -> str:
        if self.keras:
            return f"TF {self.tensorflow} / Keras {self.keras}"
        return f"TF {self.tensorflow}"


class Cell(NamedTuple):
    """What one test did on one pair of versions. `outcome` is a key of `WORDS`."""

    outcome: str
    message: str
    warnings: list[str]

    @property
    def word(self) -> str:
        if self.warnings:
            return f"{WORDS[self.outcome]}, warned"
        return WORDS[self.outcome]

    @property
    def is_red(self) -> bool:
        return self.outcome in ("failed", "error", UNCHECKED)


class Matrix:
    """The outcome of each test on each pair of versions.

    Runs on the same versions, such as shards, share a column, which shows their worst outcome.
    """

    def __init__(self, runs: list[Run]) -> None:
        rows: dict[str, dict[Column, Cell]] = {}
        columns = set()
        #: The columns that have a run which stopped early.
        self.incomplete: list[Column] = []
        for run in runs:
            column = Column(run.runtime.tensorflow or "unknown", run.runtime.keras or "")
            columns.add(column)
            if not run.complete:
                self.incomplete.append(column)
            for test in run.tests:
                cells = rows.setdefault(test.id, {})
                cell = _cell_of(test)
                if column in cells:
                    cell = _merged(cells[column], cell)
                cells[column] = cell
        #: The cells of each test, by its id. A test has no cell for a column in which it never ran.
        self.rows = dict(sorted(rows.items()))
        self.columns = sorted(columns, key=_version_numbers)

    def totals(self, column: Column) -> str:
        """Sums up a column, as in "12 ok, 1 FAILED, 2 warned"."""
        cells = [row[column] for row in self.rows.values() if column in row]
        counts = Counter(cell.outcome for cell in cells)
        parts = [f"{counts[outcome]} {word}" for outcome, word in WORDS.items() if counts[outcome]]
        warned = sum(bool(cell.warnings) for cell in cells)
        if warned:
            parts.append(f"{warned} warned")
        if column in self.incomplete:
            parts.append("stopped early")
        return ", ".join(parts) or "no tests"

    def red_cells(self) -> list[tuple[str, Column, Cell]]:
        """Each cell that failed or was not checked, after its test's id and its column."""
        return [(test_id, column, cell) for test_id, column, cell in self._cells() if cell.is_red]

    def warnings(self) -> list[tuple[str, Column, str]]:
        """Each warning, after its test's id and its column."""
        warnings = []
        for test_id, column, cell in self._cells():
            for warning in cell.warnings:
                warnings.append((test_id, column, warning))
        return warnings

    def _cells(self) -> Iterator[tuple[str, Column, Cell]]:
        for test_id, cells in self.rows.items():
            for column in self.columns:
                if column in cells:
                    yield test_id, column, cells[column]


def _version_numbers(column: Column) -> list[list[int]]:
    """A sort key that puts 2.6 before 2.15."""
    return [list(map(int, re.findall(r"\d+", version))) for version in column]


def _cell_of(test: Entry) -> Cell:
    warnings: list[str] = []
    for check in test.checks:
        warnings.extend(map(str, check.warnings))
    outcome = UNCHECKED if test.unchecked else test.outcome
    return Cell(outcome, _message(test), list(dict.fromkeys(warnings)))


def _message(test: Entry) -> str:
    """The test's own message. That of a known failure is followed by what failed."""
    lines = [test.message]
    if test.outcome == "xfailed":
        for check in test.checks:
            lines.extend(result.message for result in check.results if result.known)
    return "\n".join(lines).strip()


def _merged(first: Cell, second: Cell) -> Cell:
    """The worse of two cells, with the warnings of both."""
    worse = max(first, second, key=lambda cell: _WORST_LAST.index(cell.outcome))
    return worse._replace(warnings=list(dict.fromkeys([*first.warnings, *second.warnings])))
