"""The folder in which a failed check keeps its bundle when it runs outside pytest.

As with pytest's own temporary folders, those of the last few runs stay, and older ones are removed.
"""

from __future__ import annotations

import atexit
import contextlib
import functools
import getpass
import os
import re
import shutil
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING

from ..results import SetupError

if TYPE_CHECKING:
    from filelock import BaseFileLock

_RUNS_KEPT = 3
#: A process locks this file in the folder of its run for as long as it lives.
_LOCK_FILE = ".lock"


@functools.lru_cache(maxsize=None)
def folder_of_this_run(temp: str, pid: int) -> Path:
    """The folder for the bundles of the process `pid`, below the temporary folder `temp`.

    The first call in a process makes the folder, and removes those of old runs.
    """
    import filelock  # A fresh process imports this module, and may lack filelock.

    root = _private_root(Path(temp))
    with filelock.FileLock(str(root / _LOCK_FILE)):
        _remove_old_runs(root)
        folder = Path(tempfile.mkdtemp(prefix="run-", dir=root))
        lock = filelock.FileLock(str(folder / _LOCK_FILE))
        lock.acquire()
    atexit.register(_end_run, folder, lock, pid)
    return folder


def _remove_old_runs(root: Path) -> None:
    """Keeps the newest runs that hold a bundle, and every run whose process is still alive."""
    import filelock

    newest_first = sorted(root.glob("run-*"), key=lambda run: run.stat().st_mtime, reverse=True)
    with_bundles = [run for run in newest_first if _holds_bundle(run)]
    for run in set(newest_first) - set(with_bundles[:_RUNS_KEPT]):
        with contextlib.suppress(filelock.Timeout):
            with filelock.FileLock(str(run / _LOCK_FILE), timeout=0):
                pass  # The lock is free, so the run has ended.
            shutil.rmtree(run, ignore_errors=True)


def _end_run(folder: Path, lock: BaseFileLock, pid: int) -> None:
    if os.getpid() != pid:  # A forked process inherits the exit handlers, but not the folder.
        return
    lock.release()
    if not _holds_bundle(folder):
        shutil.rmtree(folder, ignore_errors=True)


def _holds_bundle(folder: Path) -> bool:
    return any(folder.glob("tfcompat-*"))


def _private_root(temp: Path) -> Path:
    """The folder that holds all of this user's runs. It is made if it is missing."""
    has_user_ids = hasattr(os, "getuid")
    user = os.getuid() if has_user_ids else re.sub(r"\W", "_", getpass.getuser())
    root = temp / f"tfcompat-of-{user}"
    root.mkdir(mode=0o700, exist_ok=True)
    # The folder's name is known in advance, so another user of this machine could have made it.
    if root.is_symlink() or (has_user_ids and root.stat().st_uid != user):
        raise SetupError(f"cannot write a bundle to {root}: it is another user's; set TMPDIR")
    return root
