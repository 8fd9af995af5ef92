"""State that Keras's own files never hold. A check makes it equal on both sides, and says so."""

from __future__ import annotations

from typing import Iterator

from ..bundle.manifest import Manifest
from ..errors.blame import is_project_code
from ..findings import kinds
from ..findings.kinds import Finding
from ..subjects.original import Original
from . import traits


def seeded_layer(original: Original) -> str | None:
    """The name of a layer of Keras's that has a seed, if the model draws at all in training."""
    for layer in original.subject.layers():
        if not is_project_code(type(layer)) and isinstance(vars(layer).get("seed"), int):
            return layer.name if traits.may_draw_in_training(original) else None
    return None


def lost(manifest: Manifest, resumes: bool) -> Iterator[Finding]:
    if manifest.had_recurrent_state:
        yield kinds.RecurrentStateLostWhenResuming() if resumes else kinds.RecurrentStateLost()
    if manifest.seeded_layer and resumes:
        yield kinds.SeedRestarts(manifest.seeded_layer)
