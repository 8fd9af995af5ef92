"""Where a failed check keeps its bundle outside pytest. As with pytest, the last runs' stay."""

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
from typing import Any

from ..results import SetupError

_RUNS_KEPT = 3
_IN_USE = ".lock"


@functools.lru_cache(maxsize=None)
def folder_of_this_run(temp: str, pid: int) -> Path:
    """Makes it on first use in a process, and then removes the folders of older runs."""
    import filelock  # Not at the top: a child imports this module, and may lack it.

    root = _private_root(Path(temp))
    with filelock.FileLock(str(root / _IN_USE)):
        earlier = sorted(root.glob("run-*"), key=lambda run: run.stat().st_mtime, reverse=True)
        with_bundles = [run for run in earlier if any(run.glob("tfcompat-*"))]
        for run in set(earlier) - set(with_bundles[:_RUNS_KEPT]):
            with contextlib.suppress(filelock.Timeout):
                with filelock.FileLock(str(run / _IN_USE), timeout=0):
                    pass
                shutil.rmtree(run, ignore_errors=True)
        folder = Path(tempfile.mkdtemp(prefix="run-", dir=root))
        in_use = filelock.FileLock(str(folder / _IN_USE))
        in_use.acquire()
    atexit.register(_leave, folder, in_use, pid)
    return folder


def _leave(folder: Path, in_use: Any, pid: int) -> None:
    if os.getpid() == pid:
        in_use.release()
        if not any(folder.glob("tfcompat-*")):
            shutil.rmtree(folder, ignore_errors=True)


def _private_root(temp: Path) -> Path:
    user = os.getuid() if hasattr(os, "getuid") else re.sub(r"\W", "_", getpass.getuser())
    root = temp / f"tfcompat-of-{user}"
    root.mkdir(mode=0o700, exist_ok=True)
    # Its name is known in advance, so another user of this machine could have made it.
    if root.is_symlink() or (hasattr(os, "getuid") and root.stat().st_uid != user):
        raise SetupError(f"cannot write a bundle to {root}: it is another user's; set TMPDIR")
    return root
