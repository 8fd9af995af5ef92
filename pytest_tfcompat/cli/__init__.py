"""The commands of `python -m pytest_tfcompat`, one file each.

To add one, write a module with `HELP`, `add_arguments(parser)` and `run(options)`, which returns
the exit code, and list it in `_COMMANDS`. Import its check inside `run`, so that `--help` and the
other commands need no TensorFlow.
"""

from __future__ import annotations

import argparse
import sys

from ..errors import blame
from ..results import PluginError, UsageError
from ..versions import __version__
from . import compare, report, repro, verify

_COMMANDS = {"verify": verify, "repro": repro, "compare": compare, "report": report}


def main(arguments: list[str] | None = None) -> int:
    """Run the command that `arguments`, or else the command line, names, and return its exit code.

    The code is 0 if all is well, 1 for a failure, 2 if the check could not be made, and 3 for a
    fault of the plugin's.
    """
    options = _make_parser().parse_args(arguments)
    try:
        with blame.naming_own_faults():
            return int(options.run(options))
    except UsageError as error:
        print(f"error: {error}", file=sys.stderr)
        return 2
    except PluginError as error:
        print(f"error: {error}", file=sys.stderr)
        return 3


def _make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m pytest_tfcompat")
    parser.add_argument("--version", action="version", version=__version__)
    subparsers = parser.add_subparsers(required=True, dest="command")
    for name, command in _COMMANDS.items():
        subparser = subparsers.add_parser(name, help=command.HELP)
        command.add_arguments(subparser)
        subparser.set_defaults(run=command.run)
    return parser
