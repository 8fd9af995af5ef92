"""Whether two compiled Keras models have the same loss, and the same gradients of it."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import replace
from typing import Any, Iterator

import numpy as np
import tensorflow as tf

from .. import compare, versions
from ..bundle.folder import Bundle
from ..compare.tolerances import Allowance, Tolerances
from ..errors import blame, messages
from ..findings.differences import Difference, OtherTrainable, Place, Quantity
from ..findings.kinds import GradientsNotCompared
from ..results import UsageError
from ..subjects import layers, objects, tensors, tracing
from ..subjects.base import Subject
from ..subjects.inputs import batches
from ..subjects.kinds.keras_model import KerasModel
from ..subjects.original import Original
from ..subjects.state import training
from ..subjects.state.snapshot import Snapshot, undone
from ..subjects.variables import Variable, by_name

_FILE = "gradients"
#: Gradients are long sums, so they get this many times the outputs' tolerance.
_LOOSER = 10
_NOISE_MARGIN = 30


def obstacle(subject: Subject) -> str | None:
    """Why this model has no loss to compare."""
    if not subject.can_train or subject.backend or not versions.has_train_step():
        return "is no Keras model that trains on TensorFlow 2.2 or later"
    return None if training.is_compiled(subject.model) else "is not compiled"


def write(original: Original, targets: Any, sample_weight: Any, bundle: Bundle) -> None:
    subject = original.subject
    if targets is None:
        raise UsageError("targets=True needs a dataset of (x, y) as the inputs")
    reason = obstacle(subject)
    if reason is None:
        rest = training.pack(subject, original.inputs, targets, sample_weight)[1:]
        try:
            steady = _steady(subject, original.inputs, rest)
        except Exception as error:
            blame.raise_unless_model_fault(error)
            problem = messages.one_line(error)
            raise UsageError(f"the reference has no loss on these targets: {problem}") from None
        if steady:
            bundle.write(_FILE, {"rest": rest, **steady})
            bundle.write_manifest(replace(bundle.manifest, gradients=True))
            return
    original.findings.append(GradientsNotCompared("reference", reason or "has a random loss"))


def differences(
    subject: Subject, inputs: Any, bundle: Bundle, weights: Any, allowed: Tolerances
) -> Iterator[Difference]:
    """`weights` are the reference's. A weight is paired by its values, since names differ."""
    expected = bundle.read(_FILE)
    seen = _observe(subject, inputs, expected["rest"], expected["in_training"], seed=1)
    rtol = Tolerances(allowed.compute_dtype, exact=False).of_output("", np.dtype("float32")).rtol
    rtol = max(rtol, allowed.rtol.get("", 0.0), 10 * max(allowed.noise.values(), default=0.0))
    allowance = Allowance(rtol, 1e-6)
    for found_in_loss in compare.arrays(
        Place(Quantity.LOSS), expected["loss"], seen["loss"], allowance
    ):
        yield found_in_loss
        return
    twins = defaultdict(list)
    for name, weight in by_name(subject.weights() or ()).items():
        twins[compare.digest(weight)].append(seen["gradients"].get(name))
    sizes = {name: _size(one) for name, one in expected["gradients"].items()}
    largest = max(sizes.values(), default=0.0)
    in_layer: dict[str, float] = defaultdict(float)
    for name, size in sizes.items():
        in_layer[name.rpartition("/")[0]] = max(size, in_layer[name.rpartition("/")[0]])
    for name, weight in weights.items():
        place, wanted = Place(Quantity.GRADIENT, name), expected["gradients"].get(name)
        # A gradient that should be zero, as of a bias before batch norm, is all rounding errors.
        noise = _NOISE_MARGIN * float(expected["noise"].get(name, np.inf))
        floor = max(noise, rtol * in_layer[name.rpartition("/")[0]], 1e-3 * rtol * largest)
        allowance = Allowance(_LOOSER * rtol, min(floor, rtol * largest))
        found = [_gap(place, wanted, one, allowance) for one in twins[compare.digest(weight)]]
        if found and all(found):
            yield found[0][0]


def _gap(place: Place, wanted: Any, seen: Any, allowance: Allowance) -> list[Difference]:
    if wanted is not None and seen is not None:
        return list(compare.arrays(place, wanted, seen, allowance))
    if wanted is None and seen is None:
        return []
    return [OtherTrainable(place, was_trainable=seen is None)]


def _steady(subject: Subject, inputs: Any, rest: Any) -> dict[str, Any] | None:
    """In training mode; or for inference, if randomness of the project's own cannot be stilled."""
    for in_training in (True, False):
        one, other = (_observe(subject, inputs, rest, in_training, seed) for seed in (1, 2))
        if np.allclose(one["loss"], other["loss"], rtol=1e-6, atol=0, equal_nan=True):
            noise = _noise(subject, (inputs, *rest), in_training, one["gradients"])
            return {**one, "in_training": in_training, "noise": noise}
    return None


def _noise(subject: Subject, batch: Any, in_training: bool, gradients: Any) -> dict[str, Any]:
    """How far each gradient moves when the rows are summed in another order."""
    rows = batches.batch_size(batch) or 0
    with blame.ignoring_model_errors():
        if rows > 2:
            inputs, *rest = batches.resized(batch, None, rows, remix=False)
            others = _observe(subject, inputs, rest, in_training, seed=1)["gradients"]
            return {name: np.array(_size(one - others[name])) for name, one in gradients.items()}
    return {}


def _size(gradient: np.ndarray) -> float:
    return float(np.nan_to_num(np.abs(gradient).max(initial=0)))


def _observe(
    subject: Subject, inputs: Any, rest: Any, in_training: bool, seed: int
) -> dict[str, Any]:
    model, (x, y, *weights) = subject.model, tensors.to_tensors((inputs, *rest))
    trained = {Variable(weight).key for weight in model.trainable_weights}
    named = by_name(one for one in subject.weights() or () if one.key in trained)
    # No seed gives two Keras versions the same dropout, so only batch norm is left in training.
    stilled = layers.intercepting(filter(_only_draws, subject.layers()), training.for_inference)
    with undone(Snapshot.of(subject)), training.pinned_randomness(
        subject, seed
    ), tracing.eagerly(), stilled:
        subject.reset_recurrent_state()
        with tf.GradientTape() as tape:
            outputs = KerasModel(model).run(x, training=in_training)
            loss = _loss(model, x, y, outputs, weights[0] if weights else None)
        found = tape.gradient(loss, [one.raw for one in named.values()])
    pairs = (pair for pair in zip(named, found) if pair[1] is not None)
    gradients = {name: tensors.to_array(tf.convert_to_tensor(one)) for name, one in pairs}
    return {"loss": tensors.to_array(loss).astype(np.float32), "gradients": gradients}


def _loss(model: Any, x: Any, y: Any, outputs: Any, sample_weight: Any) -> Any:
    if hasattr(model, "compute_loss"):
        return blame.call(model.compute_loss, x, y, outputs, sample_weight)
    return model.compiled_loss(y, outputs, sample_weight, regularization_losses=model.losses)


def _only_draws(layer: Any) -> bool:
    """Whether training mode can only make it random. The project's own layers may do more."""
    inside = (one for _, one in layers.walk(layer))
    kinds = "BatchNormalization", "BatchNormalizationBase"
    return not any(objects.is_a(one, *kinds) or blame.is_project_code(type(one)) for one in inside)
