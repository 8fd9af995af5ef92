"""What an experiment in the caller's process can do: save, load and call, within a time budget."""

from __future__ import annotations

import contextlib
import shutil
import time
from dataclasses import replace
from pathlib import Path
from typing import Iterator

from ..bundle import records
from ..bundle.folder import Bundle, temporary
from ..bundle.job import Job
from ..bundle.manifest import Needs
from ..bundle.observation import VARIANTS, Observation
from ..bundle.outcome import Outcome
from ..formats import registry
from ..formats.base import Format
from ..pipeline import noise, record, save
from ..pipeline.dispatch import Attempt, Dispatcher
from ..pipeline.request import Request
from ..subjects.original import Original
from .proof import Proof


class OutOfTime(BaseException):
    """It is no `Exception`, so that it passes the guards that hold those against a model."""


class Lab:
    """For one failure. Experiments run where the model was saved: in this TensorFlow and device."""

    def __init__(
        self,
        bundle: Bundle,
        request: Request,
        attempts: list[Attempt],
        attempt: Attempt,
        deadline: float,
        original: Original | None,
        format: Format | None,
    ) -> None:
        """`attempt` is the one of the check's `attempts` to explain."""
        assert attempt.artifact is not None
        self.bundle, self.attempt = bundle, attempt
        self.failure, self.artifact = attempt.outcome, attempt.artifact
        #: Of a project's own format nothing is assumed here, whatever it derives from.
        self.facts = registry.facts_of(self.artifact.format)
        #: What the experiments have shown so far.
        self.proof = Proof()
        #: The innermost layer that fails alone, as a model, once that has been looked for.
        self.failing_part: Original | None = None
        self._request, self._attempts, self._deadline = request, attempts, deadline
        self._original, self._format = original, format

    @property
    def has_model(self) -> bool:
        """False for a user's file, of which there is no `original` and no `format`."""
        return self._original is not None and self._format is not None

    @property
    def original(self) -> Original:
        assert self._original is not None
        return self._original

    @property
    def format(self) -> Format:
        assert self._format is not None
        return self._format

    @property
    def unloadable_file(self) -> Path | None:
        """The bundle's copy of a user's own file, if the failure is that this does not load."""
        if not self.artifact.copied or self.failure.stage != "load":
            return None
        return self.bundle.folder / self.artifact.folder / self.facts.file

    @property
    def may_run_graphs(self) -> bool:
        """In this process: only after a fresh one has run the graph, and none has died of it."""
        for attempt in self._attempts:
            if attempt.outcome.is_lost and attempt.outcome.stage != "save":
                return False
        return self.failure.stage in ("call", "compare")

    @property
    def was_loaded_elsewhere(self) -> bool:
        """Whether it failed in another interpreter, or on another device, than it was saved in."""
        is_moved = not self.artifact.cpu_only and self.attempt.load_device != self._request.device
        return bool(self.attempt.load_in or is_moved) and not self.artifact.copied

    def seconds_left(self) -> float:
        """Raises once the time is up."""
        left = self._deadline - time.monotonic()
        if left <= 0:
            raise OutOfTime
        return left

    def load_again(self, switched_off: str | None = None, without_onednn: bool = False) -> Outcome:
        """Verifies the failed file again. For `switched_off`, see `formats/switches.py`."""
        request = self._request_for_experiment()
        if without_onednn:
            # Only a new process reads the variable. A graph needs none of the project's code there.
            request = replace(request, isolation="process")
        is_of_a_file = any(
            attempt.artifact and attempt.artifact.copied for attempt in self._attempts
        )
        with Dispatcher(
            self.bundle, request, without_onednn=without_onednn, is_confined=is_of_a_file
        ) as dispatcher:
            dispatcher.submit(self.artifact, lambda job: replace(job, switched_off=switched_off))
            return self._in_time(dispatcher.attempts()[0].outcome)

    def loads(
        self,
        switched_off: str | None = None,
        repair: str | None = None,
        keras_flavour: str | None = None,
    ) -> bool:
        """Whether a user's file loads with that change, where it did not. See `Job` for each."""
        request = self._request_for_experiment()

        def with_change(job: Job) -> Job:
            return replace(
                job, switched_off=switched_off, repair=repair, keras_flavour=keras_flavour
            )

        artifact = replace(self.artifact, outcome=None, needs=Needs.PROJECT_CODE)
        target, device = self.attempt.load_in, self.attempt.load_device
        with Dispatcher(self.bundle, request, is_confined=True) as dispatcher:
            reply = dispatcher.start("try_load", artifact, target, device, with_change)()
        return self._in_time(reply.outcome).passed

    def search(self) -> Proof:
        """Has a fresh process run `search.py`."""
        request, seconds = self._request_for_experiment(), self.seconds_left()

        def as_search(job: Job) -> Job:
            return replace(job, failure=replace(self.failure, description=None), seconds=seconds)

        # The search imports the project's code, and it is many loads, each with its own limit.
        artifact = replace(self.artifact, needs=Needs.PROJECT_CODE)
        with Dispatcher(self.bundle, replace(request, timeout=seconds)) as dispatcher:
            reply = dispatcher.start("search", artifact, None, request.device, as_search)()
        self._in_time(reply.outcome)
        return Proof() if reply.proof is None else records.from_json(Proof, reply.proof)

    def round_trip(self, original: Original, format: Format, bundle: Bundle) -> Outcome:
        """`bundle` must hold the record of that original."""
        request = replace(self._request_for_experiment(), formats=[format])
        with Dispatcher(bundle, request) as dispatcher, original.subject.stand_ins.active():
            (artifact,) = save.artifacts(original, [format], None, request, bundle)
            try:
                dispatcher.submit(artifact)
                return self._in_time(dispatcher.attempts()[0].outcome)
            finally:
                shutil.rmtree(bundle.folder / artifact.folder, ignore_errors=True)

    def saves(self) -> bool:
        """Whether the model can now be saved."""
        request = replace(self._request_for_experiment(), formats=[self.format])
        (artifact,) = save.artifacts(self.original, [self.format], None, request, self.bundle)
        shutil.rmtree(self.bundle.folder / artifact.folder, ignore_errors=True)
        return artifact.outcome is None

    @contextlib.contextmanager
    def recorded(self, original: Original, is_whole: bool = False) -> Iterator[Bundle]:
        """A new bundle with what the model does now. Without `is_whole`, it is only a part."""
        request = replace(self._request_for_experiment(), targets=None)
        if not is_whole:
            # No name of an output applies to a part.
            rtol = {"": request.rtol[""]} if "" in request.rtol else {}
            random = [""] if self.bundle.manifest.random else []
            request = replace(request, rtol=rtol, atol={}, random_outputs=random)
        with temporary(self.bundle.folder.parent, request.device) as bundle:
            original.restore()
            record.observe(original, request, bundle)
            if self.failure.stage == "compare":
                noise.measure(original, bundle, Observation.read(bundle))
            yield bundle

    def _request_for_experiment(self) -> Request:
        """Without serving, and without the variants unless one of those has failed."""
        asked = self._request
        allow = [*asked.allow, "serving"]
        if self.failure.call not in (None, *VARIANTS):
            allow.append("variants")
        request = replace(asked, allow=allow, timeout=min(asked.timeout, self.seconds_left()))
        if self.artifact.copied:
            return replace(request, load_in=[self.attempt.load_in] if self.attempt.load_in else [])
        return replace(request, load_in=[], load_device=asked.device)

    def _in_time(self, outcome: Outcome) -> Outcome:
        """A load that the deadline has cut short shows nothing."""
        if outcome.failed:
            self.seconds_left()
        return outcome
