"""What the commands that make a check have in common: its progress, report and exit code."""

from __future__ import annotations

from typing import Callable

from ..report import activity, status_line
from ..results import Report

#: For the help of an option that names an interpreter.
PLACES = "another Python, environment or TensorFlow version"


def run_and_print(check: Callable[[], Report]) -> int:
    """Returns the exit code."""
    with activity.recorded() as current, status_line.showing(current, terminal=1):
        report = check()
    print(report)
    if report.failures:
        return 1
    return 0 if report.ok else 2
