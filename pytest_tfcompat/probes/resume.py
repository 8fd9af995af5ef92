"""Whether one more training step ends in the same weights and optimizer state after a reload."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, Iterator

import numpy as np

from .. import compare, versions
from ..bundle import tree
from ..bundle.folder import Bundle
from ..bundle.manifest import Resume
from ..compare.tolerances import Allowance, Tolerances, is_float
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
from ..subjects import devices, objects, tensors
from ..subjects.base import Subject
from ..subjects.original import Original
from ..subjects.state import as_fit, training
from ..subjects.state.snapshot import Snapshot
from ..subjects.variables import Values, by_name
from .terms import Terms

#: How far apart two steps may end on different hardware.
_SHARE_OF_STEP = 5e-2


def write(original: Original, targets: Any, sample_weight: Any, bundle: Bundle) -> Resume:
    """Trains one step, so that the optimizer has state to lose, and records the step after it."""
    subject = original.subject
    training.require_compiled(subject, "targets=")
    if targets is None:
        raise UsageError("targets=True needs a dataset of (x, y) as the inputs")
    batch = training.pack(subject, original.inputs, targets, sample_weight)
    try:
        _warm_up(subject, batch)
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
    before = {name: variable.read() for name, variable in by_name(subject.weights() or ()).items()}
    first = _step(subject, batch)
    original.start.restore_contents()
    second = _step(subject, batch)
    original.start.restore_contents()
    steps = (first["weights"][name] - one for name, one in before.items() if is_float(one.dtype))
    moves = [np.abs(compare.widened(step)).max(initial=0.0) for step in steps]
    largest_move = float(np.nan_to_num(max(moves, default=0.0)))
    # A GPU sums gradients in an order that changes from run to run.
    on_gpu = devices.has_gpu()
    jitter = Allowance(1e-6, _SHARE_OF_STEP / 2 * largest_move if on_gpu else 0.0)
    repeatable = not any(compare.weights(first["weights"], second["weights"], jitter))
    for name, value in list(first["logs"].items()):
        if any(compare.outputs(value, second["logs"].get(name), Tolerances(exact=not on_gpu))):
            del first["logs"][name]
    bundle.write("resume", {"batch": batch, **first})
    replicas = as_fit.replicas(subject.model)
    return Resume(repeatable, largest_move, replicas if replicas > 1 else None)


def differences(loaded: Subject, bundle: Bundle, terms: Terms) -> list[Difference]:
    exact = terms.tolerances.exact
    expected, facts = bundle.read("resume"), bundle.manifest.resume
    assert facts is not None
    if not training.optimizers(loaded.model):
        return [Absent(Place(Quantity.OPTIMIZER))]
    seen = _step(loaded, expected["batch"])
    training.train_compiled(loaded.model, expected["batch"])
    found: list[Difference] = []
    for key, value in expected["progress"].items():
        now = seen["progress"].get(key, np.nan)
        if not np.isclose(value, now, rtol=1e-5, atol=0):
            # Bundles hold these under keys such as `step count (2)`.
            quantity, _, number = key.rstrip(")").partition(" (")
            found.append(OtherProgress(Place(Quantity(quantity), number), value, now))
    if not facts.repeatable:
        return found
    # Allow a share of the step: Adam magnifies the rounding in a gradient that should be zero.
    share = 1e-3 if exact else _SHARE_OF_STEP
    # Beyond that share, one float32 rounding: weight decay moves a weight by only a few.
    allowed = Allowance(2**-23 if exact else 1e-6, share * facts.largest_move)
    weights = compare.weights(expected["weights"], seen["weights"], allowed)
    found += [one for one in weights if not isinstance(one, SurplusVariables)]
    sizes = [np.abs(slot).max(initial=0.0) for slot in expected["slots"].values()]
    allowance = Allowance(share, 1e-6 * float(np.nan_to_num(max(sizes, default=0.0))))
    found += compare.weights(expected["slots"], seen["slots"], allowance, Quantity.SLOT)
    if terms.settings:
        found += _log_differences(expected["logs"], seen["logs"], terms.tolerances.compute_dtype)
    return found


def _log_differences(saved: Any, loaded: Any, dtype: str) -> Iterator[Difference]:
    def differences(name: str, other: str) -> list[Difference]:
        return list(compare.outputs(saved[name], loaded[other], Tolerances(dtype, exact=False)))

    # Loading can rename a metric, as from "mae" to "mean_absolute_error".
    renamed = [name for name in loaded if name not in saved]
    for name in saved:
        found = [differences(name, other) for other in ([name] if name in loaded else renamed)]
        if all(found):
            place = Place(Quantity.METRIC, name)
            yield replace(found[0][0], place=place) if found else Absent(place)


def _warm_up(subject: Subject, batch: Any) -> None:
    trainable = Values(variable for variable in subject.weights() or () if variable.trainable)
    training.train_once(subject.model, batch)
    for _ in range(training.MOST_SKIPPED_STEPS if training.scales_loss(subject.model) else 0):
        if any(map(trainable.changed, trainable)):
            break
        training.train_once(subject.model, batch)


def _step(subject: Subject, batch: Any) -> dict[str, Any]:
    subject.reset_recurrent_state()
    training.reset_metrics(subject)
    with training.pinned_randomness(subject):
        logs = training.train_once(subject.model, batch)
    weights = by_name(subject.weights() or ())
    keys = {variable.key for variable in weights.values()}
    # Skip an optimizer that never stepped: `compile()` makes a default one even for a GAN.
    optimizers = [one for one in training.optimizers(subject.model) if training.steps_taken(one)]
    inner = [one for one in optimizers if not hasattr(one, "inner_optimizer")]
    progress = {}
    for number, optimizer in enumerate(inner, 1):
        suffix = f" ({number})" if number > 1 else ""
        progress[f"step count{suffix}"] = float(training.steps_taken(optimizer))
        if hasattr(optimizer, "learning_rate"):  # One that wraps another may have none.
            progress[f"learning rate{suffix}"] = _learning_rate(optimizer)
    held = objects.variables_of(objects.reachable(inner))
    slots = [one for one in held if one.key not in keys and one.is_float and one.shape]
    return {
        "weights": {name: np.array(variable.read()) for name, variable in weights.items()},
        "slots": {name: np.array(variable.read()) for name, variable in by_name(slots).items()},
        "progress": progress,
        "logs": _plain_logs(subject, logs),
    }


def _plain_logs(subject: Subject, logs: Any) -> dict[str, Any]:
    """A step of the project's own may return anything: only numbers are kept."""
    if not versions.has_train_step():
        logs = dict(zip(subject.model.metrics_names, np.atleast_1d(logs)))
    plain = {}
    for name, value in tree.leaves(logs if isinstance(logs, dict) else {}):
        with blame.ignoring_model_errors():
            array = tensors.to_array(value)
            plain.update({name: array} if array.dtype != object else {})
    return plain


def _learning_rate(optimizer: Any) -> float:
    rate = optimizer.learning_rate
    if objects.is_a(rate, "LearningRateSchedule"):
        rate = rate(optimizer.iterations)
    return float(tensors.to_array(rate))
