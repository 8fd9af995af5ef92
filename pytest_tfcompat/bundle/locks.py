"""File locks that say so when they have to wait."""

from __future__ import annotations

import contextlib
from pathlib import Path
from typing import Callable, Iterator

_SILENT_SECONDS = 2.0


@contextlib.contextmanager
def held(file: Path, purpose: str, tell: Callable[[str], None]) -> Iterator[None]:
    """`purpose` completes "another process ...". `tell` gets the news of a wait."""
    import filelock  # Not at the top: a child imports this module with a test's, and may lack it.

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
