"""The matrix as Markdown, for a pull request or a CI job's summary."""

from __future__ import annotations

import html
import re

from ..text import printable
from .matrix import Cell, Matrix


def render(matrix: Matrix) -> str:
    heads = ["test", *(escape(column.title) for column in matrix.columns)]
    lines = [_row(heads), _row(["---"] * len(heads))]
    for test, cells in matrix.rows.items():
        lines.append(_row([escape(test), *(_word(cells.get(one)) for one in matrix.columns)]))
    lines.append("")
    lines += [f"- {escape(column.title)}: {matrix.totals(column)}" for column in matrix.columns]
    for test, column, cell in matrix.red_cells():
        lines += ["", f"### {escape(test)} on {escape(column.title)}: {cell.word}", ""]
        # An indented block cannot be closed by anything in the text.
        lines += [f"    {printable(line)}" for line in cell.message.splitlines()]
    if matrix.warnings():
        lines += ["", "### Warnings", ""]
    for test, column, warning in matrix.warnings():
        lines.append(f"- {escape(test)} on {escape(column.title)}: {escape(warning)}")
    return "\n".join(lines) + "\n"


def escape(text: str) -> str:
    # An underscore inside a word is no emphasis, and test names are full of them.
    markup = r"[\\`*\[\]|~#!$@]|(?<![^\W_])_|_(?![^\W_])"
    return re.sub(markup, r"\\\g<0>", html.escape(printable(text), quote=False))


def _word(cell: Cell | None) -> str:
    if cell is None:
        return "-"
    return f"**{cell.word}**" if cell.is_red else cell.word


def _row(cells: list[str]) -> str:
    return f"| {' | '.join(cells)} |"
