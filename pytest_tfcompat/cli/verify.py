"""`verify`: checks again the bundle of a failed check or of a baseline."""

from __future__ import annotations

import argparse
from pathlib import Path
from typing import Any

from . import checking


def add_to(commands: Any) -> None:
    parser = commands.add_parser("verify", help="load a bundle in a fresh process and compare")
    parser.add_argument("bundle", type=Path, help="the folder of a failed check or of a baseline")
    parser.add_argument("--formats", help="only these, separated by commas")
    parser.add_argument("--load-in", action="append", help=checking.PLACES)
    parser.add_argument("--device", help="the device to load on")
    parser.add_argument("--timeout", help="seconds for each load")
    parser.set_defaults(run=run)


def run(options: argparse.Namespace) -> int:
    from ..checks import stored_bundle

    arguments = options.bundle, options.formats, options.load_in, options.device, options.timeout
    return checking.run_and_print(lambda: stored_bundle.check(*arguments))
