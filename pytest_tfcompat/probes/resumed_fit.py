"""Whether a `fit` that is interrupted, loaded and given new callbacks goes on as it would have.

The original runs one whole `fit`. It is then put back to how it was between two of the epochs, and
so is saved as a crash would have left it. The loaded copy runs the remaining epochs.

This probe has a round trip of its own, in which no other one is checked: a callback may restore
what the file lacks, or may be about to set it.
"""

from __future__ import annotations

import contextlib
import io
import re
from dataclasses import replace
from typing import Any, Iterator

import numpy as np

from .. import compare, versions
from ..bundle.manifest import Course
from ..bundle.outcome import Outcome
from ..bundle.tree import Tree
from ..compare.tolerances import Allowance
from ..errors import blame, messages
from ..findings.differences import (
    Difference,
    OtherCheckpoint,
    OtherProgress,
    Place,
    Quantity,
    SurplusVariables,
)
from ..results import UsageError
from ..subjects import objects
from ..subjects.description import callbacks as held_by_callbacks
from ..subjects.state import callback_files, fit
from ..subjects.state.snapshot import Snapshot, undone
from . import resuming
from .base import Probe
from .sides import Candidate, Recording

#: How far apart the weights may end, as a share of the most that the epochs have moved one.
_SHARE_IN_SAME_RUNTIME = 1e-3
_SHARE_OTHERWISE = 5e-2


class ResumedFit(Probe):
    def prepare(self, recording: Recording) -> None:
        if recording.callbacks is None:
            return
        if not versions.has_eager_functions_switch():
            raise UsageError("callbacks= needs TensorFlow 2.3 or later")
        try:
            observed = _Uninterrupted(recording).run()
        except Exception as error:
            blame.raise_unless_model_fault(error)
            problem = "the original model cannot be fitted with these callbacks"
            place = "they run in a new working folder"
            raise UsageError(f"{problem} ({place}): {messages.one_line(error)}") from None
        recording.bundle.write(self.file, observed)

    def record(self, recording: Recording) -> None:
        """`prepare` has recorded the run, since that decides which state is saved."""

    def can_check(self, candidate: Candidate) -> bool:
        return candidate.bundle.manifest.course is not None and candidate.resumes

    def check(self, candidate: Candidate) -> Outcome:
        candidate.progress("resume")
        course = candidate.bundle.manifest.course
        assert course is not None
        try:
            seen = resume(candidate)
        except Exception as error:
            return Outcome.raised("resume", "the resumed fit() failed", error)
        differences = list(self.compare(self.expected(candidate), seen, candidate))
        if not differences:
            return Outcome("passed", resumed=True)
        when = f"in a fit() that is resumed after epoch {course.resumes_at}"
        outcome = Outcome.from_findings(differences, stage="resume", when=when)
        if outcome.differs_in(Quantity.WEIGHT):
            return outcome
        plateau = f"from epoch {course.plateau_start + 1} to {course.plateau_end}"
        return outcome.with_remarks(f"both runs had made-up logs, which do not improve {plateau}")

    def compare(self, expected: Tree, seen: Tree, candidate: Candidate) -> Iterator[Difference]:
        course = candidate.bundle.manifest.course
        assert course is not None
        epochs = [fit.Epoch(**epoch) for epoch in expected["epochs"]]
        resumed = [fit.Epoch(**epoch) for epoch in seen["epochs"]]
        decisions = [
            *_other_end(epochs, resumed, course),
            *_other_learning_rate(epochs, resumed),
            *_other_checkpoints(epochs, resumed, course),
        ]
        # Other weights follow from those, and would only bury them.
        yield from decisions or _other_weights(expected, seen, candidate)


def resume(candidate: Candidate) -> Tree:
    """Runs the rest of the course on a loaded model, with new callbacks."""
    bundle, course = candidate.bundle, candidate.bundle.manifest.course
    assert course is not None
    assert candidate.make_callbacks is not None
    with callback_files.working_folder(bundle.folder) as folder, _without_printing():
        run = fit.Run(candidate.subject, course, folder)
        early: list[Tree] = []

        def note_weights(finished: int) -> None:
            if finished == course.resumes_at + 1:
                early.append(run.weights())

        run.between_epochs = note_weights
        callbacks = fit.make(candidate.make_callbacks)
        run.fit(resuming.stored_batch(bundle), callbacks, first_epoch=course.resumes_at)
        return _observation(run, early)


class _Uninterrupted:
    """The original's run. It leaves the original as it was at the interruption."""

    def __init__(self, recording: Recording) -> None:
        self._recording, self._original = recording, recording.original
        self._callbacks: list[Any] = []
        #: The weights after each epoch that may be the last before the interruption, or the next.
        self._weights: dict[int, Tree] = {}
        self._resumes_at = 0

    def run(self) -> Tree:
        bundle, subject = self._recording.bundle, self._original.subject
        batch = resuming.stored_batch(bundle)
        assert self._recording.callbacks is not None
        with contextlib.ExitStack() as stack:
            folder = stack.enter_context(callback_files.working_folder(bundle.folder))
            stack.enter_context(_without_printing())
            self._callbacks = fit.make(self._recording.callbacks)
            folder.make_folders_for(self._callbacks)
            stack.enter_context(_undoing_outside_model(self._callbacks))
            with undone(Snapshot.take(subject)):
                course = fit.plan(subject, batch, self._callbacks)
            run = fit.Run(subject, course, folder)
            run.between_epochs = lambda finished: self._note(finished, run, course, folder)
            run.fit(batch, self._callbacks, first_epoch=0)
            observed = self._observation(run)
        self._original.restore()
        acts_at = _first_new_rate(run.epochs, self._resumes_at)
        bundle.update_manifest(course=replace(course, resumes_at=self._resumes_at, acts_at=acts_at))
        return observed

    def _observation(self, run: fit.Run) -> Tree:
        if not self._resumes_at:
            problem = "they end fit() in its first epoch, on made-up logs of about 0.5"
            raise UsageError(f"callbacks: {problem}, so nothing resumes: leave that one out")
        early = [self._weights[self._resumes_at + 1]] if len(self._weights) > 1 else []
        return {**_observation(run, early), "at_interruption": self._weights[self._resumes_at]}

    def _note(
        self, finished: int, run: fit.Run, course: Course, folder: callback_files.WorkingFolder
    ) -> None:
        """By default the run is interrupted one epoch into the plateau, or before it stops."""
        latest = self._recording.interrupts_after or course.plateau_start + 1
        if finished <= latest:
            self._resumes_at, self._weights = finished, {}
            self._original.start = Snapshot.take(self._original.subject)
            self._original.held_by_callbacks = held_by_callbacks.record(self._callbacks)
            folder.keep()
        if finished <= latest + 1:
            self._weights[finished] = run.weights()


@contextlib.contextmanager
def _undoing_outside_model(callbacks: list[Any]) -> Iterator[None]:
    """The function may return callbacks that live on, and those may set any variable."""
    held = [slot.held() for callback in callbacks for slot in held_by_callbacks.slots(callback)]
    for callback in callbacks:
        held += held_by_callbacks.globals_of(callback)
    with undone(Snapshot(callbacks, objects.variables_of(held))):
        yield


def _first_new_rate(epochs: list[fit.Epoch], resumes_at: int) -> int | None:
    """None if that is no later than the interruption, as with a schedule for every epoch."""
    for earlier, epoch in zip(epochs, epochs[1:]):
        if epoch.learning_rates != earlier.learning_rates:
            return epoch.number if epoch.number > resumes_at else None
    return None


def _without_printing() -> contextlib.AbstractContextManager[object]:
    return contextlib.redirect_stdout(io.StringIO())


def _observation(run: fit.Run, early_weights: list[Tree]) -> Tree:
    """`early_weights` holds those after the first resumed epoch, unless that was the last."""
    epochs = [vars(epoch) for epoch in run.epochs]
    return {"epochs": epochs, "early": early_weights, "final": run.weights()}


def _other_end(
    epochs: list[fit.Epoch], resumed: list[fit.Epoch], course: Course
) -> Iterator[Difference]:
    last = epochs[-1].number + 1
    last_resumed = resumed[-1].number + 1 if resumed else course.resumes_at
    if last != last_resumed:
        yield OtherProgress(Place(Quantity.OTHER, "the last epoch"), last, last_resumed)


def _other_learning_rate(epochs: list[fit.Epoch], resumed: list[fit.Epoch]) -> Iterator[Difference]:
    """Only the first, as later ones follow from it."""
    by_number = {epoch.number: epoch.learning_rates for epoch in epochs}
    for epoch in resumed:
        for expected, seen in zip(by_number.get(epoch.number, ()), epoch.learning_rates):
            if not np.isclose(expected, seen, rtol=1e-5, atol=0, equal_nan=True):
                place = Place(Quantity.OTHER, f"the learning rate of epoch {epoch.number + 1}")
                yield OtherProgress(place, expected, seen)
                return


def _other_checkpoints(
    epochs: list[fit.Epoch], resumed: list[fit.Epoch], course: Course
) -> Iterator[Difference]:
    """One that is written every so many steps may come in other epochs, which loses nothing."""
    shared = {epoch.number for epoch in epochs} & {epoch.number for epoch in resumed}
    plateau = {number for number in shared if number < course.plateau_end}
    at_interruption = _last_changes(epochs, set(range(course.resumes_at)))
    on_plateau, resumed_on_plateau = _last_changes(epochs, plateau), _last_changes(resumed, plateau)
    periodic = set(map(_without_numbers, on_plateau))
    after_interruption = _last_changes(epochs, shared)

    for name, number in resumed_on_plateau.items():
        is_replaced = name in at_interruption and name not in after_interruption
        if is_replaced or _without_numbers(name) not in periodic:
            yield _other_checkpoint(name, at_interruption.get(name), number)

    written_later = set(map(_without_numbers, _last_changes(resumed, shared - plateau)))
    for name, number in _last_changes(epochs, shared - plateau).items():
        if _without_numbers(name) not in periodic | written_later:
            yield _other_checkpoint(name, number, at_interruption.get(name))


def _last_changes(epochs: list[fit.Epoch], numbers: set[int]) -> dict[str, int]:
    """By file: the last of those epochs that has changed it, counted from 1."""
    changes = {}
    for epoch in epochs:
        if epoch.number in numbers:
            changes.update(dict.fromkeys(epoch.changed_files, epoch.number + 1))
    return changes


def _without_numbers(name: str) -> str:
    """A file's name may hold an epoch, a loss or the time."""
    return re.sub(r"\d+", "", name)


def _other_checkpoint(name: str, expected: int | None, seen: int | None) -> Difference:
    place = Place(Quantity.OTHER, f"the checkpoint {callback_files.as_given(name)}")
    return OtherCheckpoint(place, expected, seen)


def _other_weights(expected: Tree, seen: Tree, candidate: Candidate) -> list[Difference]:
    manifest = candidate.bundle.manifest
    is_repeatable = manifest.resume is not None and manifest.resume.repeatable
    # From the same seed, each backend of Keras draws other numbers.
    if not is_repeatable or candidate.subject.backend != manifest.backend:
        return []

    is_exact = candidate.terms.tolerances.exact
    share = _SHARE_IN_SAME_RUNTIME if is_exact else _SHARE_OTHERWISE
    stages = [(*pair, share) for pair in zip(expected["early"], seen["early"])]
    # Over many epochs, the rounding of another runtime grows without bound.
    if is_exact or not stages:
        stages.append((expected["final"], seen["final"], _SHARE_OTHERWISE))
    for saved, loaded, share in stages:
        largest_move = compare.largest_move(expected["at_interruption"], saved)
        allowance = Allowance(1e-6, share * largest_move)
        compared = compare.weights(saved, loaded, allowance)
        differences = [found for found in compared if not isinstance(found, SurplusVariables)]
        if differences:
            return differences
    return []
