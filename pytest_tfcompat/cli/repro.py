"""`repro`: writes the smallest script that shows a bundle's failure."""

from __future__ import annotations

import argparse
import sys
from pathlib import Path

HELP = "write the smallest script that shows a failure"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("bundle", type=Path, help="the folder of a failed check")
    parser.add_argument("--format", help="the failure's format; default: the first that failed")
    parser.add_argument("-o", "--output", type=Path, help="write here instead of printing")


def run(options: argparse.Namespace) -> int:
    from ..checks import repro
    from ..report import runs

    try:
        script = repro.script(options.bundle, options.format)
    except repro.NotReproduced as reason:
        print(f"no script: {reason}", file=sys.stderr)
        return 1
    if options.output is None:
        print(script, end="")
    else:
        runs.write_whole(options.output.expanduser(), script)
    return 0
