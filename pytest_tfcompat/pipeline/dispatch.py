"""Sends a bundle's artifacts to the interpreters that load them, and gathers the outcomes."""

from __future__ import annotations

import contextlib
import functools
import sys
from dataclasses import dataclass, replace
from typing import Callable

from .. import options
from ..bundle.folder import Bundle
from ..bundle.job import Job, Reply
from ..bundle.manifest import Artifact
from ..bundle.outcome import Outcome
from ..errors import secrets
from ..isolation import interpreter, variables
from ..isolation.runner import Runner
from ..report import activity
from . import memory
from .request import Request

#: Sets the fields of a job that only one kind of check needs.
Adjust = Callable[[Job], Job]


@dataclass(frozen=True)
class Attempt:
    """One format tried in one interpreter. It becomes a `Result`."""

    name: str
    outcome: Outcome
    load_device: str
    load_in: str | None = None
    #: None for a check of the live model, in the caller's process.
    artifact: Artifact | None = None
    #: Whether today's model was given a baseline's weights and inputs.
    of_todays_code: bool = False
    #: Whether a live model was held to another one, instead of to itself before saving.
    of_two_models: bool = False

    @property
    def compares_two_models(self) -> bool:
        """As `of_two_models`, but for a file too."""
        return self.of_two_models or bool(self.artifact and self.artifact.match)


class Dispatcher(contextlib.ExitStack):
    """Use it in a `with` block: however that ends, no process is left working."""

    def __init__(
        self,
        bundle: Bundle,
        request: Request,
        backend: str | None = None,
        reference_in: str | None = None,
        without_onednn: bool = False,
        is_confined: bool = False,
    ) -> None:
        """`backend` is Keras's, for the loads. By default they inherit this process's.

        `is_confined` is for files that the check has not saved itself: see `Interpreter`.
        """
        super().__init__()
        self._is_confined = is_confined
        self._variables = {"KERAS_BACKEND": backend} if backend else {}
        self._without_onednn = without_onednn
        self._bundle, self._request = bundle, request
        #: What `submit` was given, as it is after conversion.
        self.artifacts: list[Artifact] = []
        self._runners: dict[tuple[str | None, bool, bool], Runner] = {}
        self._pending: list[tuple[Artifact, str | None, str, Callable[[], Reply]]] = []
        #: By position: the failures of formats that this interpreter must not load again.
        self._settled: dict[int, Outcome] = {}
        self._interpreters = {name: interpreter.find(name) for name in request.load_in}
        if reference_in:
            self._interpreters[reference_in] = interpreter.find(reference_in, "reference_in")
            self._runner(reference_in, request.device, is_confined)
        for target in request.load_targets if request.isolation == "process" else ():
            self._runner(target, request.load_device, is_confined)

    @property
    def forks(self) -> bool:
        """Whether a further fresh process costs next to nothing."""
        runners = self._runners.values()
        return bool(runners) and all(runner.interpreter.can_fork for runner in runners)

    def submit(self, artifact: Artifact, adjust: Adjust = lambda job: job) -> None:
        """Starts loading the artifact in each interpreter, after converting it if need be."""
        if artifact.converts and artifact.outcome is None:
            converted = self.start("convert", artifact, None, "cpu", lambda job: job)().outcome
            failure = None if converted.passed else converted
            artifact = replace(artifact, converts=False, outcome=failure)
        self.artifacts.append(artifact)
        device = "cpu" if artifact.cpu_only else self._request.load_device
        for target in self._request.load_targets:
            settled = artifact.outcome
            if settled is None and target is None:
                settled = self._settled.get(artifact.position)
            wait = self.start("verify", replace(artifact, outcome=settled), target, device, adjust)
            self._pending.append((artifact, target, device, wait))

    def scout(self, artifact: Artifact) -> Reply:
        """See `scouting.py`. It runs in this interpreter, as the original does."""
        return self.start("scout", artifact, None, self._request.load_device, lambda job: job)()

    def settle(self, position: int, failure: Outcome) -> None:
        """For the format at that position, whose scout was lost: it is not loaded here again."""
        self._settled[position] = failure

    def attempts(self) -> list[Attempt]:
        """Waits for all, and lists them in the order in which the formats were asked for."""
        for runner in self._runners.values():
            runner.prepare_next()
        in_order = sorted(self._pending, key=lambda pending: pending[0].position)
        return [
            Attempt(artifact.name, wait().outcome, device, target, artifact)
            for artifact, target, device, wait in in_order
        ]

    def again(self, attempt: Attempt) -> Attempt:
        assert attempt.artifact is not None
        place = attempt.load_in, attempt.load_device
        wait = self.start("verify", attempt.artifact, *place, lambda job: job)
        return replace(attempt, outcome=wait().outcome)

    def start(
        self, task: str, artifact: Artifact, target: str | None, device: str, adjust: Adjust
    ) -> Callable[[], Reply]:
        """Starts a job, and returns a function that waits for its reply."""
        known = artifact.outcome
        if known is not None:
            return lambda: Reply(known)
        folder, flavour = str(self._bundle.folder), self._bundle.manifest.keras_flavour
        job = adjust(Job(task, folder, artifact, device, self._request.require_gpu, flavour))
        resume = self._bundle.manifest.resume
        cpus = max(options.cpus_needed(device), (resume and resume.replicas) or 1)
        job = replace(
            job, allow=self._request.allow, cpus=cpus, confinement=self._request.confinement
        )
        # Another interpreter stands for a deployment, so it loads with whichever Keras it has.
        job = replace(job, keras_flavour=None) if target else job
        if self._request.isolation == "none":
            from .. import worker

            return functools.partial(_awaited, job, lambda: worker.run_in_place(job))
        is_large = memory.is_large(self._bundle.folder / artifact.folder)
        # A builder is the project's own code, and no file.
        is_confined = self._is_confined and not artifact.builder
        future = self._runner(target, device, is_confined).submit(job, is_large)
        return functools.partial(_awaited, job, future.result)

    def _runner(self, target: str | None, device: str, is_confined: bool) -> Runner:
        use_gpu = options.is_gpu(device)
        key = target, use_gpu, is_confined
        if key not in self._runners:
            chosen = interpreter.Interpreter() if target is None else self._interpreters[target]
            own = {**(_visible_gpus() if use_gpu else {}), **self._variables, **chosen.variables}
            chosen = replace(chosen, use_gpu=use_gpu, variables=own, is_confined=is_confined)
            chosen = chosen.without_onednn() if self._without_onednn else chosen
            self._runners[key] = Runner(chosen, self._request.timeout)
            self.callback(self._runners[key].close)
        return self._runners[key]


def _visible_gpus() -> dict[str, str]:
    """A fresh process must not take a GPU that this one has hidden from TensorFlow."""
    if "tensorflow" not in sys.modules:
        return {}
    from ..subjects import devices

    visible = devices.visible_gpus()
    return {} if visible is None else {"CUDA_VISIBLE_DEVICES": visible}


def _awaited(job: Job, reply_to_come: Callable[[], Reply]) -> Reply:
    activity.begin(f"{'converting to' if job.task == 'convert' else 'loading'} {job.artifact.name}")
    reply = reply_to_come()
    activity.spent(job.artifact.name, reply.seconds)
    outcome = reply.outcome
    if not (outcome.error or outcome.detail):
        return reply
    # The fresh process does not know the original's private strings.
    detail, error = secrets.scrubbed(outcome.detail), secrets.scrubbed(outcome.error)
    outcome = replace(outcome, detail=detail, error=error)
    if job.artifact.copied:
        outcome = outcome.with_remarks(*variables.advice(error))
    return replace(reply, outcome=outcome)
