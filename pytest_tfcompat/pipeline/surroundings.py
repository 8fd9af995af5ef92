"""What surrounds a check: its device, and the process's logs and globals, which it leaves alone."""

from __future__ import annotations

import contextlib
import io
import logging
import os
import re
import tempfile
import warnings
from typing import Iterator

from .. import internals
from ..bundle import references
from ..errors import secrets
from ..isolation.remote import IN_CHILD
from ..results import UsageError
from ..subjects import devices, limits
from ..subjects.state.globals import preserved
from .request import TURN, Request

_INFORMATION = re.compile(rb"I\d{4} |[-\d]+ [\d:.]+: I |WARNING: All log messages before")


@contextlib.contextmanager
def leaving_no_trace(request: Request) -> Iterator[None]:
    if os.environ.get(IN_CHILD):
        raise UsageError(
            "a module that defines the model runs a check when it is imported:"
            ' put the check in a function, or under `if __name__ == "__main__":`'
        )
    internals.require()
    alive = references.kept_alive(request.isolation == "none")
    placed = devices.placed_on(request.device, is_named=request.named_device is not None)
    limited = limits.in_callers_process(request.timeout)
    with TURN, secrets.guarding(), preserved(), quiet(), alive, placed, limited:
        yield


@contextlib.contextmanager
def quiet(level: int = logging.WARNING) -> Iterator[None]:
    """Mutes logs and warnings: under `-W error` a deprecation notice would fail a sound model."""
    with contextlib.ExitStack() as undo:
        undo.enter_context(warnings.catch_warnings())
        warnings.simplefilter("ignore")
        undo.callback(logging.disable, logging.root.manager.disable)
        logging.disable(max(level, logging.root.manager.disable))
        yield


@contextlib.contextmanager
def silenced() -> Iterator[None]:
    """Drops what an export prints, and the C++ runtime's INFO lines."""
    with tempfile.TemporaryFile() as held, contextlib.redirect_stdout(io.StringIO()):
        stderr = os.dup(2)
        try:
            os.dup2(held.fileno(), 2)
            yield
        finally:
            os.dup2(stderr, 2)
            held.seek(0)
            with os.fdopen(stderr, "wb") as stream:
                stream.writelines(line for line in held if not _INFORMATION.match(line))
