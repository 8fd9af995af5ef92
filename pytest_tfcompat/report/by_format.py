"""The terminal summary of one run: a table of models by format, then every skip and warning."""

from __future__ import annotations

import re
from collections import Counter
from typing import Iterable, Iterator, Mapping, NamedTuple

from ..results import UNCHECKED
from ..text import printable
from .activity import EXPLAINING, ORIGINAL
from .runs import Entry, ResultEntry
from .text import table

#: The word for each status of a result.
_WORDS = {"passed": "ok", "failed": "FAILED", "skipped": "skipped", UNCHECKED: "NOT CHECKED"}
#: Every word that a cell can hold. A failure in lower case did not fail its test: the test got the
#: result from `.check`, or caught the error.
_WORST_LAST = ("ok", "skipped", "known", "not checked", "failed", "NOT CHECKED", "FAILED")
#: A longer table leaves out the rows that hold only "ok", except with -v.
_MOST_ROWS = 40
_LONGEST_ID = 120


class _Cell(NamedTuple):
    """What one result adds to the summary."""

    row: str
    #: Empty for a test that was skipped as a whole, and has no format in its id.
    column: str
    word: str
    #: A line for below the table.
    note: str | None


def lines(
    tests: list[Entry], formats: Mapping[str, str | None], order: list[str], verbose: bool
) -> list[str]:
    """The lines of the summary.

    `formats` maps the id of each test to the format that the id names, if it names one. `order`
    lists the formats in the order of their columns.
    """
    tests = sorted(tests, key=lambda test: _file_of(test.id))
    cells: list[_Cell] = []
    for test in tests:
        cells.extend(_cells(test, formats[test.id]))
    if not cells:
        return []
    rows = _worst_words(cells)
    shown_rows = rows
    if not verbose and len(rows) > _MOST_ROWS:
        shown_rows = {row: words for row, words in rows.items() if set(words.values()) != {"ok"}}
    return [
        *_table_lines(shown_rows, order),
        *_note_lines(cells),
        *_warning_lines(tests, verbose),
        _totals_line(cells, hidden_rows=len(rows) - len(shown_rows)),
    ]


def _cells(test: Entry, format: str | None) -> Iterator[_Cell]:
    test_row = _without_format(test.id, format)
    if not test.checks and test.outcome == "skipped":
        yield _Cell(test_row, format or "", "skipped", f"skipped: {test.message}")
    for number, check in enumerate(test.checks, 1):
        row = test_row
        if len(test.checks) > 1:
            row += f" #{number} {check.model}"
        devices = {result.device for result in check.results}
        for result in check.results:
            word = _word(result, test)
            note = result.message if word == "skipped" else None
            yield _Cell(row, _column(result, names_device=len(devices) > 1), word, note)


def _without_format(test_id: str, format: str | None) -> str:
    """Removes the format from an id, so that the tests which `tf_formats` made share one row."""
    if format is None:
        return test_id
    name = re.escape(format)
    return re.sub(rf"\[{name}\]$|(?<=\[){name}-|-{name}(?=[-\]])", "", test_id, count=1)


def _column(result: ResultEntry, names_device: bool) -> str:
    column = result.format
    if names_device:
        column += f" on {result.device}"
    if result.load_in:
        column += f" in {result.load_in}"
    return column


def _word(result: ResultEntry, test: Entry) -> str:
    if result.known:
        return "known"
    word = _WORDS[result.status]
    if test.outcome in ("failed", "error"):
        return word
    return word.lower()


def _worst_words(cells: list[_Cell]) -> dict[str, dict[str, str]]:
    """The word to show, by row and column. Where results share a place, the worst one shows."""
    rows: dict[str, dict[str, str]] = {}
    for cell in cells:
        if cell.column:
            words = rows.setdefault(cell.row, {})
            words[cell.column] = max(words.get(cell.column, "ok"), cell.word, key=_WORST_LAST.index)
    return rows


def _table_lines(rows: dict[str, dict[str, str]], order: list[str]) -> list[str]:
    if not rows:
        return []

    def position(column: str) -> int:
        format = column.split()[0]
        return order.index(format) if format in order else len(order)

    columns = sorted(_all_keys(rows.values()), key=position)
    body = []
    for row, words in rows.items():
        body.append([_shortened(row), *(words.get(column, "-") for column in columns)])
    return table([["model", *columns], *body])


def _note_lines(cells: list[_Cell]) -> Iterator[str]:
    counts = Counter(cell.note for cell in cells if cell.note)
    for note, count in counts.items():
        if count > 1:
            yield f"{printable(note)} ({count} times)"
        else:
            yield printable(note)


def _warning_lines(tests: list[Entry], verbose: bool) -> Iterator[str]:
    """Yields one line for each warning, or with -v, one for each test that has it."""
    ids_by_warning: dict[str, list[str]] = {}
    for test in tests:
        for check in test.checks:
            for warning in check.warnings:
                ids_by_warning.setdefault(str(warning), []).append(test.id)
    for text, repeated_ids in ids_by_warning.items():
        ids = list(dict.fromkeys(repeated_ids))
        if verbose:
            places = ids
        elif len(ids) == 1:
            places = [_shortened(ids[0])]
        else:
            places = [f"{_shortened(ids[0])} and {len(ids) - 1} more"]
        for place in places:
            yield printable(f"warning in {place}: {text}")


def _totals_line(cells: list[_Cell], hidden_rows: int) -> str:
    counts = Counter(cell.word for cell in cells)
    totals = ", ".join(f"{counts[word]} {word}" for word in _WORST_LAST if counts[word])
    if hidden_rows:
        totals += f" ({hidden_rows} models with only ok are shown by -v)"
    return f"checks: {totals}"


def times(seconds: Mapping[str, list[dict[str, float]]], order: list[str]) -> list[str]:
    """The lines of a table of how long each part of each check took.

    `seconds` maps the id of each test to the `Activity.seconds` of each of its checks. `order`
    lists the formats in the order of their columns.
    """
    rows = _timed_checks(seconds)
    if not rows:
        return []
    parts = _all_keys(rows.values())
    columns = [part for part in dict.fromkeys([ORIGINAL, *order, *parts]) if part in parts]
    columns.sort(key=lambda column: column == EXPLAINING)  # That column goes last.
    body = []
    for row, seconds_by_part in rows.items():
        texts = {part: f"{duration:.2f}" for part, duration in seconds_by_part.items()}
        body.append([row, *(texts.get(column, "-") for column in columns)])
    return [*table([["seconds", *columns], *body]), ""]


def _timed_checks(seconds: Mapping[str, list[dict[str, float]]]) -> dict[str, dict[str, float]]:
    """The times of each check that has some, by the title of its row."""
    rows = {}
    for test_id in sorted(seconds, key=_file_of):
        checks = seconds[test_id]
        for number, seconds_by_part in enumerate(checks, 1):
            if not seconds_by_part:
                continue
            row = _shortened(test_id)
            if len(checks) > 1:
                row += f" #{number}"
            rows[row] = seconds_by_part
    return rows


def _all_keys(rows: Iterable[Mapping[str, object]]) -> list[str]:
    """The columns that these rows use, in the order in which they first appear."""
    keys: dict[str, object] = {}
    for row in rows:
        keys.update(row)
    return list(keys)


def _file_of(test_id: str) -> str:
    return test_id.partition("::")[0]


def _shortened(test_id: str) -> str:
    if len(test_id) <= _LONGEST_ID:
        return test_id
    half = _LONGEST_ID // 2
    return f"{test_id[: half - 3]}...{test_id[-half:]}"
