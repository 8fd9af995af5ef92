"""The optimizers, metrics and random state of a Keras model, and its batch as Keras packs it."""

from __future__ import annotations

import contextlib
from typing import Any, Iterator

import numpy as np

from ... import internals, versions
from ...bundle import tree
from ...errors import blame
from ...results import UsageError
from .. import inputs, layers, objects, tensors
from ..base import Subject
from ..call import is_call
from ..variables import Variable
from . import as_fit
from .globals import reseed

OPTIMIZERS = internals.OPTIMIZER.names
# A loss scale starts too high on purpose, and the optimizer skips steps until it has dropped.
MOST_SKIPPED_STEPS = 20


def require_compiled(subject: Subject, what: str) -> None:
    if not subject.can_train:
        name = type(subject.model).__name__
        raise UsageError(f"{what} needs a compiled Keras model, not a {name}")
    if subject.backend:
        raise UsageError(f"{what} needs Keras's TensorFlow backend, and this is {subject.backend}")
    if not is_compiled(subject.model):
        raise UsageError(f"{what} needs a compiled model: call compile() first")


def is_compiled(model: Any) -> bool:
    return bool(internals.COMPILED.get(model) or getattr(model, "optimizer", None))


def optimizers(model: Any) -> list[Any]:
    return [part for part in objects.reachable(model) if objects.is_a(part, *OPTIMIZERS)]


def scales_loss(model: Any) -> bool:
    return any("LossScale" in type(optimizer).__name__ for optimizer in optimizers(model))


def steps_taken(optimizer: Any) -> int:
    """Keras 3's public count stands still while it accumulates gradients."""
    inner = getattr(optimizer, "inner_optimizer", optimizer)
    counter = internals.STEPS_TAKEN.get(inner)
    return int(Variable(inner.iterations if counter is None else counter).read())


def pack(subject: Subject, x: Any, y: Any, sample_weight: Any) -> Any:
    """The batch as `fit` passes it to `train_step`, with float64 cast to float32."""
    if is_call(x):
        raise UsageError("a training step takes the inputs as fit() does, not several arguments")

    def plain(value: Any, role: str) -> Any:
        return inputs.in_single_precision(inputs.plain(value, role))

    y, sample_weight = plain(y, "targets"), plain(sample_weight, "sample_weight")
    if sample_weight is not None:
        return x, y, sample_weight
    if y is not None:
        return x, y
    # Keras's versions differ on whether a dict without targets comes in a tuple.
    keras_pack = getattr(
        versions.keras_api(subject.keras_flavour()).utils, "pack_x_y_sample_weight", None
    )
    return keras_pack(x) if keras_pack else x if tree.children(x) is None else (x,)


def train_once(model: Any, batch: Any) -> Any:
    if versions.has_train_step():
        return as_fit.run(model, as_fit.step_of(model, "train_step"), tensors.to_tensors(batch))
    return model.train_on_batch(*tensors.to_tensors(batch, keep_arrays=True))


def train_compiled(model: Any, batch: Any) -> None:
    """If `fit` would use XLA. Such a step is only tried, since XLA's randomness takes no seed."""
    if as_fit.uses_xla(model):
        as_fit.run_compiled(model, "train_step", tensors.to_tensors(batch))


def reset_metrics(subject: Subject) -> None:
    """Also those that the model's `metrics` leaves out."""
    for metric in (part for part in subject.parts() if objects.is_a(part, "Metric")):
        with blame.ignoring_model_errors():
            blame.call(getattr(metric, "reset_state", None) or metric.reset_states)


def for_inference(layer: Any, call: Any, *args: Any, **kwargs: Any) -> Any:
    """For `layers.intercepting`: run a layer as if it were not training."""
    with _keeping_the_mode():
        return call(*args, **({**kwargs, "training": False} if "training" in kwargs else kwargs))


@contextlib.contextmanager
def _keeping_the_mode() -> Iterator[None]:
    """In Keras 3, a mode that a layer passes to its sublayers stays set for all later layers."""
    states = map(internals.GLOBAL_STATE.get, internals.GLOBAL_STATE.holders())
    contexts = (getattr(state, "current_call_ctx", None) for state in states)
    before = [(one, getattr(one, "training", None)) for one in contexts if one is not None]
    try:
        yield
    finally:
        for context, mode in before:
            context.training = mode


@contextlib.contextmanager
def pinned_randomness(subject: Subject, seed: int = 1) -> Iterator[None]:
    """Dropout draws the same masks, whatever seeds the model was built or loaded with."""
    parts = subject.parts()
    # Before 2.2 the seeds are built into the step's graph. Reseeding would make a random step look
    # repeatable, though the loaded model's graph has other seeds.
    if versions.has_train_step():
        reseed(seed)
    states = [variable for variable in subject.variables(parts) if variable.is_seed]
    modules = internals.GLOBAL_GENERATOR.holders() if versions.is_keras_3(subject.model) else ()
    for module in modules:
        states.append(Variable(internals.GLOBAL_GENERATOR.get(module)().state))
    for state in states:
        state.write(np.full_like(state.read(), seed))
    for part in (part for part in parts if objects.is_a(part, *internals.GENERATOR.names)):
        if internals.GENERATOR_KIND.get(part) != "stateful":
            is_pair = isinstance(internals.GENERATOR_SEED.get(part), list)
            internals.GENERATOR_SEED.set(part, [seed, seed] if is_pair else seed)
    # Keras 2's augmentation layers draw from generators that no seed reaches.
    random = (one for one in subject.layers() if type(one).__name__.startswith("Random"))
    of_keras_2 = (one for one in random if not versions.is_keras_3(one))
    unreachable = [one for one in of_keras_2 if objects.is_a(one, type(one).__name__)]
    with layers.intercepting(unreachable, for_inference):
        yield
