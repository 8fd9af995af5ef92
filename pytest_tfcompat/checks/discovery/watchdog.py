"""Ends a check that takes too long in this process. pytest-timeout guards only the tests."""

from __future__ import annotations

import contextlib
import signal
import threading
from typing import Any, Iterator


class OutOfTime(BaseException):
    """No `Exception`, which a check would hold against the model."""


@contextlib.contextmanager
def limited_to(seconds: float) -> Iterator[None]:
    """Without effect on Windows and outside the main thread, where no alarm can be set."""
    if (
        not hasattr(signal, "setitimer")
        or threading.current_thread() is not threading.main_thread()
    ):
        yield
        return

    def expire(*_: Any) -> None:
        raise OutOfTime(f"its check took over {seconds:g}s; --tf-timeout gives it more time")

    handler = signal.signal(signal.SIGALRM, expire)
    timer = signal.setitimer(signal.ITIMER_REAL, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, *timer)
        signal.signal(signal.SIGALRM, handler)
