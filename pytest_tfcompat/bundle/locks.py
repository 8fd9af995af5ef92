"""File locks that tell the user when they have to wait."""

from __future__ import annotations

import contextlib
from pathlib import Path
from typing import Callable, Iterator

#: A wait that is shorter than this is not worth a message.
_SILENT_SECONDS = 2.0


@contextlib.contextmanager
def held(file: Path, purpose: str, tell: Callable[[str], None]) -> Iterator[None]:
    """Holds the lock on `file` during the block, however long it takes to get it.

    If that takes long, `tell` is called with a message that ends in "another process <purpose>".
    """
    # A fresh process imports this module along with a test's module, and may lack filelock.
    import filelock

    lock = filelock.FileLock(str(file))
    try:
        lock.acquire(timeout=_SILENT_SECONDS)
    except filelock.Timeout:
        tell(f"waiting for the lock {file}: another process {purpose}")
        lock.acquire()
    try:
        yield
    finally:
        lock.release()
