"""Runs the experiments of one check, and keeps their time budget."""

from __future__ import annotations

import contextlib
import copy
import shutil
import time
from dataclasses import replace
from typing import Iterator

from ...bundle.folder import Bundle, temporary
from ...bundle.manifest import Artifact, Needs
from ...bundle.observation import VARIANTS, Observation
from ...bundle.outcome import Outcome
from ...bundle.proof import Proof
from ...formats.base import Format
from ...pipeline import expect, noise, save
from ...pipeline.dispatch import Attempt, Dispatcher
from ...pipeline.request import Request
from ...subjects.original import Original


class OutOfTime(BaseException):
    """No `Exception`, so that it passes the guards that hold those against a model."""


class Lab:
    """Experiments run where the model was saved: in this TensorFlow, and on its device."""

    attempt: Attempt
    failure: Outcome
    artifact: Artifact

    def __init__(self, bundle: Bundle, request: Request, attempts: list[Attempt]) -> None:
        self.bundle, self._asked = bundle, request
        self._outcomes = [attempt.outcome for attempt in attempts]
        self.is_of_a_file = any(one.artifact and one.artifact.copied for one in attempts)
        self._deadline = time.monotonic() + request.explain

    def about(self, attempt: Attempt) -> Lab:
        assert attempt.artifact is not None
        lab = copy.copy(self)
        lab.attempt, lab.failure, lab.artifact = attempt, attempt.outcome, attempt.artifact
        return lab

    @property
    def may_run_graphs(self) -> bool:
        """In this process: only after a fresh one has run the graph, and none has died of it."""
        if any(outcome.is_lost and outcome.stage != "save" for outcome in self._outcomes):
            return False
        return self.failure.stage in ("call", "compare")

    @property
    def is_abroad(self) -> bool:
        is_moved = not self.artifact.cpu_only and self.attempt.load_device != self._asked.device
        return bool(self.attempt.load_in or is_moved) and not self.artifact.copied

    def request(self) -> Request:
        """Without serving, and variants unless one failed. Raises once the time is up."""
        left, asked = self._deadline - time.monotonic(), self._asked
        if left <= 0:
            raise OutOfTime
        skipped = ["serving", *["variants"] * (self.failure.call not in (None, *VARIANTS))]
        asked = replace(asked, allow=[*asked.allow, *skipped], timeout=min(asked.timeout, left))
        if self.artifact.copied:
            return replace(asked, load_in=list(filter(None, [self.attempt.load_in])))
        return replace(asked, load_in=[], load_device=asked.device)

    def load_again(self, switched_off: str | None = None, without_onednn: bool = False) -> Outcome:
        # Only a new process reads the variable. A graph needs none of the project's code there.
        request = replace(self.request(), isolation="process") if without_onednn else self.request()
        how = {"without_onednn": without_onednn, "is_confined": self.is_of_a_file}
        with Dispatcher(self.bundle, request, None, None, **how) as dispatcher:
            dispatcher.submit(self.artifact, lambda job: replace(job, switched_off=switched_off))
            return self._in_time(dispatcher.attempts()[0].outcome)

    def put_back(self, failure: Outcome) -> Proof:
        request = self.request()
        seconds = self._deadline - time.monotonic()
        # The search imports the project's code, and it is many loads, each with its own limit.
        artifact = replace(self.artifact, needs=Needs.PROJECT_CODE)
        with Dispatcher(self.bundle, replace(request, timeout=seconds)) as dispatcher:
            reply = dispatcher.start(
                "put_back",
                artifact,
                None,
                request.device,
                lambda job: replace(job, failure=failure, seconds=seconds),
            )()
        self._in_time(reply.outcome)
        return reply.proof or Proof()

    def round_trip(self, original: Original, format: Format, bundle: Bundle) -> Outcome:
        request = replace(self.request(), formats=[format])
        with Dispatcher(bundle, request) as dispatcher, original.subject.stand_ins.active():
            (artifact,) = save.artifacts(original, [format], None, request, bundle)
            try:
                dispatcher.submit(artifact)
                return self._in_time(dispatcher.attempts()[0].outcome)
            finally:
                shutil.rmtree(bundle.folder / artifact.folder, ignore_errors=True)

    def saves(self, original: Original, format: Format) -> bool:
        request = replace(self.request(), formats=[format])
        (artifact,) = save.artifacts(original, [format], None, request, self.bundle)
        shutil.rmtree(self.bundle.folder / artifact.folder, ignore_errors=True)
        return artifact.outcome is None

    @contextlib.contextmanager
    def bundle_of(self, original: Original, is_whole: bool = False) -> Iterator[Bundle]:
        """What the model does, or a part of it. No name of an output applies to a part."""
        request = replace(self.request(), targets=None)
        if not is_whole:
            rtol = {"": request.rtol[""]} if "" in request.rtol else {}
            random = [""] if self.bundle.manifest.random else []
            request = replace(request, rtol=rtol, atol={}, random_outputs=random)
        with temporary(self.bundle.folder.parent, request.device) as bundle:
            original.put_back()
            expect.write(original, request, bundle)
            if self.failure.stage == "compare":
                noise.measure(original, bundle, Observation.read(bundle))
            yield bundle

    @contextlib.contextmanager
    def lending(self, name: str) -> Iterator[None]:
        """For arrays that only an experiment needs, and that must not stay in the bundle."""
        try:
            yield
        finally:
            self.bundle.remove(name)

    def _in_time(self, outcome: Outcome) -> Outcome:
        if outcome.failed and time.monotonic() >= self._deadline:
            raise OutOfTime
        return outcome
