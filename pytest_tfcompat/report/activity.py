"""What the running check is doing, and how long each of its parts has taken."""

from __future__ import annotations

import contextlib
import contextvars
import sys
import time
from dataclasses import dataclass, field
from typing import Callable, Iterator

from ..text import printable

#: The parts of a check that belong to no format.
ORIGINAL, EXPLAINING = "original", "explaining"


def _print(news: str) -> None:
    print(news, file=sys.stderr, flush=True)


@dataclass
class Activity:
    #: Gives the user news at once, where it cannot wait for the report.
    tell: Callable[[str], None] = field(default=_print)
    doing: str = "starting"
    #: While something else writes to the terminal.
    is_hidden: bool = False
    #: By format, or by another part of the check.
    seconds: dict[str, float] = field(default_factory=dict)


_current: contextvars.ContextVar[Activity] = contextvars.ContextVar("activity")


@contextlib.contextmanager
def recorded(tell: Callable[[str], None] = _print) -> Iterator[Activity]:
    activity = Activity(tell)
    token = _current.set(activity)
    try:
        yield activity
    finally:
        _current.reset(token)


def tell(news: str) -> None:
    _current.get(Activity()).tell(f"tfcompat: {printable(news)}")


def begin(doing: str) -> None:
    _current.get(Activity()).doing = doing


def spent(part: str, seconds: float) -> None:
    totals = _current.get(Activity()).seconds
    totals[part] = totals.get(part, 0.0) + seconds


@contextlib.contextmanager
def timed(part: str, doing: str) -> Iterator[None]:
    """Steps inside the block, such as the saves of an experiment, count as this part alone."""
    begin(doing)
    start = time.perf_counter()
    try:
        with recorded(_current.get(Activity()).tell):
            yield
    finally:
        spent(part, time.perf_counter() - start)
