"""A line below the cursor that says what a slow check is doing. Only a terminal gets it."""

from __future__ import annotations

import contextlib
import os
import threading
import time
from typing import Iterator

from ..text import printable
from .activity import Activity

_QUIET_SECONDS, _REDRAW_SECONDS = 3.0, 0.5
# Down and up again first: on the screen's last line that scrolls, and would move a saved cursor.
_GO_BELOW, _COME_BACK, _ERASE_REST = "\x1bD\x1bM\x1b7\x1bD\r", "\x1b8", "\x1b[K"


@contextlib.contextmanager
def showing(activity: Activity, terminal: int | None) -> Iterator[None]:
    """`terminal` is a file descriptor. The line is gone when the block ends."""
    if terminal is None or not os.isatty(terminal) or os.environ.get("TERM", "dumb") == "dumb":
        yield
        return
    over = threading.Event()
    drawer = threading.Thread(target=_draw_until, args=(over, activity, terminal), daemon=True)
    drawer.start()
    try:
        yield
    finally:
        over.set()
        drawer.join()


def _draw_until(over: threading.Event, activity: Activity, terminal: int) -> None:
    start = time.monotonic()
    if over.wait(_QUIET_SECONDS):
        return
    with contextlib.suppress(OSError):  # The terminal was closed, which must not fail the check.
        while not over.is_set():
            if not activity.is_hidden:
                _draw(terminal, f"tfcompat: {time.monotonic() - start:.0f} s, {activity.doing}")
            over.wait(_REDRAW_SECONDS)
        _draw(terminal, "")


def _draw(terminal: int, text: str) -> None:
    # In ASCII and cut to fit, since a line that wraps could not be erased.
    width = (os.get_terminal_size(terminal).columns or 80) - 1
    shown = printable(text).encode("ascii", "backslashreplace").decode()[:width]
    os.write(terminal, f"{_GO_BELOW}{shown}{_ERASE_REST}{_COME_BACK}".encode())
