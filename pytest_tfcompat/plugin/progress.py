"""Shows the user what a running check is doing, although pytest captures its output."""

from __future__ import annotations

import contextlib
import functools
import os
import sys
from typing import TYPE_CHECKING, Iterator

import pytest

if TYPE_CHECKING:
    from ..report.activity import Activity

#: A file descriptor of the terminal. It is absent if no status line is to be drawn.
_TERMINAL = pytest.StashKey[int]()
_LATEST_ACTIVITY: pytest.StashKey[Activity] = pytest.StashKey()


def remember_terminal(config: pytest.Config) -> None:
    """Keep a descriptor of the terminal, for the status line.

    Call this while pytest configures: its capture is suspended then, so stdout is the real one.
    """
    # Without capture, what the tests print would mix with the status line.
    is_captured = config.getoption("capture", "no") != "no"
    if os.isatty(1) and is_captured and not hasattr(config, "workerinput"):
        descriptor = os.dup(1)
        config.stash[_TERMINAL] = descriptor
        config.add_cleanup(lambda: os.close(descriptor))


def set_hidden(config: pytest.Config, is_hidden: bool) -> None:
    """Hide the status line of the running check, or show it again."""
    if _LATEST_ACTIVITY in config.stash:
        config.stash[_LATEST_ACTIVITY].is_hidden = is_hidden


@contextlib.contextmanager
def capture_suspended(config: pytest.Config) -> Iterator[None]:
    """Let what the block prints reach the user at once. The status line is hidden meanwhile."""
    from .. import internals

    capture = config.pluginmanager.getplugin("capturemanager")
    suspend_capture = internals.PAST_CAPTURE.get(capture, contextlib.nullcontext)
    set_hidden(config, True)
    try:
        with suspend_capture():
            yield
    finally:
        set_hidden(config, False)


def tell(config: pytest.Config, news: str) -> None:
    """Print a line that cannot wait for the report."""
    with capture_suspended(config):
        # xdist passes on only the stderr of its workers.
        print(f"\n{news}", file=sys.stderr, flush=True)


@contextlib.contextmanager
def shown(config: pytest.Config) -> Iterator[Activity]:
    """Record the activity of the check in the block, and show it on the status line."""
    from ..report import activity, status_line

    terminal = config.stash.get(_TERMINAL, None)
    recording = activity.recorded(functools.partial(tell, config))
    with recording as current, status_line.showing(current, terminal):
        config.stash[_LATEST_ACTIVITY] = current
        yield current
