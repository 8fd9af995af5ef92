"""Which weights of a Keras model train, and what their constraints allow."""

from __future__ import annotations

from typing import Iterator

import numpy as np

from .. import compare
from ..bundle.outcome import Outcome
from ..bundle.tree import Tree
from ..compare.tolerances import Allowance
from ..errors import blame
from ..findings.differences import Difference, OtherTrainable, Place, Quantity
from ..subjects.base import Subject
from ..subjects.variables import Variable
from . import weights
from .base import ConfigProbe
from .sides import Candidate
from .training_mode import as_of_training

#: How many of a constrained weight's values are compared.
_SAMPLE_SIZE = 64


class TrainableWeights(ConfigProbe):
    title = "the trainable weights"
    changes_model = False

    def observe(self, subject: Subject, inputs: Tree) -> Tree:
        """By name: whether the weight trains, and what its constraint makes of extreme values."""
        trainable = {Variable(weight).key for weight in subject.model.trainable_weights}
        observed = {}
        for name, weight in (weights.by_name_of(subject) or {}).items():
            trains = weight.key in trainable
            observed[name] = trains, _constrained_sample(weight) if trains else np.zeros(0)
        return observed

    def compare(self, expected: Tree, seen: Tree, candidate: Candidate) -> Iterator[Difference]:
        if candidate.lora_is_gone:
            return  # Enabling LoRA is what froze the other weights, so they thaw with it.
        loaded = weights.by_name_of(candidate.subject) or {}
        for name, twin in compare.pair_weights(candidate.expected.weights or {}, loaded).items():
            (trained, sample), (trains, sample_now) = expected[name], seen[twin]
            if trained != trains:
                yield OtherTrainable(Place(Quantity.WEIGHT, name), was_trainable=bool(trained))
            elif trained:
                place = Place(Quantity.CONSTRAINT, name)
                yield from compare.arrays(place, sample, sample_now, Allowance(1e-5))

    def check(self, candidate: Candidate) -> Outcome:
        return candidate.postpone(as_of_training(super().check(candidate)))


def _constrained_sample(weight: Variable) -> np.ndarray:
    if getattr(weight.source, "constraint", None) is not None:
        extreme = np.random.default_rng(0).normal(0, 100, weight.shape).astype(weight.read().dtype)
        with blame.ignoring_model_errors():
            return compare.widened(weight.constrain(extreme).reshape(-1)[:_SAMPLE_SIZE])
    return np.zeros(0)
