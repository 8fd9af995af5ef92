"""The matrix as one HTML page, which needs no other file and no script."""

from __future__ import annotations

from html import escape

from .cells import Cell, Column
from .matrix import Matrix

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
mark { display: block; background: none; color: #d33; font: bold 12px system-ui, sans-serif }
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
    heads = "".join(_head(column, matrix) for column in matrix.columns)
    rows = "".join(_row(test_id, matrix) for test_id in matrix.rows)
    return f"""{_HEAD}<p>{len(matrix.rows)} tests, {len(matrix.newly_broken)} newly broken,
{len(matrix.red_cells())} red cells. Click a cell for its message.
<label><input type="checkbox" id="only-red"> Only tests that failed or were not checked</label></p>
<table>
<thead><tr><th scope="col">Test</th>{heads}</tr></thead>
<tbody>
{rows}</tbody>
</table>
</html>
"""


def _head(column: Column, matrix: Matrix) -> str:
    return f'<th scope="col">{escape(column.title)}<small>{matrix.totals(column)}</small></th>'


def _row(test_id: str, matrix: Matrix) -> str:
    cells = "".join(_cell(matrix.rows[test_id].get(column)) for column in matrix.columns)
    title = escape(test_id)
    if test_id in matrix.newly_broken:
        title += f"<mark>newly broken on {escape(matrix.newly_broken[test_id].title)}</mark>"
    return f'<tr><th scope="row">{title}</th>{cells}</tr>\n'


def _cell(cell: Cell | None) -> str:
    """The word of a cell. If it has a message or warnings, a click on the word shows them."""
    if cell is None:
        return "<td>-</td>"
    lines = [f"warning: {warning}" for warning in cell.warnings]
    if cell.message:
        lines.insert(0, cell.message)
    content = cell.word
    if lines:
        text = escape("\n".join(lines))
        content = f"<details><summary>{cell.word}</summary><pre>{text}</pre></details>"
    return f'<td class="{cell.outcome}">{content}</td>'
