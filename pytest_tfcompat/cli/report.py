"""`report`: merges the reports of several runs into one matrix."""

from __future__ import annotations

import argparse
from pathlib import Path
from typing import Any

from ..results import UsageError

_STYLES = {".md": "markdown", ".html": "html", ".htm": "html"}


def add_to(commands: Any) -> None:
    parser = commands.add_parser("report", help="merge --tf-report files into one matrix")
    parser.add_argument("files", type=Path, nargs="+", metavar="FILE")
    styles, default = ["terminal", "markdown", "html"], "by the ending of --output, else terminal"
    parser.add_argument("--format", type=str.lower, choices=styles, help=f"default: {default}")
    parser.add_argument("-o", "--output", type=Path, help="write here instead of printing")
    parser.set_defaults(run=run)


def run(options: argparse.Namespace) -> int:
    from ..report import html, markdown, runs, terminal
    from ..report.matrix import Matrix

    by_ending = _STYLES.get(options.output.suffix.lower()) if options.output else None
    styles = {"terminal": terminal, "markdown": markdown, "html": html}
    style = styles[options.format or by_ending or "terminal"]
    text = style.render(Matrix([runs.read(file) for file in options.files]))
    if options.output is None:
        print(text, end="")
    elif options.output.resolve() in [file.resolve() for file in options.files]:
        raise UsageError(f"--output would overwrite the report {options.output}")
    else:
        runs.write_whole(options.output, text)
    return 0
