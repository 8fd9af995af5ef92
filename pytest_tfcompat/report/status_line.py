"""A line below the cursor that says what a slow check is doing. Only a terminal gets it."""

from __future__ import annotations

import contextlib
import os
import threading
import time
from typing import Iterator

from ..text import printable
from .activity import Activity

#: A check that ends within this time shows no line.
_QUIET_SECONDS = 3.0
_REDRAW_SECONDS = 0.5

#: Saves the cursor's place, and moves to the start of the line below. It first moves down and up
#: again, since moving down from the screen's last line scrolls, which would shift the saved place.
_GO_BELOW = "\x1bD\x1bM\x1b7\x1bD\r"
_ERASE_REST = "\x1b[K"
_COME_BACK = "\x1b8"


@contextlib.contextmanager
def showing(activity: Activity, terminal: int | None) -> Iterator[None]:
    """Shows the line on the file descriptor `terminal` during the block, and then erases it."""
    if terminal is None or not os.isatty(terminal) or os.environ.get("TERM", "dumb") == "dumb":
        yield
        return
    finished = threading.Event()
    thread = threading.Thread(target=_draw_until, args=(finished, activity, terminal), daemon=True)
    thread.start()
    try:
        yield
    finally:
        finished.set()
        thread.join()


def _draw_until(finished: threading.Event, activity: Activity, terminal: int) -> None:
    start = time.monotonic()
    if finished.wait(_QUIET_SECONDS):
        return
    with contextlib.suppress(OSError):  # A terminal that was closed must not fail the check.
        while not finished.is_set():
            if not activity.is_hidden:
                _draw(terminal, f"tfcompat: {time.monotonic() - start:.0f} s, {activity.doing}")
            finished.wait(_REDRAW_SECONDS)
        _draw(terminal, "")


def _draw(terminal: int, text: str) -> None:
    # The text is made ASCII and cut to fit, since a line that wraps could not be erased.
    width = (os.get_terminal_size(terminal).columns or 80) - 1
    shown = printable(text).encode("ascii", "backslashreplace").decode()[:width]
    os.write(terminal, f"{_GO_BELOW}{shown}{_ERASE_REST}{_COME_BACK}".encode())
