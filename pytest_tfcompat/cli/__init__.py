"""The commands of `tfcompat`, one file each.

To add one, write a module with `HELP`, `add_arguments(parser)` and `run(options)`, which returns
the exit code, and list it in `_COMMANDS`. Import its check inside `run`, so that `--help` and the
other commands need no TensorFlow.
"""

from __future__ import annotations

import argparse
import os
import sys

from .. import __version__, spelling
from ..errors import blame
from ..results import PluginError, UsageError
from . import check, compare, report, repro, upgrade, verify

_COMMANDS = {
    "check": check,
    "upgrade": upgrade,
    "compare": compare,
    "verify": verify,
    "repro": repro,
    "report": report,
}
#: The exit code of a program that Ctrl-C has ended.
_INTERRUPTED = 130


def console() -> int:
    """Runs `main` as the whole program."""
    # Escape the characters that the terminal's encoding lacks, so that printing never raises.
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    # `python -m` finds a project's modules in the working folder, and a console script does not.
    if os.getcwd() not in sys.path:
        sys.path.insert(0, os.getcwd())
    try:
        return main()
    except KeyboardInterrupt:
        return _INTERRUPTED


def main(arguments: list[str] | None = None) -> int:
    """Run the command that `arguments`, or else the command line, names, and return its exit code.

    The code is 0 if all is well, 1 for a failure, 2 if the check could not be made, and 3 for a
    fault of the plugin's.
    """
    options = _make_parser().parse_args(arguments)
    try:
        with blame.naming_own_faults(), spelling.speaking(spelling.Dialect.FLAGS):
            return int(options.run(options))
    except UsageError as error:
        print(f"error: {error}", file=sys.stderr)
        return 2
    except PluginError as error:
        print(f"error: {error}", file=sys.stderr)
        return 3


def _make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="tfcompat")
    parser.add_argument("--version", action="version", version=__version__)
    subparsers = parser.add_subparsers(required=True, dest="command")
    for name, command in _COMMANDS.items():
        subparser = subparsers.add_parser(name, help=command.HELP)
        command.add_arguments(subparser)
        subparser.set_defaults(run=command.run)
    return parser
