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

from .. import spelling
from ..bundle.folder import writing_to
from ..bundle.job import Job, Reply
from ..bundle.manifest import Needs
from ..bundle.outcome import Outcome
from ..results import PluginError, SetupError, UsageError
from . import remote
from .child import Child, ChildLost
from .interpreter import Interpreter
from .kept import KeptChild
from .template import Template, template_for


class Runner:
    """Runs jobs one after another in a thread, each with `timeout` seconds.

    A child serves the next job too, if its last job passed and imported nothing that the next one
    does without. A child that has imported the project's code is never used again, unless there
    is a `kept` to hold it.
    """

    def __init__(
        self, interpreter: Interpreter, timeout: float, kept: KeptChild | None = None
    ) -> None:
        self.interpreter = interpreter
        self._kept = kept
        self._timeout = timeout
        self._child: Child | None = None
        self._template: Template | None = None
        #: What the present child has imported. `PROJECT_CODE` also marks any child as used up.
        self._child_imported = Needs.TENSORFLOW
        #: How many logical CPUs the present child was started for.
        self._child_cpus = 1
        #: The folder for the children's temporary files. A child is killed, so it removes none.
        self._scratch: str | None = None
        self._closed = False
        self._lock = threading.Lock()
        self._thread = ThreadPoolExecutor(1, "tfcompat")
        start_early(interpreter)

    def submit(self, job: Job, is_large: bool = False) -> Future[Reply]:
        """Queues a job. If its process is lost, the future gives a failed reply that says how.

        `is_large` says that the model takes much memory, which should be freed after the job.
        """
        shares_child = bool(self._kept) and _can_share_child(job) and not is_large
        job = replace(job, timeout=self._timeout, shares_child=shares_child)
        with writing_to("the temporary folder"):
            setting = {**self.interpreter.setting(), "scratch": self._scratch_for(job)}
        return self._thread.submit(self._run, job, setting, is_large)

    def _scratch_for(self, job: Job) -> str:
        if self._kept and job.shares_child:
            return self._kept.scratch
        if self._scratch is None:
            self._scratch = tempfile.mkdtemp(prefix="tfcompat-scratch-")
        return self._scratch

    def prepare_next(self) -> None:
        """Forks the child for the next check. Call it while waiting, when a core is free."""
        if self._template and self._template.alive:
            self._template.fork_ahead()

    def close(self) -> None:
        """Kills the child, even in the middle of a job, and removes its temporary files."""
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
        child = self._child_for(job)
        # Unless the job passes, the child is not used again: its state could fail the next format.
        self._child_imported = Needs.PROJECT_CODE
        start = time.perf_counter()
        try:
            reply = child.run(job, setting, self._timeout)
        except ChildLost as lost:
            if job.shares_child and child.jobs_run > 1 and not child.trying:
                # An earlier job may be to blame, so a new child decides.
                return self._run(job, setting, is_large)
            if child.progress is None:
                self._raise_for_early_loss(lost)
            if child.trying and lost.status is None:
                # The child hung on a variant of the inputs. Run the job again without that one.
                retry = replace(job, endless=[*job.endless, child.trying])
                return self._run(retry, setting, is_large)
            outcome = _outcome_of_loss(lost, child, job)
            return Reply(outcome, endless=job.endless, seconds=time.perf_counter() - start)
        # Only the end of a process gives back all the memory that a large model took.
        must_free_memory = is_large and self._template is not None
        if reply.outcome.passed and not must_free_memory:
            self._child_imported = _imports_left_behind(needs, reply.outcome)
        if reply.left_no_trace:
            self._hand_over(child, job, reply)
        elif self._child_imported == Needs.PROJECT_CODE:
            child.close()
        return replace(reply, endless=job.endless)

    def _hand_over(self, child: Child, job: Job, reply: Reply) -> None:
        with self._lock:
            if self._kept and not self._closed:
                self._kept.keep(child, self.interpreter, job, reply)
                self._child = None

    def _raise_for_early_loss(self, lost: ChildLost) -> None:
        """Blames the setup or the plugin for a child that ended before it began its job.

        Such an end says nothing about the model. It returns only if the tests' own interpreter has
        timed out.
        """
        python = self.interpreter.python
        option, backend = spelling.name("load_in"), self.interpreter.backend
        if backend and lost.status is not None:
            cause = " ".join(lost.output.splitlines()[-3:]) or lost.how
            raise SetupError(f"{option}: Keras did not start on {backend}: {cause}") from None
        if lost.status == remote.NO_TENSORFLOW:
            last_line = lost.output.rpartition("\n")[2]
            raise SetupError(f"{python} cannot import TensorFlow: {last_line}") from None
        if self.interpreter.label:
            problem = f"{python} did not start as Python 3.7 or later with TensorFlow"
            cause = " ".join(lost.output.splitlines()[-3:]) or lost.how
            raise SetupError(f"{option}: {problem}: {cause}") from None
        if lost.status is not None:
            raise PluginError(f"the fresh process {lost.how} before any job:\n{lost.output}")

    def _child_for(self, job: Job) -> Child:
        """The present or the kept child if it can serve the job, and otherwise a new one."""
        needs, cpus = job.artifact.needs, job.cpus
        with self._lock:
            if self._closed:
                raise UsageError("the check was interrupted")
            imports_fit = self._child_imported <= needs < Needs.PROJECT_CODE
            # Logical CPUs can be made only before TensorFlow's runtime starts.
            cpus_fit = cpus <= self._child_cpus
            if self._child and self._child.alive and imports_fit and cpus_fit:
                return self._child
            if self._child:
                self._child.close()
            kept = None
            if self._kept and job.shares_child:
                kept = self._kept.take(self.interpreter, job)
            self._child = kept or self._new_child(warm=needs < Needs.PROJECT_CODE and cpus == 1)
            self._child_cpus = cpus
            return self._child

    def _new_child(self, warm: bool) -> Child:
        try:
            if not self.interpreter.can_fork:
                return Child.start(self.interpreter.command(), self.interpreter.environment())
            self._template = template_for(self.interpreter)
            return self._template.child(warm)
        except OSError as error:
            raise SetupError(f"cannot start {self.interpreter.python}: {error}") from None


def _can_share_child(job: Job) -> bool:
    """Whether it is a plain load of the project's code. An experiment patches what it likes."""
    is_plain = job.task in ("verify", "scout") and job.cpus == 1
    return is_plain and job.artifact.needs == Needs.PROJECT_CODE


def _outcome_of_loss(lost: ChildLost, child: Child, job: Job) -> Outcome:
    """A failure at the stage that the child had reached, which says how the child ended."""
    progress = child.progress or Outcome("failed", job.first_stage)
    detail = f"last output:\n{lost.output}" if lost.output else ""
    headline = f"the fresh process {lost.how}"
    outcome = replace(progress, headline=headline, detail=detail, call=child.trying)
    if lost.status is None:
        return replace(outcome, hung=True)
    return replace(outcome, crashed=True)


def _imports_left_behind(needs: Needs, outcome: Outcome) -> Needs:
    """What a child counts as having imported, after a job that passed."""
    is_keras_3 = outcome.loaded_with is not None and outcome.loaded_with.keras_major == 3
    # Keras 3 is imported with TensorFlow anyway. Unlike Keras 2, it has no part in loading graphs.
    if needs == Needs.KERAS and is_keras_3:
        return Needs.TENSORFLOW
    return needs


def start_early(interpreter: Interpreter) -> None:
    """Starts the template, so that it imports TensorFlow while the caller does something else."""
    if interpreter.can_fork:
        with contextlib.suppress(OSError):  # The first job meets the same error, and reports it.
            template_for(interpreter)
