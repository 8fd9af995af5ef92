"""Plain-text tables whose cells can hold anything."""

from __future__ import annotations

from typing import Sequence

from ..text import printable


def table(rows: Sequence[Sequence[str]]) -> list[str]:
    """One line for each row, with the cells made printable and aligned in columns."""
    printable_rows = [list(map(printable, row)) for row in rows]
    widths = [max(map(len, column)) for column in zip(*printable_rows)]
    lines = []
    for row in printable_rows:
        padded = [cell.ljust(width) for cell, width in zip(row, widths)]
        lines.append("  ".join(padded).rstrip())
    return lines
