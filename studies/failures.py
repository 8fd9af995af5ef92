"""docs/failures.md: each cause, with the symptoms of the cases that prove it."""

from __future__ import annotations

import ast
import importlib
from pathlib import Path

from pytest_tfcompat.explain.cause import CAUSES

from . import pages

# A cause is defined beside the code that names it.
importlib.import_module("pytest_tfcompat.explain.suspects")
importlib.import_module("pytest_tfcompat.train_step.causes")


def cases_of(id: str) -> list[Path]:
    files = sorted((pages.ROOT / "cases").rglob("test_*.py"))
    return [file for file in files if f'"{id}"' in file.read_text(encoding="utf-8")]


def symptom(file: Path) -> str:
    docstring = ast.get_docstring(ast.parse(file.read_text(encoding="utf-8"))) or ""
    return " ".join(docstring.partition("Symptom:")[2].partition("\n\n")[0].split())


def text() -> str:
    sections = []
    for id, cause in sorted(CAUSES.items()):
        seen = (
            f"- **Symptom** ({pages.case_link(file.relative_to(pages.ROOT).as_posix())}):"
            f" {symptom(file)}"
            for file in cases_of(id)
        )
        fixes = "; or ".join([*(remedy.text for remedy in cause.remedies), cause.fix])
        advice = [f"- **Cause:** {cause.summary}", f"- **Fix:** {fixes}."]
        escaped = [line.replace("__", r"\_\_").replace(" **kw", r" \*\*kw") for line in advice]
        sections.append("\n".join([f"## {id}", "", *escaped, *seen]))
    return "\n\n".join(sections)


if __name__ == "__main__":
    pages.write("failures.md", text())
