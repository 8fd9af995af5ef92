"""`report`: merges the reports of several runs into one matrix."""

from __future__ import annotations

import argparse
from pathlib import Path

from ..results import UsageError

HELP = "merge --tf-report files into one matrix"
_FORMAT_BY_SUFFIX = {".md": "markdown", ".html": "html", ".htm": "html"}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("files", type=Path, nargs="+", metavar="FILE")
    parser.add_argument(
        "--format",
        type=str.lower,
        choices=["terminal", "markdown", "html"],
        help="default: by the ending of --output, else terminal",
    )
    parser.add_argument("-o", "--output", type=Path, help="write here instead of printing")


def run(options: argparse.Namespace) -> int:
    from ..report import html, markdown, runs, terminal
    from ..report.matrix import Matrix

    renderers = {"terminal": terminal, "markdown": markdown, "html": html}
    renderer = renderers[options.format or _default_format(options.output)]
    matrix = Matrix([runs.read(file) for file in options.files])
    text = renderer.render(matrix)

    if options.output is None:
        print(text, end="")
    elif options.output.resolve() in [file.resolve() for file in options.files]:
        raise UsageError(f"--output would overwrite the report {options.output}")
    else:
        runs.write_whole(options.output, text)
    return 0


def _default_format(output: Path | None) -> str:
    if output is None:
        return "terminal"
    return _FORMAT_BY_SUFFIX.get(output.suffix.lower(), "terminal")
