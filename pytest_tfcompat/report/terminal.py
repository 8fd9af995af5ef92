"""The matrix as plain text."""

from __future__ import annotations

from ..text import printable
from .matrix import Matrix
from .text import table


def render(matrix: Matrix) -> str:
    lines = []
    for test_id, column in matrix.newly_broken.items():
        lines.append(printable(f"newly broken on {column.title}: {test_id}"))
    if lines:
        lines.append("")
    lines += [*_table(matrix), ""]
    for column in matrix.columns:
        lines.append(printable(f"{column.title}: {matrix.totals(column)}"))
    for test_id, column, cell in matrix.red_cells():
        lines += ["", printable(f"{test_id} on {column.title}: {cell.word}")]
        lines += [f"  {printable(line)}" for line in cell.message.splitlines()]
    warnings = matrix.warnings()
    if warnings:
        lines.append("")
    for test_id, column, warning in warnings:
        lines.append(printable(f"warning in {test_id} on {column.title}: {warning}"))
    return "\n".join(lines) + "\n"


def _table(matrix: Matrix) -> list[str]:
    rows = [
        ["test", *(column.heads[0] for column in matrix.columns)],
        ["", *(column.heads[1] for column in matrix.columns)],
    ]
    for test_id, cells in matrix.rows.items():
        words = {column: cell.word for column, cell in cells.items()}
        rows.append([test_id, *(words.get(column, "-") for column in matrix.columns)])
    return table(rows)
