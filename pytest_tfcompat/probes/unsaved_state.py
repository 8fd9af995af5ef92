"""State that Keras's own files never hold. A check makes it equal on both sides, and says so."""

from __future__ import annotations

from typing import Any, Callable

from ..bundle.outcome import Outcome
from ..bundle.tree import Tree
from ..compare import randomness
from ..compare.tolerances import Tolerances
from ..errors import blame
from ..findings import kinds
from ..findings.kinds import Finding
from ..subjects import layers, objects, tensors, tracing
from ..subjects.description import methods
from ..subjects.kinds.keras_model import KerasModel
from ..subjects.original import Original
from ..subjects.state.snapshot import Snapshot, undone
from .base import Probe
from .sides import Candidate, Recording

#: Two draws can agree by chance.
_DRAWS = 8


class UnsavedState(Probe):
    def record(self, recording: Recording) -> None:
        original, bundle = recording.original, recording.bundle
        bundle.update_manifest(
            had_recurrent_state=original.had_recurrent_state or None,
            seeded_layer=_seeded_layer(original) if bundle.manifest.resume else None,
        )

    def can_check(self, candidate: Candidate) -> bool:
        return candidate.terms.drops_state

    def check(self, candidate: Candidate) -> Outcome:
        manifest = candidate.bundle.manifest
        lost: list[Finding] = []
        if manifest.had_recurrent_state and candidate.resumes:
            lost.append(kinds.RecurrentStateLostWhenResuming())
        elif manifest.had_recurrent_state:
            lost.append(kinds.RecurrentStateLost())
        if manifest.seeded_layer and candidate.resumes:
            lost.append(kinds.SeedRestarts(manifest.seeded_layer))
        return Outcome.from_findings(lost, candidate.terms.allow, stage="resume")


def _seeded_layer(original: Original) -> str | None:
    """The name of a layer that was given a seed, and draws random numbers in training."""
    subject = original.subject
    seeded = list(filter(_was_given_a_seed, subject.layers()))
    if not seeded:
        return None
    drawing: list[str] = []

    def note_draws(layer: Any, call: Callable[..., Tree], args: Tree, kwargs: Tree) -> Tree:
        outputs = call(*args, **kwargs)
        first = tensors.to_plain(outputs)
        for _ in range(_DRAWS):
            again = tensors.to_plain(call(*args, **kwargs))
            if randomness.changed(first, again, Tolerances(exact=False)):
                drawing.append(layer.name)
                break
        return outputs

    with blame.ignoring_model_errors(), undone(Snapshot.take(subject)), tracing.eagerly():
        with layers.intercepting(seeded, note_draws):
            KerasModel(subject.model).run(subject.arguments(original.inputs), training=True)
        return drawing[0] if drawing else None
    return str(seeded[0].name)  # The model cannot be called so, and any of them may draw.


def _was_given_a_seed(layer: Any) -> bool:
    if not isinstance(vars(layer).get("seed"), int):
        return False
    # Keras 3's RandomCrop makes up a seed, which cannot be told from a given one.
    constructor = getattr(type(layer).__init__, "__code__", None)
    if constructor and "make_default_seed" in methods.names_in(constructor):
        return False
    # A layer that draws in the project's own way may keep its place in a weight.
    has_generator = any(objects.is_a(value, "SeedGenerator") for value in vars(layer).values())
    return has_generator or not blame.is_project_code(type(layer).call)
