"""The terminal summary of one run: model by format, then every skip and warning."""

from __future__ import annotations

import re
from collections import Counter
from typing import Iterator, Mapping

from ..results import UNCHECKED
from ..text import printable
from .activity import EXPLAINING, ORIGINAL
from .runs import Entry
from .text import table

_WORDS = {"passed": "ok", "failed": "FAILED", "skipped": "skipped", UNCHECKED: "NOT CHECKED"}
# In lower case, it is a result that a passing test got from `.check`, or an error that it caught.
_WORST_LAST = ("ok", "skipped", "known", "not checked", "failed", "NOT CHECKED", "FAILED")
_MOST_ROWS = 40
_LONGEST_ID = 120


def lines(
    tests: list[Entry], formats: Mapping[str, str | None], order: list[str], verbose: bool
) -> list[str]:
    """`formats` has the format in each test's id, if any. `order` is that of the columns."""
    rows: dict[str, dict[str, str]] = {}
    notes: Counter[str] = Counter()
    counts: Counter[str] = Counter()
    warned: dict[str, dict[str, None]] = {}
    for test in sorted(tests, key=lambda test: test.id.partition("::")[0]):
        for row, column, word, note in _cells(test, formats[test.id]):
            if column:
                cells = rows.setdefault(row, {})
                cells[column] = max(cells.get(column, "ok"), word, key=_WORST_LAST.index)
            counts[word] += 1
            notes.update([note] if note else [])
        for one in (warning for check in test.checks for warning in check.warnings):
            warned.setdefault(str(one), {})[test.id] = None
    if not counts:
        return []
    shows_all = verbose or len(rows) <= _MOST_ROWS
    shown = {row: cells for row, cells in rows.items() if shows_all or {*cells.values()} != {"ok"}}
    used = dict.fromkeys(column for cells in shown.values() for column in cells)
    columns = sorted(used, key=lambda column: [*order, column.split()[0]].index(column.split()[0]))
    body = [
        [_short(row), *(cells.get(column, "-") for column in columns)]
        for row, cells in shown.items()
    ]
    totals = ", ".join(f"{counts[word]} {word}" for word in _WORST_LAST if counts[word])
    if len(shown) < len(rows):
        totals += f" ({len(rows) - len(shown)} models with only ok are shown by -v)"
    remarks = [printable(note) + f" ({count} times)" * (count > 1) for note, count in notes.items()]
    for warning, ids in warned.items():
        first, *others = ids
        more = f" and {len(others)} more" if others else ""
        places = list(ids) if verbose else [_short(first) + more]
        remarks += [printable(f"warning in {place}: {warning}") for place in places]
    return [*(table([["model", *columns], *body]) if body else []), *remarks, f"checks: {totals}"]


def times(seconds: Mapping[str, list[dict[str, float]]], order: list[str]) -> list[str]:
    """`seconds` has, for each test, the time that the parts of each of its checks took."""
    rows = {
        _short(id) + f" #{number}" * (len(seconds[id]) > 1): parts
        for id in sorted(seconds, key=lambda id: id.partition("::")[0])
        for number, parts in enumerate(seconds[id], 1)
        if parts
    }
    used = dict.fromkeys(part for parts in rows.values() for part in parts)
    columns = [one for one in dict.fromkeys([ORIGINAL, *order, *used]) if one in used]
    columns.sort(key=lambda column: column == EXPLAINING)
    body = [
        [row, *(f"{parts[one]:.2f}" if one in parts else "-" for one in columns)]
        for row, parts in rows.items()
    ]
    return [*table([["seconds", *columns], *body]), ""] if body else []


def _short(id: str) -> str:
    half = _LONGEST_ID // 2
    return id if len(id) <= _LONGEST_ID else f"{id[: half - 3]}...{id[-half:]}"


def _cells(test: Entry, format: str | None) -> Iterator[tuple[str, str, str, str | None]]:
    """Row, column, word and note for each result. A test skipped whole has no column."""
    row = _without_format(test.id, format)
    if not test.checks and test.outcome == "skipped":
        yield row, format or "", "skipped", f"skipped: {test.message}"
    for number, check in enumerate(test.checks, 1):
        label = f"{row} #{number} {check.model}" if len(test.checks) > 1 else row
        devices = {result.device for result in check.results}
        for result in check.results:
            place = [f"on {result.device}"] if len(devices) > 1 else []
            place += [f"in {result.load_in}"] if result.load_in else []
            word = "known" if result.known else _WORDS[result.status]
            word = word if test.outcome in ("failed", "error") else word.lower()
            note = result.message if word == "skipped" else None
            yield label, " ".join([result.format, *place]), word, note


def _without_format(nodeid: str, format: str | None) -> str:
    """The tests that `tf_formats` made of one function share a row."""
    if format is None:
        return nodeid
    name = re.escape(format)
    return re.sub(rf"\[{name}\]$|(?<=\[){name}-|-{name}(?=[-\]])", "", nodeid, count=1)
