"""The matrix as one page that needs no other file and no script."""

from __future__ import annotations

from html import escape
from typing import Iterable

from .matrix import Cell, Matrix

_HEAD = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>TensorFlow compatibility</title>
<style>
:root { color-scheme: light dark; font: 14px system-ui, sans-serif }
body { margin: 1.5rem }
table { border-collapse: collapse }
th, td { border: 1px solid #8884; padding: .3rem .6rem; text-align: left; vertical-align: top }
thead th { position: sticky; top: 0; background: Canvas }
tbody th { font: 13px ui-monospace, monospace; overflow-wrap: anywhere; min-width: 22rem }
small { display: block; font-weight: normal; opacity: .75 }
summary { cursor: pointer; white-space: nowrap }
pre { width: min(46rem, 70vw); margin: .4rem 0; white-space: pre-wrap; overflow-wrap: anywhere }
.passed { background: #2a52 }
.xfailed { background: #eb03 }
.failed, .error { background: #e334 }
.unchecked { background: #85e4 }
.failed summary, .error summary, .unchecked summary { font-weight: bold }
.skipped { color: GrayText }
body:has(#only-red:checked) tbody tr:not(:has(.failed, .error, .unchecked)) { display: none }
</style>
<h1>TensorFlow compatibility</h1>
"""


def render(matrix: Matrix) -> str:
    heads = "".join(
        f'<th scope="col">{escape(column.title)}<small>{matrix.totals(column)}</small></th>'
        for column in matrix.columns
    )
    rows = "".join(_row(id, map(cells.get, matrix.columns)) for id, cells in matrix.rows.items())
    return f"""{_HEAD}<p>{len(matrix.rows)} tests, {len(matrix.red_cells())} red cells.
Click a cell for its message.
<label><input type="checkbox" id="only-red"> Only tests that failed or were not checked</label></p>
<table>
<thead><tr><th scope="col">Test</th>{heads}</tr></thead>
<tbody>
{rows}</tbody>
</table>
</html>
"""


def _row(test: str, cells: Iterable[Cell | None]) -> str:
    return f'<tr><th scope="row">{escape(test)}</th>{"".join(map(_cell, cells))}</tr>\n'


def _cell(cell: Cell | None) -> str:
    if cell is None:
        return "<td>-</td>"
    lines = [cell.message, *(f"warning: {warning}" for warning in cell.warnings)]
    text = "\n".join(filter(None, lines))
    details = f"<details><summary>{cell.word}</summary><pre>{escape(text)}</pre></details>"
    return f'<td class="{cell.outcome}">{details if text else cell.word}</td>'
