"""State that Keras's own files never hold. A check makes it equal on both sides, and says so."""

from __future__ import annotations

from typing import Any, Iterator

from ..bundle.manifest import Manifest
from ..compare import randomness
from ..compare.tolerances import Tolerances
from ..errors import blame
from ..findings import kinds
from ..findings.kinds import Finding
from ..subjects import layers, objects, tensors, tracing
from ..subjects.description import constructors
from ..subjects.kinds.keras_model import KerasModel
from ..subjects.original import Original
from ..subjects.state.snapshot import Snapshot, undone

#: Two draws can agree by chance.
_DRAWS = 8


def seeded_layer(original: Original) -> str | None:
    """The name of a layer that was given a seed, and draws random numbers in training."""
    subject, drawing = original.subject, []

    def note_draws(layer: Any, call: Any, *args: Any, **kwargs: Any) -> Any:
        outputs = call(*args, **kwargs)
        first = tensors.to_plain(outputs)
        again = (tensors.to_plain(call(*args, **kwargs)) for _ in range(_DRAWS))
        if any(randomness.changed(first, other, Tolerances(exact=False)) for other in again):
            drawing.append(layer.name)
        return outputs

    seeded = [layer for layer in subject.layers() if _was_given_a_seed(layer)]
    if not seeded:
        return None
    with blame.ignoring_model_errors(), undone(Snapshot.of(subject)), tracing.eagerly():
        with layers.intercepting(seeded, note_draws):
            KerasModel(subject.model).run(subject.arguments(original.inputs), training=True)
        return next(iter(drawing), None)
    return str(seeded[0].name)


def _was_given_a_seed(layer: Any) -> bool:
    if not isinstance(vars(layer).get("seed"), int):
        return False
    # Keras 3's RandomCrop makes up a seed, which cannot be told from a given one.
    constructor = getattr(type(layer).__init__, "__code__", None)
    if constructor and "make_default_seed" in constructors.names_in(constructor):
        return False
    # A layer that draws in the project's own way may keep its place in a weight.
    has_generator = any(objects.is_a(held, "SeedGenerator") for held in vars(layer).values())
    return has_generator or not blame.is_project_code(type(layer).call)


def lost(manifest: Manifest, resumes: bool) -> Iterator[Finding]:
    if manifest.had_recurrent_state:
        yield kinds.RecurrentStateLostWhenResuming() if resumes else kinds.RecurrentStateLost()
    if manifest.seeded_layer and resumes:
        yield kinds.SeedRestarts(manifest.seeded_layer)
