"""With `targets`: the gradients of a loaded SavedModel, since that is how people fine-tune one.

The file holds no loss. So both sides differentiate one weighted sum of their outputs.
"""

from __future__ import annotations

from collections import defaultdict
from dataclasses import replace
from typing import Any, Collection, Iterator

import numpy as np
import tensorflow as tf

from .. import compare
from ..bundle import tree
from ..bundle.observation import FIRST
from ..bundle.outcome import Outcome
from ..bundle.tree import Tree
from ..compare.tolerances import Allowance, covers
from ..errors import blame
from ..findings.differences import Difference, NoGradient, Place, Quantity
from ..subjects import tensors, tracing
from ..subjects.base import Subject
from ..subjects.kinds.module import Restored
from ..subjects.state.snapshot import Snapshot, undone
from ..subjects.variables import Variable, by_name
from .base import Probe
from .sides import Candidate, Recording
from .terms import Role

#: How far a gradient may be off, as a share of its largest value. Rounding can move an input of a
#: ReLU across zero, or change which value a pooling picks, and that changes gradients by a step.
_SHARE = 2e-2
_SHARE_IN_HALF_PRECISION = 3e-1
#: A gradient that should be zero is all rounding. So none is judged by less than this share of
#: the model's largest.
_LEAST_SCALE = 1e-2


class ExportGradients(Probe):
    def record(self, recording: Recording) -> None:
        original, subject = recording.original, recording.original.subject
        if not (recording.trains and recording.is_exported) or subject.backend:
            return
        original.start.restore_contents()
        trainable = by_name(weight for weight in subject.weights() or () if weight.trainable)
        # An original that has no gradients at inference leaves nothing to compare.
        with blame.ignoring_model_errors(), undone(Snapshot.take(subject)), tracing.eagerly():
            digests = {name: compare.digest(weight) for name, weight in trainable.items()}
            by_key = _gradients(subject, original.inputs, recording.bundle.manifest.random)
            gradients = {}
            for name, weight in trainable.items():
                if weight.key in by_key:
                    gradients[name] = {"weight": digests[name], "gradient": by_key[weight.key][1]}
            if gradients:
                recording.bundle.write(self.file, gradients)

    def can_check(self, candidate: Candidate) -> bool:
        is_export = isinstance(candidate.subject, Restored) and candidate.terms.role is Role.COPY
        return is_export and candidate.terms.will_train and candidate.bundle.has(self.file)

    def check(self, candidate: Candidate) -> Outcome:
        candidate.progress("resume")
        assert candidate.load_again is not None
        try:
            subject = candidate.load_again()  # The other probes' calls may have moved its state.
            unjudged = candidate.random_outputs
            seen = _gradients(subject, candidate.inputs, unjudged, candidate).values()
        except Exception as error:
            return Outcome.raised("resume", "the loaded model has no gradient", error)
        differences = self.compare(self.expected(candidate), list(seen), candidate)
        outcome = Outcome.from_findings(differences, stage="resume", when=candidate.terms.when)
        return replace(outcome, resumed=True)

    def compare(self, expected: Tree, seen: Tree, candidate: Candidate) -> Iterator[Difference]:
        # A SavedModel names its variables in its own way, so they are paired by their values.
        by_digest = defaultdict(list)
        for digest, gradient in seen:
            by_digest[digest].append(gradient)
        is_coarse = "16" in candidate.terms.tolerances.compute_dtype
        share = _SHARE_IN_HALF_PRECISION if is_coarse else _SHARE
        largest = max(compare.magnitude(saved["gradient"]) for saved in expected.values())
        allowance = Allowance(share, share * _LEAST_SCALE * largest)

        for name, saved in expected.items():
            place, twins = Place(Quantity.GRADIENT, name), by_digest[saved["weight"]]
            by_twin = [
                list(compare.arrays(place, saved["gradient"], twin, allowance)) for twin in twins
            ]
            if not twins and compare.magnitude(saved["gradient"]):
                yield NoGradient(place)
            elif twins and all(by_twin):
                yield by_twin[0][0]


def _gradients(
    subject: Subject, inputs: Tree, unjudged: Collection[str], candidate: Candidate | None = None
) -> dict[int, tuple[str, np.ndarray]]:
    """By the key of each variable that has a gradient: its digest, and that gradient."""
    subject.reset_recurrent_state()
    with tf.GradientTape() as tape:
        outputs = subject.invoke(subject.arguments(inputs))
        if candidate:
            outputs = candidate.nest(candidate.expected.outputs[FIRST], outputs)
        terms = list(_weighted_sums(outputs, unjudged))
    variables = tape.watched_variables()
    if not (terms and variables):
        return {}

    gradients = {}
    for raw, gradient in zip(variables, blame.call(tape.gradient, terms, variables)):
        if gradient is not None:
            variable = Variable(raw)
            array = tensors.to_array(tf.convert_to_tensor(gradient))
            gradients[variable.key] = compare.digest(variable), array
    return gradients


def _weighted_sums(outputs: Tree, unjudged: Collection[str]) -> Iterator[tf.Tensor]:
    """Equal weights would not do: the outputs of a softmax always sum to one."""
    for path, output in tree.leaves(outputs):
        values: Any = getattr(output, "flat_values", output)
        is_float = isinstance(values, tf.Tensor) and values.dtype.is_floating
        if is_float and not any(covers(name, path) for name in unjudged):
            weights = np.random.default_rng(0).uniform(-1, 1, tuple(values.shape))
            yield tf.reduce_sum(tf.cast(values, tf.float32) * weights.astype(np.float32))
