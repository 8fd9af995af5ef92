"""Lays out text for the terminal, whatever characters it holds."""

from __future__ import annotations

import textwrap
from typing import Iterable, Sequence

from ..text import printable

#: The columns that a summary fits in.
WIDTH = 100


def table(rows: Sequence[Sequence[str]]) -> list[str]:
    """One line for each row, with the cells made printable and aligned in columns."""
    printable_rows = [list(map(printable, row)) for row in rows]
    widths = [max(map(len, column)) for column in zip(*printable_rows)]
    lines = []
    for row in printable_rows:
        padded = [cell.ljust(width) for cell, width in zip(row, widths)]
        lines.append("  ".join(padded).rstrip())
    return lines


def wrapped(lines: Iterable[str]) -> list[str]:
    """The lines made printable, and continued with an indent where they pass `WIDTH`."""
    # A path or a name stays in one piece, so that it can be copied.
    wrapper = textwrap.TextWrapper(
        WIDTH, subsequent_indent="    ", break_long_words=False, break_on_hyphens=False
    )
    return [part for line in lines for part in wrapper.wrap(printable(line)) or [""]]


def shortened(text: str, width: int) -> str:
    """The text, less its middle if it is longer than `width`."""
    if len(text) <= width:
        return text
    half = width // 2
    return f"{text[: half - 3]}...{text[-half:]}"
