"""Markdown tables, and the part of a page that a script owns."""

from __future__ import annotations

from pathlib import Path
from typing import Iterable, Sequence

ROOT = Path(__file__).parent.parent
_MARK = "<!-- Generated from here on. -->"


def table(heads: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = [heads, ["---"] * len(heads), *rows]
    return "\n".join(f"| {' | '.join(map(str, line))} |" for line in lines)


def with_generated(page: str, text: str) -> str:
    """The page as it is up to its mark, and then `text`."""
    written = (ROOT / "docs" / page).read_text(encoding="utf-8").partition(_MARK)[0]
    return f"{written}{_MARK}\n\n{text}\n"


def write(page: str, text: str) -> None:
    (ROOT / "docs" / page).write_text(with_generated(page, text), encoding="utf-8")


def read_tables(page: str) -> dict[str, list[list[str]]]:
    """The rows of each generated table, with its head first, by the heading above it."""
    generated = (ROOT / "docs" / page).read_text(encoding="utf-8").partition(_MARK)[2]
    tables: dict[str, list[list[str]]] = {}
    heading = ""
    for line in generated.splitlines():
        if line.startswith("#"):
            heading = line.lstrip("# ")
        elif line.startswith("| ") and not line.startswith("| ---"):
            tables.setdefault(heading, []).append(line[2:-2].split(" | "))
    return tables


def case_link(file: str) -> str:
    return f"[{file[len('cases/') : -len('.py')].replace('test_', '', 1)}](../{file})"
