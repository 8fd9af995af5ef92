"""Sends a bundle's artifacts to the interpreters that load them, and gathers the outcomes."""

from __future__ import annotations

import contextlib
import functools
import sys
from dataclasses import dataclass, replace
from typing import Callable, NamedTuple

from .. import options, spelling
from ..bundle.folder import Bundle
from ..bundle.job import Job, Reply
from ..bundle.manifest import Artifact
from ..bundle.outcome import Outcome
from ..errors import secrets
from ..isolation import interpreter, variables
from ..isolation.interpreter import Interpreter
from ..isolation.runner import Runner
from ..report import activity
from . import memory
from .request import Request

#: Returns a copy of a job with the fields that only one kind of check needs.
Adjust = Callable[[Job], Job]
#: Another backend of Keras has no part in running these, so a pass would say nothing about it.
_ONLY_TENSORFLOW_RUNS = (
    "saved_model",
    "keras_saved_model",
    "frozen",
    "tflite",
    "onnx",
    "checkpoint",
)


def _unchanged(job: Job) -> Job:
    return job


@dataclass(frozen=True)
class Attempt:
    """One format tried in one interpreter. It becomes a `Result`."""

    name: str
    outcome: Outcome
    load_device: str
    #: The interpreter that loaded the file, or None for this one.
    load_in: str | None = None
    #: None for a check of the live model, in the caller's process.
    artifact: Artifact | None = None
    #: Whether today's model was given a baseline's weights and inputs.
    of_todays_code: bool = False
    #: Whether a live model was compared with another model, and not with itself before saving.
    of_two_models: bool = False

    @property
    def compares_two_models(self) -> bool:
        """Whether a live model or a file was compared with another model."""
        return self.of_two_models or bool(self.artifact and self.artifact.match)


class _PendingLoad(NamedTuple):
    """An artifact that one interpreter has been asked to verify."""

    artifact: Artifact
    target: str | None
    device: str
    wait: Callable[[], Reply]


class Dispatcher(contextlib.ExitStack):
    """Runs the jobs of one check. Use it in a `with` block, after which no process is left working.

    A `target` is the interpreter that runs a job: one that the user named, or None for this one.
    """

    def __init__(
        self,
        bundle: Bundle,
        request: Request,
        backend: str | None = None,
        reference_in: str | None = None,
        without_onednn: bool = False,
        is_confined: bool = False,
    ) -> None:
        """Finds the interpreters, and makes a runner for each.

        Args:
            bundle: Holds the artifacts.
            request: Says where and how to load them.
            backend: Keras's backend for the loads. By default they inherit this process's.
            reference_in: A further interpreter, which runs the reference of a match.
            without_onednn: Whether to load with oneDNN switched off, as an experiment.
            is_confined: Whether the files are ones that the check has not saved itself. See
                `Interpreter.is_confined`.
        """
        super().__init__()
        self._bundle = bundle
        self._request = request
        self._backend = backend
        self._without_onednn = without_onednn
        self._is_confined = is_confined
        #: The artifacts that `submit` was given, as they are after conversion.
        self.artifacts: list[Artifact] = []
        #: The runners by their target, and whether they use a GPU, are confined, and have default
        #: settings for Keras.
        self._runners: dict[tuple[str | None, bool, bool, bool], Runner] = {}
        self._pending: list[_PendingLoad] = []
        #: The failures of the formats that this interpreter must not load again, by position.
        self._settled: dict[int, Outcome] = {}

        self._interpreters: dict[str, Interpreter] = {}
        for name in filter(None, request.load_in):
            self._interpreters[name] = _find_interpreter(name, "load_in")
        if reference_in:
            self._interpreters[reference_in] = _find_interpreter(reference_in, "reference_in")
            self._runner(reference_in, request.device, is_confined)
        if request.isolation == "process":
            for target in request.load_targets:
                self._runner(target, request.load_device, is_confined)

    @property
    def forks(self) -> bool:
        """Whether every runner forks, so that a further fresh process costs next to nothing."""
        if not self._runners:
            return False
        return all(runner.interpreter.can_fork for runner in self._runners.values())

    def submit(
        self,
        artifact: Artifact,
        adjust: Adjust = _unchanged,
        targets: list[str | None] | None = None,
    ) -> None:
        """Starts loading the artifact, after converting it if need be.

        It goes to those `targets`, and by default to all that the request names.
        """
        if artifact.converts and artifact.outcome is None:
            artifact = self._convert(artifact)
        self.artifacts.append(artifact)

        device = self.device_for(artifact)
        for target in self._request.load_targets if targets is None else targets:
            known_outcome = artifact.outcome
            if known_outcome is None and target is None:
                known_outcome = self._settled.get(artifact.position)
            to_verify = replace(artifact, outcome=known_outcome)
            wait = self.start("verify", to_verify, target, device, adjust)
            self._pending.append(_PendingLoad(artifact, target, device, wait))

    def device_for(self, artifact: Artifact) -> str:
        """The device on which the artifact is loaded."""
        return "cpu" if artifact.cpu_only else self._request.load_device

    def scout(self, artifact: Artifact) -> Reply:
        """Has a loaded copy try the variants of the inputs. See `scouting.py`.

        The copy runs in this interpreter, as the original does.
        """
        wait = self.start("scout", artifact, None, self._request.load_device)
        return wait()

    def settle(self, position: int, failure: Outcome) -> None:
        """Sets the outcome of the format at that position, which has crashed or hung its scout.

        This interpreter then does not load that format again.
        """
        self._settled[position] = failure

    def attempts(self) -> list[Attempt]:
        """Waits for every load, and lists them in the order in which the formats were asked for."""
        for runner in self._runners.values():
            runner.prepare_next()
        in_order = sorted(self._pending, key=lambda pending: pending.artifact.position)
        attempts = []
        for artifact, target, device, wait in in_order:
            attempts.append(Attempt(artifact.name, wait().outcome, device, target, artifact))
        return attempts

    def verify_again(self, attempt: Attempt, adjust: Adjust = _unchanged) -> Attempt:
        """Repeats an attempt in the same place, against what the bundle holds by now."""
        assert attempt.artifact is not None
        wait = self.start("verify", attempt.artifact, attempt.load_in, attempt.load_device, adjust)
        return replace(attempt, outcome=wait().outcome)

    def start(
        self,
        task: str,
        artifact: Artifact,
        target: str | None,
        device: str,
        adjust: Adjust = _unchanged,
    ) -> Callable[[], Reply]:
        """Starts a job, and returns a function that waits for its reply.

        An artifact that has an outcome already needs no job: that outcome is the reply.
        """
        known_outcome = artifact.outcome
        if known_outcome is not None:
            return lambda: Reply(known_outcome)

        backend = self._interpreters[target].backend if target else None
        is_for_tensorflow = artifact.format.built_in in _ONLY_TENSORFLOW_RUNS
        if task == "verify" and is_for_tensorflow and backend not in (None, "tensorflow"):
            return lambda: Reply(Outcome.skipped(f"Keras's {backend} backend runs no such file"))

        job = self._make_job(task, artifact, target, device, adjust)
        if self._request.isolation == "none":
            from .. import worker

            return functools.partial(_wait_for_reply, job, lambda: worker.run_in_place(job))

        is_large = memory.is_large(self._bundle.folder / artifact.folder)
        # A builder is the project's own code, and not a file from elsewhere.
        is_confined = self._is_confined and not artifact.builder
        runner = self._runner(target, device, is_confined, bool(artifact.has_default_settings))
        future = runner.submit(job, is_large)
        return functools.partial(_wait_for_reply, job, future.result)

    def _convert(self, artifact: Artifact) -> Artifact:
        """Waits while a converter finishes the file. If that fails, the artifact has an outcome."""
        wait = self.start("convert", artifact, None, "cpu")
        outcome = wait().outcome
        failure = None if outcome.passed else outcome
        return replace(artifact, converts=False, outcome=failure)

    def _make_job(
        self, task: str, artifact: Artifact, target: str | None, device: str, adjust: Adjust
    ) -> Job:
        request, manifest = self._request, self._bundle.manifest
        folder = str(self._bundle.folder)
        job = Job(task, folder, artifact, device, request.require_gpu, manifest.keras_flavour)
        job = adjust(replace(job, allow=request.allow))

        cpus = options.cpus_needed(device)
        if manifest.resume and manifest.resume.replicas:
            cpus = max(cpus, manifest.resume.replicas)
        job = replace(
            job,
            cpus=cpus,
            confinement=request.confinement,
            imports=request.imports,
            dialect=spelling.current(),
        )
        if target:
            # Another interpreter stands for a deployment, so it loads with whichever Keras it has.
            job = replace(job, keras_flavour=None)
        return job

    def _runner(
        self, target: str | None, device: str, is_confined: bool, has_default_settings: bool = False
    ) -> Runner:
        """Returns the runner for such jobs. It is made on first use, and closed after the block."""
        use_gpu = options.is_gpu(device)
        key = (target, use_gpu, is_confined, has_default_settings)
        if key not in self._runners:
            chosen = self._interpreter(target, use_gpu, is_confined)
            if has_default_settings:
                chosen = chosen.with_default_settings(self._bundle.manifest.backend or "tensorflow")
            # A child that waits on a GPU would keep its memory from the tests.
            kept = None if use_gpu or target else self._request.kept_child
            runner = Runner(chosen, self._request.timeout, kept)
            self._runners[key] = runner
            self.callback(runner.close)
        return self._runners[key]

    def _interpreter(self, target: str | None, use_gpu: bool, is_confined: bool) -> Interpreter:
        """Returns the target's interpreter, with the environment variables that the check needs."""
        chosen = Interpreter() if target is None else self._interpreters[target]
        environment: dict[str, str | None] = {}
        if use_gpu:
            environment.update(_visible_gpus())
        if self._backend:
            environment["KERAS_BACKEND"] = self._backend
        environment.update(chosen.variables)

        chosen = replace(chosen, use_gpu=use_gpu, variables=environment, is_confined=is_confined)
        if self._without_onednn:
            return chosen.without_onednn()
        return chosen


def _visible_gpus() -> dict[str, str]:
    """Returns the environment that keeps a fresh process off the GPUs that this one has hidden."""
    if "tensorflow" not in sys.modules:
        return {}
    from ..subjects import devices

    visible = devices.visible_gpus()
    if visible is None:
        return {}
    return {"CUDA_VISIBLE_DEVICES": visible}


def _wait_for_reply(job: Job, get_reply: Callable[[], Reply]) -> Reply:
    """Shows the user what is being waited for, and makes the reply's texts fit to show."""
    doing = "converting to" if job.task == "convert" else "loading"
    activity.begin(f"{doing} {job.artifact.name}")
    reply = get_reply()
    activity.spent(job.artifact.name, reply.seconds)

    outcome = reply.outcome
    if not (outcome.error or outcome.detail):
        return reply
    # The fresh process does not know the original's private strings, so they are removed here.
    outcome = replace(
        outcome, detail=secrets.scrubbed(outcome.detail), error=secrets.scrubbed(outcome.error)
    )
    if job.artifact.copied:
        outcome = outcome.with_remarks(*variables.advice(outcome.error))
    return replace(reply, outcome=outcome)


def _find_interpreter(name: str, option: str) -> Interpreter:
    activity.begin(f"finding or building the environment {name}")
    return interpreter.find(name, spelling.name(option), activity.tell)
