"""`verify`: checks again the bundle of a failed check or of a baseline."""

from __future__ import annotations

import argparse
from pathlib import Path

from ..results import Report
from . import checking

HELP = "load a bundle in a fresh process and compare"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("bundle", type=Path, help="the folder of a failed check or of a baseline")
    parser.add_argument("--formats", help="only these, separated by commas")
    parser.add_argument("--load-in", action="append", help=checking.INTERPRETER_HELP)
    parser.add_argument("--device", help="the device to load on")
    parser.add_argument("--timeout", help="seconds for each load")


def run(options: argparse.Namespace) -> int:
    from ..checks import stored_bundle

    def check() -> Report:
        return stored_bundle.check(
            options.bundle, options.formats, options.load_in, options.device, options.timeout
        )

    return checking.exit_code(checking.run_and_print(check))
