"""What the running check is doing, and how long each of its parts has taken."""

from __future__ import annotations

import contextlib
import contextvars
import sys
import time
from dataclasses import dataclass, field
from typing import Callable, Iterator

from ..text import printable

# The names of the two parts of a check that belong to no format.
ORIGINAL = "original"
EXPLAINING = "explaining"


def _print(news: str) -> None:
    print(news, file=sys.stderr, flush=True)


@dataclass
class Activity:
    """The progress of one check. The functions below update that of the running check."""

    #: Shows the user news that cannot wait for the report.
    tell: Callable[[str], None] = field(default=_print)
    #: The present step, as the status line shows it.
    doing: str = "starting"
    #: True while something else writes to the terminal, so that the status line must not.
    is_hidden: bool = False
    #: The time spent on each format, and on each other part of the check.
    seconds: dict[str, float] = field(default_factory=dict)


_running: contextvars.ContextVar[Activity] = contextvars.ContextVar("activity")


def _current() -> Activity:
    """The activity that is being recorded. Outside `recorded`, a new one that nobody reads."""
    return _running.get(Activity())


@contextlib.contextmanager
def recorded(tell: Callable[[str], None] = _print) -> Iterator[Activity]:
    """Records the block in a new `Activity`."""
    activity = Activity(tell)
    token = _running.set(activity)
    try:
        yield activity
    finally:
        _running.reset(token)


def tell(news: str) -> None:
    """Shows the user a line at once."""
    _current().tell(f"tfcompat: {printable(news)}")


def begin(doing: str) -> None:
    """Sets the step that the status line shows."""
    _current().doing = doing


def spent(part: str, seconds: float) -> None:
    """Adds to the time that a part of the check has taken."""
    totals = _current().seconds
    totals[part] = totals.get(part, 0.0) + seconds


@contextlib.contextmanager
def timed(part: str, doing: str) -> Iterator[None]:
    """Shows the block as the step `doing`, and adds its time to `part`.

    Steps inside the block, such as the saves of an experiment, are neither shown nor timed apart.
    """
    begin(doing)
    start = time.perf_counter()
    try:
        with recorded(_current().tell):
            yield
    finally:
        spent(part, time.perf_counter() - start)
