"""`repro`: writes the smallest script that shows a bundle's failure."""

from __future__ import annotations

import argparse
import sys
from pathlib import Path
from typing import Any


def add_to(commands: Any) -> None:
    parser = commands.add_parser("repro", help="write the smallest script that shows a failure")
    parser.add_argument("bundle", type=Path, help="the folder of a failed check")
    parser.add_argument("--format", help="the failure's format; default: the first that failed")
    parser.add_argument("-o", "--output", type=Path, help="write here instead of printing")
    parser.set_defaults(run=run)


def run(options: argparse.Namespace) -> int:
    from ..checks import repro
    from ..report import runs

    try:
        text = repro.script(options.bundle, options.format)
    except repro.NotReproduced as reason:
        print(f"no script: {reason}", file=sys.stderr)
        return 1
    if options.output is None:
        print(text, end="")
    else:
        runs.write_whole(options.output.expanduser(), text)
    return 0
