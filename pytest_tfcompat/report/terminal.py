"""The matrix as plain text."""

from __future__ import annotations

from ..text import printable
from .matrix import Matrix
from .text import table


def render(matrix: Matrix) -> str:
    heads = [
        ["test", *(f"TF {one.tensorflow}" for one in matrix.columns)],
        ["", *(one.keras and f"Keras {one.keras}" for one in matrix.columns)],
    ]
    body = [
        [test, *(cells[one].word if one in cells else "-" for one in matrix.columns)]
        for test, cells in matrix.rows.items()
    ]
    lines = [*table(heads + body), ""]
    lines += [printable(f"{one.title}: {matrix.totals(one)}") for one in matrix.columns]
    for test, column, cell in matrix.red_cells():
        lines += ["", printable(f"{test} on {column.title}: {cell.word}")]
        lines += [f"  {printable(line)}" for line in cell.message.splitlines()]
    if matrix.warnings():
        lines.append("")
    for test, column, warning in matrix.warnings():
        lines.append(printable(f"warning in {test} on {column.title}: {warning}"))
    return "\n".join(lines) + "\n"
