"""Runs one check's jobs in fresh processes, while the caller goes on saving."""

from __future__ import annotations

import contextlib
import shutil
import tempfile
import threading
import time
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from typing import Any

from ..bundle.folder import writing_to
from ..bundle.job import Job, Reply
from ..bundle.manifest import Needs
from ..bundle.outcome import Outcome
from ..results import PluginError, SetupError, UsageError
from . import remote
from .child import Child, ChildLost
from .interpreter import Interpreter
from .template import Template, template_for


class Runner:
    def __init__(self, interpreter: Interpreter, timeout: float) -> None:
        self.interpreter = interpreter
        self._timeout = timeout
        self._child: Child | None = None
        self._template: Template | None = None
        self._imported = Needs.TENSORFLOW
        self._cpus = 1
        #: For the children's temporary files. They are killed, and so remove none themselves.
        self._scratch: str | None = None
        self._closed = False
        self._lock = threading.Lock()
        self._thread = ThreadPoolExecutor(1, "tfcompat")
        start_early(interpreter)

    def submit(self, job: Job, is_large: bool = False) -> Future[Reply]:
        """The future gives the job's reply; if the process was lost, one that says how."""
        if self._scratch is None:
            with writing_to("the temporary folder"):
                self._scratch = tempfile.mkdtemp(prefix="tfcompat-scratch-")
        setting = {**self.interpreter.setting(), "scratch": self._scratch}
        return self._thread.submit(
            self._run, replace(job, timeout=self._timeout), setting, is_large
        )

    def prepare_next(self) -> None:
        """Forks the next check's child while the caller waits, and so has a core to spare."""
        if self._template and self._template.alive:
            self._template.fork_ahead()

    def close(self) -> None:
        with self._lock:
            self._closed = True
            if self._child:
                self._child.close()
        self._thread.shutdown(wait=False)
        if self._scratch:
            shutil.rmtree(self._scratch, ignore_errors=True)
        self.prepare_next()

    def _run(self, job: Job, setting: dict[str, Any], is_large: bool) -> Reply:
        needs = job.artifact.needs
        child = self._child_for(needs, job.cpus)
        # Unless the job passes, the child is not used again: its state could fail the next format.
        self._imported = Needs.PROJECT_CODE
        start = time.perf_counter()
        try:
            reply = child.run(job, setting, self._timeout)
        except ChildLost as lost:
            if child.progress is None:
                self._raise_for_early_loss(lost)
            if child.trying and lost.status is None:
                return self._run(
                    replace(job, endless=[*job.endless, child.trying]), setting, is_large
                )
            outcome = _outcome_of(lost, child.progress or Outcome("failed", job.first_stage))
            outcome = replace(outcome, call=child.trying)
            return Reply(outcome, endless=job.endless, seconds=time.perf_counter() - start)
        # Only the end of a process gives back all the memory that a large model took.
        if reply.outcome.passed and not (is_large and self._template):
            self._imported = _left_behind(needs, reply.outcome)
        if self._imported == Needs.PROJECT_CODE:
            child.close()
        return replace(reply, endless=job.endless)

    def _raise_for_early_loss(self, lost: ChildLost) -> None:
        """A process that ends before it begins the job says nothing about the model."""
        python = self.interpreter.python
        if lost.status == remote.NO_TENSORFLOW:
            cause = lost.output.rpartition("\n")[2]
            raise SetupError(f"{python} cannot import TensorFlow: {cause}") from None
        if self.interpreter.label:
            problem = f"{python} did not start as Python 3.7 or later with TensorFlow"
            cause = " ".join(lost.output.splitlines()[-3:]) or lost.how
            raise SetupError(f"load_in: {problem}: {cause}") from None
        if lost.status is not None:
            raise PluginError(f"the fresh process {lost.how} before any job:\n{lost.output}")

    def _child_for(self, needs: Needs, cpus: int) -> Child:
        with self._lock:
            if self._closed:
                raise UsageError("the check was interrupted")
            # Logical CPUs can be made only before the runtime starts.
            reusable = self._imported <= needs < Needs.PROJECT_CODE and cpus <= self._cpus
            if not (self._child and self._child.alive and reusable):
                if self._child:
                    self._child.close()
                warm = needs < Needs.PROJECT_CODE and cpus == 1
                self._child, self._cpus = self._new_child(warm), cpus
            return self._child

    def _new_child(self, warm: bool) -> Child:
        try:
            if not self.interpreter.can_fork:
                return Child.start(self.interpreter.command(), self.interpreter.environment())
            self._template = template_for(self.interpreter)
            return self._template.child(warm)
        except OSError as error:
            raise SetupError(f"cannot start {self.interpreter.python}: {error}") from None


def _outcome_of(lost: ChildLost, progress: Outcome) -> Outcome:
    output = f"last output:\n{lost.output}" if lost.output else ""
    outcome = replace(progress, headline=f"the fresh process {lost.how}", detail=output)
    return replace(outcome, hung=True) if lost.status is None else replace(outcome, crashed=True)


def _left_behind(needs: Needs, outcome: Outcome) -> Needs:
    """Keras 3 comes with TensorFlow's import. Unlike Keras 2, it has no part in loading a graph."""
    is_keras_3 = outcome.loaded_with is not None and outcome.loaded_with.keras_major == 3
    return Needs.TENSORFLOW if needs == Needs.KERAS and is_keras_3 else needs


def start_early(interpreter: Interpreter) -> None:
    """Let the template import TensorFlow while the caller is busy with something else."""
    if interpreter.can_fork:
        with contextlib.suppress(OSError):  # The first job reports it.
            template_for(interpreter)
