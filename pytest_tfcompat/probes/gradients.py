"""Whether two compiled Keras models have the same loss, and the same gradients of it."""

from __future__ import annotations

import contextlib
import sys
from collections import defaultdict
from typing import Any, Callable, Iterator

import numpy as np
import tensorflow as tf

from .. import compare, versions
from ..bundle.outcome import Outcome
from ..bundle.tree import Tree
from ..compare.tolerances import Allowance, Tolerances
from ..errors import blame, messages
from ..findings.differences import Difference, OtherTrainable, Place, Quantity
from ..findings.kinds import GradientsNotCompared
from ..results import UsageError
from ..subjects import backends, layers, objects, tensors, tracing
from ..subjects.base import Subject
from ..subjects.inputs import batches
from ..subjects.kinds.keras_model import KerasModel
from ..subjects.state import training
from ..subjects.state.snapshot import Snapshot, undone
from ..subjects.variables import Variable, by_name
from .base import Probe
from .sides import Candidate, Recording
from .terms import Role

#: Gradients are long sums, so they get this many times the outputs' tolerance.
_LOOSER = 10
_NOISE_MARGIN = 30


class Gradients(Probe):
    def record(self, recording: Recording) -> None:
        if not (recording.trains and recording.is_reference):
            return
        original, subject = recording.original, recording.original.subject
        if recording.targets is None:
            raise UsageError("targets=True needs a dataset of (x, y) as the inputs")
        obstacle = _obstacle(subject)
        if obstacle:
            original.findings.append(GradientsNotCompared("reference", obstacle))
            return
        batch = training.pack(subject, original.inputs, recording.targets, recording.sample_weight)
        labels = batch[1:]
        try:
            steady = _steady_gradients(subject, original.inputs, labels)
        except Exception as error:
            blame.raise_unless_model_fault(error)
            problem = messages.one_line(error)
            raise UsageError(f"the reference has no loss on these targets: {problem}") from None
        if steady is None:
            original.findings.append(GradientsNotCompared("reference", "has a random loss"))
            return
        recording.bundle.write(self.file, {"rest": labels, **steady})
        recording.bundle.update_manifest(gradients=True)

    def can_check(self, candidate: Candidate) -> bool:
        is_recorded = bool(candidate.bundle.manifest.gradients)
        return is_recorded and candidate.terms.role is Role.OTHER_MODEL

    def check(self, candidate: Candidate) -> Outcome:
        obstacle = _obstacle(candidate.subject)
        if obstacle:
            return Outcome.from_findings([GradientsNotCompared("subject", obstacle)])
        candidate.undo_calls()
        expected = self.expected(candidate)
        try:
            batch = candidate.inputs, *expected["rest"]
            seen = _loss_and_gradients(candidate.subject, batch, expected["in_training"], seed=1)
        except Exception as error:
            return Outcome.raised("train", "computing the subject's loss failed", error)
        differences = self.compare(expected, seen, candidate)
        return Outcome.from_findings(differences, stage="train", when=candidate.terms.when)

    def compare(self, expected: Tree, seen: Tree, candidate: Candidate) -> list[Difference]:
        rtol = _relative_tolerance(candidate.terms.tolerances)
        place, allowance = Place(Quantity.LOSS), Allowance(rtol, 1e-6)
        in_loss = list(compare.arrays(place, expected["loss"], seen["loss"], allowance))
        return in_loss[:1] or list(_gradient_differences(expected, seen, candidate, rtol))


def _obstacle(subject: Subject) -> str | None:
    """Why this model has no loss to compare."""
    if not subject.can_train or not versions.has_train_step():
        return "is no Keras model that trains on TensorFlow 2.2 or later"
    if subject.backend not in _DIFFERENTIATORS:
        return f"is on Keras's {subject.backend} backend, which takes no gradients"
    if subject.backend and backends.uses_nnx():
        return "is on Keras with NNX enabled"
    return None if training.is_compiled(subject.model) else "is not compiled"


def _relative_tolerance(of_outputs: Tolerances) -> float:
    usual = Tolerances(of_outputs.compute_dtype, exact=False).for_output("", np.dtype("float32"))
    noise = max(of_outputs.noise.values(), default=0.0)
    return max(usual.rtol, of_outputs.rtol.get("", 0.0), 10 * noise)


def _gradient_differences(
    expected: Tree, seen: Tree, candidate: Candidate, rtol: float
) -> Iterator[Difference]:
    # Two models name their weights differently, so a weight is paired by its values.
    seen_by_digest = defaultdict(list)
    for name, weight in by_name(candidate.subject.weights() or ()).items():
        seen_by_digest[compare.digest(weight)].append(seen["gradients"].get(name))

    largest_in_layer: dict[str, float] = defaultdict(float)
    for name, gradient in expected["gradients"].items():
        layer = name.rpartition("/")[0]
        largest_in_layer[layer] = max(largest_in_layer[layer], compare.magnitude(gradient))
    largest = max(largest_in_layer.values(), default=0.0)
    crosses_backends = candidate.bundle.manifest.backend != candidate.subject.backend

    for name, weight in (candidate.expected.weights or {}).items():
        # A gradient that should be zero, as of a bias before batch norm, is all rounding errors.
        noise = _NOISE_MARGIN * float(expected["noise"].get(name, np.inf))
        floor = max(noise, rtol * largest_in_layer[name.rpartition("/")[0]], 1e-3 * rtol * largest)
        allowance = Allowance(_LOOSER * rtol, min(floor, rtol * largest))
        place, wanted = Place(Quantity.GRADIENT, name), expected["gradients"].get(name)
        twins = seen_by_digest[compare.digest(weight)]
        if crosses_backends:
            # Where the other backends give no gradient, JAX gives zeros.
            zeros = np.zeros(weight.shape, weight.dtype)
            wanted = zeros if wanted is None else wanted
            twins = [zeros if twin is None else twin for twin in twins]
        by_twin = [_compare_gradient(place, wanted, twin, allowance) for twin in twins]
        if by_twin and all(by_twin):
            yield by_twin[0][0]


def _compare_gradient(
    place: Place, wanted: np.ndarray | None, seen: np.ndarray | None, allowance: Allowance
) -> list[Difference]:
    """None stands for a weight that has no gradient."""
    if wanted is not None and seen is not None:
        return list(compare.arrays(place, wanted, seen, allowance))
    if wanted is None and seen is None:
        return []
    return [OtherTrainable(place, was_trainable=seen is None)]


def _steady_gradients(subject: Subject, inputs: Tree, labels: Tree) -> Tree:
    """In training mode; or for inference, if randomness of the project's own cannot be stilled.

    None if the loss is random either way.
    """
    batch = inputs, *labels
    for in_training in (True, False):
        first = _loss_and_gradients(subject, batch, in_training, seed=1)
        second = _loss_and_gradients(subject, batch, in_training, seed=2)
        if np.allclose(first["loss"], second["loss"], rtol=1e-6, atol=0, equal_nan=True):
            noise = _noise(subject, batch, in_training, first["gradients"])
            return {**first, "in_training": in_training, "noise": noise}
    return None


def _noise(
    subject: Subject, batch: Tree, in_training: bool, gradients: dict[str, np.ndarray]
) -> dict[str, np.ndarray]:
    """How far each gradient moves when the rows are summed in another order."""
    rows = batches.batch_size(batch) or 0
    if rows <= 2:
        return {}
    with blame.ignoring_model_errors():
        reordered = batches.resized(batch, None, rows, remix=False)
        others = _loss_and_gradients(subject, reordered, in_training, seed=1)["gradients"]
        return {
            name: np.array(compare.magnitude(gradient - others[name]))
            for name, gradient in gradients.items()
        }
    return {}


def _loss_and_gradients(subject: Subject, batch: Tree, in_training: bool, seed: int) -> Tree:
    model = subject.model
    x, y, *sample_weight = subject.arguments(tuple(batch))
    trainable = {Variable(weight).key for weight in model.trainable_weights}
    weights = by_name(weight for weight in subject.weights() or () if weight.key in trainable)
    # No seed gives two Keras versions the same dropout, so only batch norm is left in training.
    drawing = list(filter(_only_draws, subject.layers()))

    def compute_loss() -> Any:
        outputs = KerasModel(model).run(x, training=in_training)
        return _loss(model, x, y, outputs, sample_weight[0] if sample_weight else None)

    with contextlib.ExitStack() as stack:
        stack.enter_context(undone(Snapshot.take(subject)))
        stack.enter_context(training.pinned_randomness(subject, seed))
        stack.enter_context(tracing.eagerly())
        stack.enter_context(layers.intercepting(drawing, training.for_inference))
        subject.reset_recurrent_state()
        differentiate = _DIFFERENTIATORS[subject.backend]
        loss, computed = differentiate(compute_loss, list(weights.values()))

    gradients = {}
    for name, gradient in zip(weights, computed):
        if gradient is not None:
            gradients[name] = tensors.to_array(gradient)
    return {"loss": tensors.to_array(loss).astype(np.float32), "gradients": gradients}


def _on_tensorflow(compute_loss: Callable[[], Any], weights: list[Variable]) -> Tree:
    with tf.GradientTape() as tape:
        loss = compute_loss()
    gradients = tape.gradient(loss, [weight.raw for weight in weights])
    return loss, [None if found is None else tf.convert_to_tensor(found) for found in gradients]


def _on_jax(compute_loss: Callable[[], Any], weights: list[Variable]) -> Tree:
    jax, keras = sys.modules["jax"], sys.modules["keras"]
    variables = [weight.source for weight in weights]

    def loss_at(values: list[Any]) -> Any:
        with keras.StatelessScope(list(zip(variables, values)), collect_losses=True):
            return compute_loss().sum()

    # A function that the project has compiled would keep the trace that has no dropout.
    with jax.disable_jit():
        return blame.call(jax.value_and_grad(loss_at), [variable.value for variable in variables])


def _on_torch(compute_loss: Callable[[], Any], weights: list[Variable]) -> Tree:
    torch = sys.modules["torch"]
    with torch.enable_grad():
        loss = compute_loss().sum()
    if not weights or not loss.requires_grad:
        return loss, [None] * len(weights)
    # Unlike `backward`, this leaves each parameter's `grad` alone.
    parameters = [weight.source.value for weight in weights]
    return loss, torch.autograd.grad(loss, parameters, allow_unused=True)


#: For each backend, what computes a loss, and its gradient or None for each weight.
_DIFFERENTIATORS = {None: _on_tensorflow, "jax": _on_jax, "torch": _on_torch}


def _loss(model: Any, x: Tree, y: Tree, outputs: Tree, sample_weight: Tree) -> tf.Tensor:
    if hasattr(model, "compute_loss"):
        return blame.call(model.compute_loss, x, y, outputs, sample_weight)
    return model.compiled_loss(y, outputs, sample_weight, regularization_losses=model.losses)


def _only_draws(layer: object) -> bool:
    """Whether training mode can only make it random. The project's own layers may do more."""
    for _, inner in layers.walk(layer):
        is_batch_norm = objects.is_a(inner, "BatchNormalization", "BatchNormalizationBase")
        if is_batch_norm or blame.is_project_code(type(inner)):
            return False
    return True
