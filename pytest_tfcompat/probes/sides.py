"""The two sides of a check, as a probe is given them."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Callable, Collection, Iterable, Mapping

from ..bundle.folder import Bundle
from ..bundle.job import Job
from ..bundle.manifest import Artifact
from ..bundle.observation import FIRST, Observation
from ..bundle.outcome import Outcome
from ..bundle.tree import Tree
from ..findings.kinds import Finding
from ..formats.base import Format
from ..subjects.base import Subject
from ..subjects.inputs.arrange import Arrangement
from ..subjects.original import Original
from ..subjects.state.snapshot import Snapshot
from ..subjects.variables import Values
from .terms import Terms

#: Told the name of each stage as it begins.
Progress = Callable[[str], None]
#: Given the expected outputs and a model's, returns the latter in the nesting of the former.
Nest = Callable[[Tree, Tree], Tree]


@dataclass(frozen=True)
class Recording:
    """The original, and what the user has asked of it."""

    original: Original
    bundle: Bundle
    allow: Collection[str]
    #: By the user's names for the outputs.
    rtol: Mapping[str, float]
    atol: Mapping[str, float]
    random_outputs: list[str]
    named_device: str | None
    #: Whether the user asked to compare training; and if so, the labels of the original's inputs.
    trains: bool
    targets: Tree
    sample_weight: Tree
    #: Whether another model will be compared with it, and not a copy of itself.
    is_reference: bool
    #: Whether this very runtime is going to load it from a file that holds its config.
    keeps_config: bool
    #: Whether a format of this round trip may write a SavedModel, and whether each one does.
    is_exported: bool = False
    is_only_exported: bool = False
    #: Whether the calls that follow a save can be recorded, to tell state from randomness.
    follows_state: bool = False
    #: Makes the callbacks, in the round trip of a resumed `fit`.
    callbacks: Callable[[], object] | None = None
    #: See `Request`.
    interrupts_after: int | None = None


@dataclass(frozen=True)
class LoadedFile:
    """Where a candidate came from."""

    job: Job
    format: Format
    #: The artifact's folder.
    folder: Path
    #: Loads a changed copy of that folder. None for a user's file that must match another model.
    load_from: Callable[[Path], Candidate] | None = None


def _as_they_are(expected: Tree, outputs: Tree) -> Tree:
    return outputs


def _tell_nobody(stage: str) -> None:
    pass


@dataclass
class Candidate:
    """A model that must do what the bundle says that the original did."""

    subject: Subject
    bundle: Bundle
    #: The original's calls, with the inputs in the form that this model takes.
    expected: Observation
    terms: Terms
    nest: Nest = field(default=_as_they_are)
    progress: Progress = field(default=_tell_nobody)
    #: Gives a new copy of the model, where that came from a file.
    load_again: Callable[[], Subject] | None = None
    file: LoadedFile | None = None
    #: What it was loaded from, also in an experiment, which has no `file`.
    artifact: Artifact | None = None
    #: Makes the new callbacks of a resumed `fit`.
    make_callbacks: Callable[[], object] | None = None
    #: For another model: its state before any call, and how its inputs pair with the original's.
    start: Snapshot | None = None
    arrangement: Arrangement | None = None

    #: Its weights before any call, if a training step is going to be compared.
    weights_as_loaded: Values = field(default_factory=Values)
    #: The first failure that was given to `postpone`.
    postponed: Outcome | None = None
    #: Whether the weights have shown that loading dropped the model's LoRA factors.
    lora_is_gone: bool = False

    @property
    def inputs(self) -> Tree:
        """Those of the first call."""
        return self.expected.inputs_of(FIRST)

    @property
    def random_outputs(self) -> list[str]:
        """The paths of the outputs whose values are not compared."""
        return self.bundle.manifest.random if self.terms.random is None else self.terms.random

    @property
    def resumes(self) -> bool:
        """Whether a further training step is compared."""
        return self.terms.resumes and self.subject.can_train

    @property
    def terms_of_files(self) -> Terms:
        """For a file's signatures. Another model's coarser dtype excuses no difference there.

        Classes and labels are those of the model's own call, so they do not apply.
        """
        dtype = self.bundle.manifest.compute_dtype
        tolerances = replace(self.terms.tolerances, compute_dtype=dtype, top1=None)
        return replace(self.terms, tolerances=tolerances, max_drop=None)

    def postpone(self, outcome: Outcome) -> Outcome:
        """Leaves a failure to `Resuming`, if that runs: a step shows the harm that it does."""
        if not (outcome.failed and self.resumes):
            return outcome
        self.postponed = self.postponed or outcome
        return Outcome("passed")

    def outcome_of(self, findings: Iterable[Finding], circumstance: str = "") -> Outcome:
        """`circumstance` ends the headline of a difference, as ", in training" does."""
        return Outcome.from_findings(
            findings, self.terms.allow, when=self.terms.when + circumstance
        )

    def undo_calls(self) -> None:
        """For another model: puts back the variables that the calls so far have changed."""
        if self.start:
            self.start.restore_contents()
