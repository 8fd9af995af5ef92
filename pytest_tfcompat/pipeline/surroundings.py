"""Sets the process up for a check, and afterwards leaves its logs and globals as they were."""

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
from .request import CHECK_LOCK, Request

#: The start of a line that TensorFlow's C++ runtime logs only for information.
_INFO_LINE = re.compile(rb"I\d{4} |[-\d]+ [\d:.]+: I |WARNING: All log messages before")
#: The file descriptor to which that runtime writes, whatever `sys.stderr` is.
_STDERR = 2


@contextlib.contextmanager
def leaving_no_trace(request: Request) -> Iterator[None]:
    """Surrounds a whole check in the caller's process.

    The block waits for the checks of other threads, and runs quietly, on the request's device and
    under its time limit. Afterwards the process's global state is as it was.
    """
    if os.environ.get(IN_CHILD):
        raise UsageError(
            "a module that defines the model runs a check when it is imported:"
            ' put the check in a function, or under `if __name__ == "__main__":`'
        )
    internals.require()
    live_references = references.kept_alive(request.isolation == "none")
    on_device = devices.placed_on(request.device, is_named=request.named_device is not None)
    time_limit = limits.in_callers_process(request.timeout)
    with CHECK_LOCK, secrets.guarding(), preserved(), quiet():  # noqa: SIM117
        with live_references, on_device, time_limit:
            yield


@contextlib.contextmanager
def quiet(level: int = logging.WARNING) -> Iterator[None]:
    """Mutes warnings, and logs up to that level.

    Under `-W error`, a deprecation notice would otherwise fail a sound model.
    """
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        previous_level = logging.root.manager.disable
        try:
            logging.disable(max(level, previous_level))
            yield
        finally:
            logging.disable(previous_level)


@contextlib.contextmanager
def silenced() -> Iterator[None]:
    """Drops what an export prints, and the C++ runtime's INFO lines.

    The other lines on stderr are passed on after the block.
    """
    with tempfile.TemporaryFile() as captured, contextlib.redirect_stdout(io.StringIO()):
        real_stderr = os.dup(_STDERR)
        try:
            os.dup2(captured.fileno(), _STDERR)
            yield
        finally:
            os.dup2(real_stderr, _STDERR)
            captured.seek(0)
            with os.fdopen(real_stderr, "wb") as stream:
                for line in captured:
                    if not _INFO_LINE.match(line):
                        stream.write(line)
