"""What a Keras model does with `training=True`: its outputs, its masks and its penalties."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from .. import compare, internals, spelling
from ..bundle import tree
from ..bundle.outcome import Outcome
from ..bundle.tree import Tree
from ..compare.tolerances import Tolerances
from ..errors import blame
from ..findings.differences import Difference, Quantity
from ..subjects import layers, tensors, tracing
from ..subjects.base import Subject
from ..subjects.kinds.keras_model import KerasModel
from ..subjects.state import training
from ..subjects.state.snapshot import Snapshot, undone
from .base import ConfigProbe
from .sides import Candidate

_SEED = 1
#: Two loaded copies must agree under this many seeds before a difference counts.
_SEEDS_TO_AGREE_ON = 8
_QUANTITIES = {"outputs": Quantity.OUTPUT, "masks": Quantity.MASK, "loss": Quantity.PENALTY}


class TrainingMode(ConfigProbe):
    changes_model = False  # `_call_in_training` undoes each call itself.

    def observe(self, subject: Subject, inputs: Tree) -> Tree:
        name = None if layers.is_model(subject.model) else subject.model.name
        observed = {"single_layer": name, "call": None}
        # A model that cannot be called in training mode has no such call to lose.
        with blame.ignoring_model_errors():
            observed["call"] = _call_in_training(subject, None, inputs, _SEED)
        return observed

    def check(self, candidate: Candidate) -> Outcome:
        expected = self.expected(candidate)
        if expected["call"] is None or candidate.load_again is None:
            return Outcome("passed")
        try:
            differences = _differences(candidate, expected["call"], expected["single_layer"])
        except Exception as error:
            headline = f"{candidate.terms.call_failed} in training mode"
            outcome = Outcome.raised("call", headline, error)
        else:
            outcome = candidate.outcome_of(differences)
        return candidate.postpone(as_of_training(outcome))


def as_of_training(outcome: Outcome) -> Outcome:
    """Marks a failure as one that a model which only predicts would never meet."""
    if not outcome.failed:
        return outcome
    marked = replace(outcome, in_training=True, when=f"{outcome.when}, in training")
    return marked.with_remarks(
        f"if the loaded model will only predict, {spelling.to_allow('training')}"
    )


def _differences(
    candidate: Candidate, expected: Tree, single_layer: str | None
) -> list[Difference]:
    def call(subject: Subject, seed: int) -> Tree:
        return _call_in_training(subject, single_layer, candidate.inputs, seed)

    def differences_in(part: str, first: Tree, second: Tree) -> list[Difference]:
        tolerances = candidate.terms.tolerances
        if part != "outputs":
            # Losses are summed in the order of the layers, which loading can change.
            tolerances = Tolerances(tolerances.compute_dtype, exact=False)
        return list(compare.outputs(first[part], second[part], tolerances))

    seen = call(candidate.subject, _SEED)
    known = [part for part in _QUANTITIES if expected[part] is not None]
    differing = [part for part in known if differences_in(part, expected, seen)]
    if not differing:
        return []

    # Equal seeds do not reach every source of randomness, such as a seed that a constructor draws.
    # So a difference counts only where two loaded copies agree with each other.
    assert candidate.load_again is not None
    second_copy = candidate.load_again()
    for seed in range(_SEED, _SEED + _SEEDS_TO_AGREE_ON):
        both = call(candidate.subject, seed), call(second_copy, seed)
        differing = [part for part in differing if not differences_in(part, *both)]
        if not differing:
            return []

    differences = []
    for part in differing:
        for difference in differences_in(part, expected, seen):
            place = replace(difference.place, quantity=_QUANTITIES[part])
            differences.append(replace(difference, place=place))
    return differences


def _call_in_training(subject: Subject, single_layer: str | None, inputs: Tree, seed: int) -> Tree:
    target = _layer_or_model(subject.model, single_layer)
    # Eagerly, since a trace keeps the seeds that it was made with.
    with undone(Snapshot.take(subject)), training.pinned_randomness(
        subject, seed
    ), tracing.eagerly():
        subject.reset_recurrent_state()
        outputs = KerasModel(target).run(subject.arguments(inputs), training=True)
        masks = [internals.MASK.get(leaf) for _, leaf in tree.leaves(outputs) if leaf is not None]
        observed = {"outputs": outputs, "masks": masks, "loss": None}
        with blame.ignoring_model_errors():  # Keras 2 can list a symbolic tensor among the losses.
            losses = [tensors.to_array(loss).astype(np.float32).sum() for loss in target.losses]
            observed["loss"] = np.array(sum(losses), np.float32)
        return tensors.to_plain(observed, lambda leaf: tensors.to_array(tensors.converted(leaf)))


def _layer_or_model(model: Any, single_layer: str | None) -> Any:
    """A single layer comes back inside a model, which has fixed the outputs of inference."""
    if single_layer is not None and layers.is_model(model):
        for layer in layers.sublayers(model):
            if layer.name == single_layer:
                return layer
    return model  # A layer that overrides `__call__` has become the ops that it is made of.
