"""The commands, one file each.

To add one, write a module with `add_to(commands)` and `run(options)`, and list it in `_COMMANDS`.
Import its check inside `run`, so that `--help` and the other commands need no TensorFlow.
"""

from __future__ import annotations

import argparse
import sys

from ..errors import blame
from ..results import PluginError, UsageError
from ..versions import __version__
from . import compare, report, repro, verify

_COMMANDS = verify, repro, compare, report


def main(arguments: list[str] | None = None) -> int:
    """Returns 0 if all is well, 1 for a failure, 2 if it could not check, 3 for a plugin fault."""
    options = _parser().parse_args(arguments)
    try:
        with blame.naming_own_faults():
            return int(options.run(options))
    except UsageError as error:
        print(f"error: {error}", file=sys.stderr)
        return 2
    except PluginError as error:
        print(f"error: {error}", file=sys.stderr)
        return 3


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m pytest_tfcompat")
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(required=True, dest="command")
    for command in _COMMANDS:
        command.add_to(commands)
    return parser
