"""Merges runs into a table: a row for each test, and a column for each runtime."""

from __future__ import annotations

from collections import Counter
from typing import Iterator

from .cells import WORDS, Cell, Column, by_column
from .runs import Run


class Matrix:
    """The outcome of each test on each runtime.

    Runs on the same one, such as shards, share a column, which shows their worst outcome.
    """

    def __init__(self, runs: list[Run]) -> None:
        filed: list[tuple[str, Column, Cell]] = []
        columns = set()
        incomplete = set()
        for run in runs:
            home = Column.from_runtime(run.runtime)
            of_run = set()
            for test in run.tests:
                ran_on = Column.from_runtime(test.runtime or run.runtime)
                for column, cell in by_column(test, ran_on).items():
                    filed.append((test.id, column, cell))
                    of_run.add(column)
            columns |= of_run or {home}
            if not run.complete:
                incomplete |= of_run or {home}

        shown_in = {column: _with_keras(column, columns) for column in columns}
        rows: dict[str, dict[Column, Cell]] = {}
        for test_id, column, cell in filed:
            cells, column = rows.setdefault(test_id, {}), shown_in[column]
            cells[column] = cells[column].merged_with(cell) if column in cells else cell

        self.columns = sorted(set(shown_in.values()), key=Column.sort_key)
        #: The columns that have a run which stopped early.
        self.incomplete = {shown_in[column] for column in incomplete}
        #: For each test that fails on a runtime, and passes on an earlier one: the first such.
        self.newly_broken: dict[str, Column] = {}
        for test_id in sorted(rows):
            broken_in = self._first_to_break(rows[test_id])
            if broken_in:
                self.newly_broken[test_id] = broken_in

        def urgency(test_id: str) -> tuple[bool, bool, str]:
            is_red = any(cell.is_red for cell in rows[test_id].values())
            return test_id not in self.newly_broken, not is_red, test_id

        #: The cells of each test, by its id: the newly broken first, and then the other red ones. A
        #: test has no cell for a column in which it never ran.
        self.rows = {test_id: rows[test_id] for test_id in sorted(rows, key=urgency)}

    def _first_to_break(self, cells: dict[Column, Cell]) -> Column | None:
        """An engine is a later runtime only than its own earlier versions."""
        passed_on = set()
        for column in self.columns:
            outcome = cells[column].outcome if column in cells else None
            family = column.engine.rpartition(" ")[0]
            if outcome == "passed":
                passed_on.add(family)
            elif outcome in ("failed", "error") and family in passed_on:
                return column
        return None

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


def _with_keras(column: Column, columns: set[Column]) -> Column:
    """A graph is loaded without Keras, so it joins a column of its TensorFlow that names one."""
    if column.keras or column.engine:
        return column
    namesakes = [
        other for other in columns if other.keras and other.tensorflow == column.tensorflow
    ]
    return min(namesakes, key=Column.sort_key, default=column)
