"""Whether one more training step ends in the same weights and optimizer state after a reload."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, Iterable, Iterator

import numpy as np

from .. import compare, versions
from ..bundle import migrations, tree
from ..bundle.folder import Bundle
from ..bundle.manifest import Resume
from ..bundle.outcome import Outcome
from ..bundle.tree import Tree
from ..compare.tolerances import Allowance, Tolerances
from ..errors import blame, messages
from ..findings.differences import (
    Absent,
    Difference,
    OtherProgress,
    Place,
    Quantity,
    SurplusVariables,
)
from ..results import UsageError
from ..subjects import backends, devices, objects, tensors
from ..subjects.base import Subject
from ..subjects.original import Original
from ..subjects.state import as_fit, training
from ..subjects.state.snapshot import Snapshot
from ..subjects.variables import Values, Variable, by_name
from .base import Probe
from .sides import Candidate, Recording

#: Baselines hold the step under this name, which is therefore not the probe's `file`.
_FILE = "resume"
#: How far apart two steps may end on different hardware, as a share of the largest move.
_SHARE_OF_STEP = 5e-2


class Resuming(Probe):
    def observe(self, subject: Subject, inputs: Tree, seed: int = 1) -> Tree:
        """Trains one step. Here `inputs` is a whole batch, with its targets."""
        subject.reset_recurrent_state()
        training.reset_metrics(subject)
        with training.pinned_randomness(subject, seed):
            logs = training.train_once(subject.model, inputs)
        weights = by_name(subject.weights() or ())
        optimizers = _optimizers_in_use(subject)
        return {
            "weights": _copies(weights),
            "slots": _copies(_slots(optimizers, weights.values())),
            "progress": _progress(optimizers),
            "logs": _plain_logs(subject, logs),
        }

    def prepare(self, recording: Recording) -> None:
        """Trains one step, so that the optimizer has state to lose, and records the step after."""
        if not recording.trains or recording.is_reference:
            return
        original, subject = recording.original, recording.original.subject
        if recording.is_only_exported and not subject.is_keras:
            return  # `export_gradients.py` needs no training step.
        training.require_compiled(subject, "targets=")
        if recording.targets is None:
            raise UsageError("targets=True needs a dataset of (x, y) as the inputs")
        batch = training.pack(subject, original.inputs, recording.targets, recording.sample_weight)
        _give_optimizer_state(original, batch)

        before = _copies(by_name(subject.weights() or ()))
        step = self.observe(subject, batch)
        original.start.restore_contents()
        repeated = self.observe(subject, batch)
        original.start.restore_contents()

        largest_move = compare.largest_move(before, step["weights"])
        # A GPU sums gradients in an order that changes from run to run.
        on_gpu = devices.has_gpu() or backends.has_accelerator()
        jitter = Allowance(1e-6, _SHARE_OF_STEP / 2 * largest_move if on_gpu else 0.0)
        is_repeatable = not any(compare.weights(step["weights"], repeated["weights"], jitter))
        for name, value in list(step["logs"].items()):
            if any(
                compare.outputs(value, repeated["logs"].get(name), Tolerances(exact=not on_gpu))
            ):
                del step["logs"][name]

        recording.bundle.write(_FILE, {"batch": batch, **step})
        replicas = as_fit.replicas(subject.model)
        resume = Resume(is_repeatable, largest_move, replicas if replicas > 1 else None)
        recording.bundle.update_manifest(resume=resume)

    def record(self, recording: Recording) -> None:
        """`prepare` has recorded the step, since it starts from the state that is saved."""

    def can_check(self, candidate: Candidate) -> bool:
        return candidate.resumes

    def check(self, candidate: Candidate) -> Outcome:
        candidate.progress("resume")
        untrained = Values(candidate.subject.weights() or ())
        candidate.weights_as_loaded.restore()  # The calls so far may have moved state in a weight.
        try:
            differences = self._after_a_step(candidate)
        except Exception as error:
            return Outcome.raised("resume", "the next training step failed", error)
        if differences:
            earlier = candidate.postponed.differences if candidate.postponed else []
            surplus = [found for found in earlier if isinstance(found, SurplusVariables)]
            when = "after one more training step"
            return Outcome.from_findings([*differences, *surplus], stage="resume", when=when)
        untrained.restore()  # The diagnosis of a later failure compares the weights.
        return candidate.postponed or Outcome("passed", resumed=True)

    def compare(self, expected: Tree, seen: Tree, candidate: Candidate) -> Iterator[Difference]:
        yield from _progress_differences(expected["progress"], seen["progress"])
        resume, tolerances = candidate.bundle.manifest.resume, candidate.terms.tolerances
        if resume is None or not resume.repeatable:
            return

        # Allow a share of the step: Adam magnifies the rounding in a gradient that should be zero.
        share = 1e-3 if tolerances.exact else _SHARE_OF_STEP
        # Beyond that share, one float32 rounding: weight decay moves a weight by only a few.
        of_weights = Allowance(2**-23 if tolerances.exact else 1e-6, share * resume.largest_move)
        for difference in compare.weights(expected["weights"], seen["weights"], of_weights):
            if not isinstance(difference, SurplusVariables):
                yield difference

        of_slots = Allowance(share, 1e-6 * compare.magnitude(*expected["slots"].values()))
        yield from compare.weights(expected["slots"], seen["slots"], of_slots, Quantity.SLOT)
        # Metrics are part of the config, so they count only where the settings do.
        if candidate.terms.keeps_config and migrations.has_observation(
            candidate.bundle, "settings"
        ):
            yield from _log_differences(expected["logs"], seen["logs"], tolerances.compute_dtype)

    def _after_a_step(self, candidate: Candidate) -> list[Difference]:
        subject, expected = candidate.subject, candidate.bundle.read(_FILE)
        if not training.optimizers(subject.model):
            return [Absent(Place(Quantity.OPTIMIZER))]
        seen = self.observe(subject, expected["batch"])
        training.train_compiled(subject.model, expected["batch"])
        saved_on = candidate.bundle.manifest.backend
        if saved_on == subject.backend:
            return list(self.compare(expected, seen, candidate))

        compared = expected, seen
        if None in (saved_on, subject.backend):  # One side is TensorFlow.
            compared = _without_embeddings(subject, expected), _without_embeddings(subject, seen)
        differences = list(self.compare(*compared, candidate))
        if differences and self._is_random(candidate, expected["batch"], compared[1]):
            # From the same seed, each backend of Keras draws other numbers.
            return list(_progress_differences(expected["progress"], seen["progress"]))
        return differences

    def _is_random(self, candidate: Candidate, batch: Tree, seen: Tree) -> bool:
        """Whether a new copy of the model takes another step under another seed."""
        if candidate.load_again is None:
            return False
        copy = candidate.load_again()
        weights = self.observe(copy, batch, seed=2)["weights"]
        compared = {name: weights[name] for name in seen["weights"] if name in weights}
        return any(compare.weights(seen["weights"], compared, Allowance(0.0, 0.0)))


def stored_batch(bundle: Bundle) -> Tree:
    """The inputs, targets and sample weights of the step that the bundle holds."""
    return bundle.read(_FILE)["batch"]


def _without_embeddings(subject: Subject, step: Tree) -> Tree:
    """Leaves out the weights and slots that have the shape of an embedding table.

    Only on TensorFlow is a table's gradient sparse. Adam there squares the gradient of each use of
    a word, and on another backend their sum.
    """
    embeddings = [layer for layer in subject.layers() if objects.is_a(layer, "Embedding")]
    shapes = {tuple(weight.shape) for layer in embeddings for weight in layer.weights}
    kept = dict(step)
    for part in ("weights", "slots"):
        kept[part] = {
            name: value for name, value in step[part].items() if value.shape not in shapes
        }
    return kept


def _give_optimizer_state(original: Original, batch: Tree) -> None:
    subject = original.subject
    try:
        _train_until_weights_move(subject, batch)
        training.train_compiled(subject.model, batch)
    except Exception as error:
        blame.raise_unless_model_fault(error)
        devices.refuse_if_out_of_reach(error)
        problem = messages.one_line(error)
        raise UsageError(f"the original model cannot train on these targets: {problem}") from None
    original.start.values.restore(subject.recurrent_state())
    # The optimizer's new state must be saved too.
    parts = subject.parts()
    original.start = Snapshot(parts, [*original.start.values, *subject.variables(parts)])


def _train_until_weights_move(subject: Subject, batch: Tree) -> None:
    """An optimizer that scales the loss skips steps until it has found a scale that works."""
    trainable = Values(variable for variable in subject.weights() or () if variable.trainable)
    training.train_once(subject.model, batch)
    if not training.scales_loss(subject.model):
        return
    for _ in range(training.MOST_SKIPPED_STEPS):
        if any(map(trainable.changed, trainable)):
            return
        training.train_once(subject.model, batch)


def _optimizers_in_use(subject: Subject) -> list[Any]:
    in_use = []
    for optimizer in training.optimizers(subject.model):
        # `compile()` makes a default optimizer even for a GAN, which never steps.
        if training.steps_taken(optimizer) and not hasattr(optimizer, "inner_optimizer"):
            in_use.append(optimizer)
    return in_use


def _slots(optimizers: list[Any], weights: Iterable[Variable]) -> dict[str, Variable]:
    of_weights = {weight.key for weight in weights}
    slots = []
    for variable in objects.variables_of(objects.reachable(optimizers)):
        if variable.key not in of_weights and variable.is_float and variable.shape:
            slots.append(variable)
    return by_name(slots)


def _progress(optimizers: list[Any]) -> dict[str, float]:
    """Bundles hold these keys: `step count`, `learning rate`, `step count (2)` and so on."""
    progress = {}
    for number, optimizer in enumerate(optimizers, 1):
        suffix = f" ({number})" if number > 1 else ""
        progress[f"step count{suffix}"] = float(training.steps_taken(optimizer))
        if hasattr(optimizer, "learning_rate"):  # One that wraps another may have none.
            rate = optimizer.learning_rate
            if objects.is_a(rate, "LearningRateSchedule"):
                rate = rate(optimizer.iterations)
            progress[f"learning rate{suffix}"] = float(tensors.to_array(rate))
    return progress


def _progress_differences(
    saved: dict[str, float], loaded: dict[str, float]
) -> Iterator[Difference]:
    for key, value in saved.items():
        now = loaded.get(key, np.nan)
        if not np.isclose(value, now, rtol=1e-5, atol=0):
            quantity, _, number = key.rstrip(")").partition(" (")
            yield OtherProgress(Place(Quantity(quantity), number), value, now)


def _plain_logs(subject: Subject, logs: Tree) -> dict[str, np.ndarray]:
    """A step of the project's own may return anything. Only numbers are kept."""
    if not versions.has_train_step():
        logs = dict(zip(subject.model.metrics_names, np.atleast_1d(logs)))
    if not isinstance(logs, dict):
        return {}
    plain = {}
    for name, value in tree.leaves(logs):
        with blame.ignoring_model_errors():
            array = tensors.to_array(value)
            if array.dtype != object:
                plain[name] = array
    return plain


def _log_differences(saved: Tree, loaded: Tree, dtype: str) -> Iterator[Difference]:
    # Loading can rename a metric, as from "mae" to "mean_absolute_error".
    renamed = [name for name in loaded if name not in saved]
    tolerances = Tolerances(dtype, exact=False)
    for name, value in saved.items():
        place = Place(Quantity.METRIC, name)
        twins = [name] if name in loaded else renamed
        by_twin = [list(compare.outputs(value, loaded[twin], tolerances)) for twin in twins]
        if not twins:
            yield Absent(place)
        elif all(by_twin):
            yield replace(by_twin[0][0], place=place)


def _copies(variables: dict[str, Variable]) -> dict[str, np.ndarray]:
    return {name: np.array(variable.read()) for name, variable in variables.items()}
