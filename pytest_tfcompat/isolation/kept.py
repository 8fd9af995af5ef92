"""A child that outlasts its check, so that the next need not import the project again.

Discovery makes hundreds of loads, and a project's imports can cost more than all the rest. A child
is kept only while its jobs leave the project's globals alone: see `pipeline/confinement/traces.py`.
"""

from __future__ import annotations

import shutil
import tempfile

from .child import Child
from .interpreter import Interpreter

#: TensorFlow never frees some of what it has traced, so no child runs more jobs than this.
_MOST_JOBS = 100


class KeptChild:
    """Holds at most one child between its jobs. During a job, the `Runner` owns it."""

    def __init__(self) -> None:
        self._child: Child | None = None
        self._interpreter: Interpreter | None = None
        self._scratch: str | None = None

    @property
    def scratch(self) -> str:
        """The folder for its temporary files. AutoGraph reads those again in later jobs."""
        if self._scratch is None:
            self._scratch = tempfile.mkdtemp(prefix="tfcompat-scratch-")
        return self._scratch

    def take(self, interpreter: Interpreter) -> Child | None:
        """Hands over the child, if there is one that was started as this interpreter."""
        child, self._child = self._child, None
        if child and child.alive and self._interpreter == interpreter:
            return child
        if child:
            child.close()
        return None

    def keep(self, child: Child, interpreter: Interpreter) -> None:
        if child.jobs_run < _MOST_JOBS:
            self._child, self._interpreter = child, interpreter
        else:
            child.close()

    def close(self) -> None:
        """Ends the child, so that the next job gets a new one."""
        if self._child:
            self._child.close()
        if self._scratch:
            shutil.rmtree(self._scratch, ignore_errors=True)
        self._child, self._scratch = None, None
