"""What the commands that make a check have in common: its progress, report and exit code."""

from __future__ import annotations

from typing import Callable

from ..report import activity, status_line
from ..results import Report

#: The help text for an option that names an interpreter.
INTERPRETER_HELP = "another Python, environment or TensorFlow version"
_STDOUT_DESCRIPTOR = 1


def run_and_print(check: Callable[[], Report]) -> int:
    """Run the check under a status line, print its report, and return the exit code."""
    with activity.recorded() as current, status_line.showing(current, terminal=_STDOUT_DESCRIPTOR):
        report = check()
    print(report)
    if report.failures:
        return 1
    if not report.ok:
        return 2
    return 0
