"""A child that outlasts its check, so that the next need not import the project again.

Discovery makes hundreds of loads, and a project's imports can cost more than all the rest. A child
is kept only while its jobs leave the project's globals alone: see `subjects/confinement/traces.py`.
It gets only a job that would import all that it has imported, since an import can change anything.
"""

from __future__ import annotations

import shutil
import tempfile

from ..bundle.job import Job, Reply
from .child import Child
from .interpreter import Interpreter

#: TensorFlow never frees some of what it has traced, so no child runs more jobs than this.
_MOST_JOBS = 100


class KeptChild:
    """Holds at most one child between its jobs. During a job, the `Runner` owns it."""

    def __init__(self) -> None:
        self._child: Child | None = None
        self._interpreter: Interpreter | None = None
        #: The modules and packages whose import has brought in all of the child's project code.
        self._imported: set[str] = set()
        self._scratch: str | None = None

    @property
    def scratch(self) -> str:
        """The folder for its temporary files. AutoGraph reads those again in later jobs."""
        if self._scratch is None:
            self._scratch = tempfile.mkdtemp(prefix="tfcompat-scratch-")
        return self._scratch

    def take(self, interpreter: Interpreter, job: Job) -> Child | None:
        """Hands over the child, if there is one that suits the job."""
        child, self._child = self._child, None
        would_import = {*job.artifact.module_names, *job.watched_packages}
        suits = self._interpreter == interpreter and self._imported <= would_import
        if child and child.alive and suits:
            return child
        if child:
            child.close()
        self._imported = set()
        return None

    def keep(self, child: Child, interpreter: Interpreter, job: Job, reply: Reply) -> None:
        if child.jobs_run >= _MOST_JOBS:
            child.close()
            return
        self._child, self._interpreter = child, interpreter
        self._imported.update(job.watched_packages)
        if reply.imported_beyond_packages:
            self._imported.update(job.artifact.module_names)

    def close(self) -> None:
        if self._child:
            self._child.close()
        if self._scratch:
            shutil.rmtree(self._scratch, ignore_errors=True)
        self._child, self._scratch = None, None
