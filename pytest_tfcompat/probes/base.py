"""The base class of every probe."""

from __future__ import annotations

from dataclasses import replace
from typing import Iterable

from .. import compare
from ..bundle import migrations
from ..bundle.outcome import Outcome
from ..bundle.tree import Tree
from ..findings.differences import Place, Quantity
from ..findings.kinds import Finding
from ..subjects.base import Subject
from ..subjects.state.snapshot import Snapshot, undone
from .sides import Candidate, Recording
from .terms import Role


class Probe:
    """One thing that is compared.

    A simple probe sets `title`, and defines `applies` and `observe`; and `compare`, if the outputs'
    tolerance does not suit it. The other methods run those three on the two sides of a round trip.
    A probe overrides them if it needs more, such as a second copy of the model or the file itself.
    """

    #: What a message calls the thing, as in "the learning rate differs after loading".
    title = "the model"
    #: Whether `observe` may change the model, as a call can. If so, it is given each side as that
    #: was saved, and the change is undone.
    changes_model = True
    #: Whether its findings help to explain any failure. It then also runs after one, and its own
    #: findings fail the model only if no other probe shows the harm that they do.
    gives_clues = False

    def __init__(self, file: str) -> None:
        #: The name under which the bundle holds what it observed of the original.
        self.file = file

    def applies(self, subject: Subject) -> bool:
        """Whether this model can be observed. It is asked of each side."""
        return True

    def observe(self, subject: Subject, inputs: Tree) -> Tree:
        """NumPy arrays and plain values, in any dicts and lists. `inputs` suit `subject.call`."""
        raise NotImplementedError

    def compare(self, expected: Tree, seen: Tree, candidate: Candidate) -> Iterable[Finding]:
        """By default, the two observations must agree as closely as the outputs must."""
        for difference in compare.outputs(expected, seen, candidate.terms.tolerances):
            path = difference.place.name
            title = f"{self.title} {path!r}" if path else self.title
            yield replace(difference, place=Place(Quantity.OTHER, title))

    def prepare(self, recording: Recording) -> None:
        """Changes the original before any probe observes it, and before it is saved."""

    def record(self, recording: Recording) -> None:
        """Observes the original, and writes that into the bundle."""
        original = recording.original
        if not recording.is_reference and self.applies(original.subject):
            if self.changes_model:
                original.start.restore_contents()
            recording.bundle.write(self.file, self._observed(original.subject, original.inputs))

    def can_check(self, candidate: Candidate) -> bool:
        is_recorded = migrations.has_observation(candidate.bundle, self.file)
        return is_recorded and candidate.terms.role is Role.COPY and self.applies(candidate.subject)

    def check(self, candidate: Candidate) -> Outcome:
        """Observes the candidate, and compares that with what the bundle holds."""
        subject = candidate.subject
        try:
            if self.changes_model and candidate.load_again:
                subject = candidate.load_again()  # Earlier probes' calls may have moved its state.
            seen = self._observed(subject, candidate.inputs)
        except Exception as error:
            return Outcome.raised("call", f"observing {self.title} failed", error)
        return candidate.outcome_of(self.compare(self.expected(candidate), seen, candidate))

    def expected(self, candidate: Candidate) -> Tree:
        """What `record` wrote."""
        return migrations.read_observation(candidate.bundle, self.file)

    def _observed(self, subject: Subject, inputs: Tree) -> Tree:
        if not self.changes_model:
            return self.observe(subject, inputs)
        with undone(Snapshot.take(subject)):
            subject.reset_recurrent_state()
            return self.observe(subject, inputs)


class BundledProbe(Probe):
    """A probe that stores nothing of its own, since the outputs' record has all that it needs."""

    def record(self, recording: Recording) -> None:
        pass


class ConfigProbe(Probe):
    """A probe of what a Keras model must keep when the same runtime rebuilds it from its config."""

    def applies(self, subject: Subject) -> bool:
        return subject.is_keras and not subject.in_graph_mode and subject.method is None

    def record(self, recording: Recording) -> None:
        if recording.keeps_config:
            super().record(recording)

    def can_check(self, candidate: Candidate) -> bool:
        return candidate.terms.keeps_config and super().can_check(candidate)
