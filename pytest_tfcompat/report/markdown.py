"""The matrix as Markdown, for a pull request or a CI job's summary."""

from __future__ import annotations

import html
import re

from ..text import printable
from .cells import Cell
from .matrix import Matrix

#: The characters that Markdown gives a meaning. An underscore inside a word is no emphasis, and
#: test names are full of those, so they are not escaped.
_MARKUP = re.compile(r"[\\`*\[\]|~#!$@]|(?<![^\W_])_|_(?![^\W_])")


def render(matrix: Matrix) -> str:
    lines = []
    for test_id, column in matrix.newly_broken.items():
        lines.append(f"- **Newly broken** on {escape(column.title)}: {escape(test_id)}")
    if lines:
        lines.append("")
    lines += [*_table(matrix), ""]
    for column in matrix.columns:
        lines.append(f"- {escape(column.title)}: {matrix.totals(column)}")
    for test_id, column, cell in matrix.red_cells():
        lines += ["", f"### {escape(test_id)} on {escape(column.title)}: {cell.word}", ""]
        # The message is an indented code block, since nothing in its text can close one.
        lines += [f"    {printable(line)}" for line in cell.message.splitlines()]
    warnings = matrix.warnings()
    if warnings:
        lines += ["", "### Warnings", ""]
    for test_id, column, warning in warnings:
        lines.append(f"- {escape(test_id)} on {escape(column.title)}: {escape(warning)}")
    return "\n".join(lines) + "\n"


def escape(text: str) -> str:
    """Makes any text show literally, on one line."""
    return _MARKUP.sub(r"\\\g<0>", html.escape(printable(text), quote=False))


def _table(matrix: Matrix) -> list[str]:
    heads = ["test", *(escape(column.title) for column in matrix.columns)]
    lines = [_row(heads), _row(["---"] * len(heads))]
    for test_id, cells in matrix.rows.items():
        words = [_word(cells.get(column)) for column in matrix.columns]
        lines.append(_row([escape(test_id), *words]))
    return lines


def _word(cell: Cell | None) -> str:
    if cell is None:
        return "-"
    if cell.is_red:
        return f"**{cell.word}**"
    return cell.word


def _row(cells: list[str]) -> str:
    return f"| {' | '.join(cells)} |"
