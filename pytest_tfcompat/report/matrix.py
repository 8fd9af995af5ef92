"""Several runs merged: a row for each test, a column for each TensorFlow and Keras."""

from __future__ import annotations

import re
from collections import Counter
from typing import Iterator, NamedTuple

from ..results import UNCHECKED
from .runs import Entry, Run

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
    tensorflow: str
    keras: str

    @property
    def title(self) -> str:
        return f"TF {self.tensorflow}" + (f" / Keras {self.keras}" if self.keras else "")


class Cell(NamedTuple):
    outcome: str
    message: str
    warnings: list[str]

    @property
    def word(self) -> str:
        return f"{WORDS[self.outcome]}, warned" if self.warnings else WORDS[self.outcome]

    @property
    def is_red(self) -> bool:
        return self.outcome in ("failed", "error", UNCHECKED)


class Matrix:
    """Runs on the same versions, such as shards, share a column, and the worst outcome shows."""

    def __init__(self, runs: list[Run]) -> None:
        self.rows: dict[str, dict[Column, Cell]] = {}
        self.incomplete: list[Column] = []
        columns = set()
        for run in runs:
            column = Column(run.runtime.tensorflow or "unknown", run.runtime.keras or "")
            columns.add(column)
            self.incomplete += [] if run.complete else [column]
            for test in run.tests:
                cells = self.rows.setdefault(test.id, {})
                cell = _cell(test)
                cells[column] = _worse(cells[column], cell) if column in cells else cell
        self.rows = dict(sorted(self.rows.items()))
        self.columns = sorted(
            columns, key=lambda column: [list(map(int, re.findall(r"\d+", one))) for one in column]
        )

    def totals(self, column: Column) -> str:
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
        return [(test, column, cell) for test, column, cell in self._cells() if cell.is_red]

    def warnings(self) -> list[tuple[str, Column, str]]:
        return [
            (test, column, text) for test, column, cell in self._cells() for text in cell.warnings
        ]

    def _cells(self) -> Iterator[tuple[str, Column, Cell]]:
        for test, cells in self.rows.items():
            for column in self.columns:
                if column in cells:
                    yield test, column, cells[column]


def _cell(test: Entry) -> Cell:
    warnings = dict.fromkeys(str(warning) for check in test.checks for warning in check.warnings)
    return Cell(UNCHECKED if test.unchecked else test.outcome, _message(test), list(warnings))


def _worse(one: Cell, other: Cell) -> Cell:
    """With the warnings of both."""
    worse = max(one, other, key=lambda cell: _WORST_LAST.index(cell.outcome))
    return worse._replace(warnings=list(dict.fromkeys([*one.warnings, *other.warnings])))


def _message(test: Entry) -> str:
    results = (result for check in test.checks for result in check.results)
    known = [result.message for result in results if result.known and test.outcome == "xfailed"]
    return "\n".join([test.message, *known]).strip()
