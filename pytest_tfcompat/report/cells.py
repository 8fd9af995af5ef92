"""Files what one test did under the runtimes that did it."""

from __future__ import annotations

import re
from typing import NamedTuple

from ..results import UNCHECKED
from ..versions import Runtime
from .runs import Entry, ResultEntry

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
    """A TensorFlow with its Keras and backend, or else an engine that runs converted files."""

    tensorflow: str = ""
    #: Empty if nothing is known to have imported Keras.
    keras: str = ""
    backend: str = ""
    engine: str = ""

    @classmethod
    def from_runtime(cls, runtime: Runtime) -> Column:
        if runtime.engine:
            return cls(engine=runtime.engine)
        return cls(runtime.tensorflow or "unknown", runtime.keras or "", runtime.backend or "")

    @property
    def heads(self) -> tuple[str, str]:
        """The title in two lines. The second may be empty."""
        if self.engine:
            return self.engine, ""
        keras = f"Keras {self.keras}" if self.keras else ""
        if self.backend:
            keras += f" on {self.backend}"
        return f"TF {self.tensorflow}", keras

    @property
    def title(self) -> str:
        return " / ".join(filter(None, self.heads))

    def sort_key(self) -> tuple[object, ...]:
        """Puts 2.6 before 2.15, TensorFlow's own backend before others, and the engines last."""
        engine_name = self.engine.rpartition(" ")[0]
        numbers = [list(map(int, re.findall(r"\d+", text))) for text in self]
        return engine_name, numbers, self.backend


class Cell(NamedTuple):
    """What one test did on one runtime. `outcome` is a key of `WORDS`."""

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

    def merged_with(self, other: Cell) -> Cell:
        """The worse of two cells, with the warnings of both."""
        worse = max(self, other, key=lambda cell: _WORST_LAST.index(cell.outcome))
        return worse._replace(warnings=list(dict.fromkeys([*self.warnings, *other.warnings])))


def by_column(test: Entry, home: Column) -> dict[Column, Cell]:
    """`home` is the runtime that ran the test, which gets whatever names no other."""
    results_by_column: dict[Column, list[ResultEntry]] = {}
    warnings: list[str] = []
    for check in test.checks:
        warnings.extend(map(str, check.warnings))
        for result in check.results:
            results_by_column.setdefault(_column_of(result, home), []).append(result)
    whole = Cell(UNCHECKED if test.unchecked else test.outcome, _message(test), [])

    columns = list(results_by_column) or [home]
    if len(columns) == 1 and (not whole.is_red or _explains(results_by_column, whole)):
        cells = {columns[0]: whole}
    else:
        cells = {
            column: _of_results(results, whole) for column, results in results_by_column.items()
        }
        if whole.is_red and not _explains(results_by_column, whole):
            cells[home] = whole  # The test has failed for a reason of its own.
    # A warning is about a whole check, and names no runtime.
    first = home if home in cells else columns[0]
    cells[first] = cells[first]._replace(warnings=list(dict.fromkeys(warnings)))
    return cells


def _column_of(result: ResultEntry, home: Column) -> Column:
    if result.runtime is None:
        return home
    column = Column.from_runtime(result.runtime)
    is_graph_at_home = not (result.load_in or column.keras) and column.tensorflow == home.tensorflow
    return home if is_graph_at_home else column


def _explains(results_by_column: dict[Column, list[ResultEntry]], whole: Cell) -> bool:
    """Whether some result is as red as the test."""
    cells = [_of_results(results, whole) for results in results_by_column.values()]
    return any(cell.is_red for cell in cells)


def _of_results(results: list[ResultEntry], whole: Cell) -> Cell:
    """A failure that did not fail its test was expected: the test got it from `.check`."""
    red = [result for result in results if result.status in ("failed", UNCHECKED)]
    unexpected = [result for result in red if not result.known]
    if unexpected and whole.is_red:
        has_failure = any(result.status == "failed" for result in unexpected)
        return Cell("failed" if has_failure else UNCHECKED, _joined(unexpected), [])
    if len(red) > len(unexpected) or (red and whole.outcome == "xfailed"):
        return Cell("xfailed", _joined(red), [])
    if all(result.status == "skipped" for result in results):
        return Cell("skipped", _joined(results), [])
    return Cell("passed", "", [])


def _joined(results: list[ResultEntry]) -> str:
    return "\n".join(result.message for result in results)


def _message(test: Entry) -> str:
    """The test's own message. That of a known failure is followed by what failed."""
    lines = [test.message]
    if test.outcome == "xfailed":
        for check in test.checks:
            lines.extend(result.message for result in check.results if result.known)
    return "\n".join(lines).strip()
