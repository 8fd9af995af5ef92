"""Runs a training step of a Keras model, and handles its optimizers, metrics and random state."""

from __future__ import annotations

import contextlib
from typing import TYPE_CHECKING, Any, Callable, Iterator

import numpy as np

from ... import internals, versions
from ...bundle import tree
from ...bundle.tree import Tree
from ...errors import blame
from ...results import UsageError
from .. import backends, inputs, layers, objects, tensors
from ..base import Subject
from ..call import is_call
from ..variables import Variable
from . import as_fit, on_batch
from .globals import reseed

if TYPE_CHECKING:
    import keras

#: The names of the optimizers' base classes, for `objects.is_a`.
OPTIMIZERS = internals.OPTIMIZER.names
#: A loss scale starts too high on purpose, and the optimizer skips steps until it has dropped.
MOST_SKIPPED_STEPS = 20


def require_compiled(subject: Subject, what: str) -> None:
    """Raises `UsageError` unless the subject can be trained. `what` names the feature that asks."""
    if not subject.can_train:
        name = type(subject.model).__name__
        raise UsageError(f"{what} needs a compiled Keras model, not a {name}")
    if subject.backend not in (None, "jax", "torch"):
        backends_that_train = "TensorFlow, JAX or PyTorch"
        raise UsageError(f"{what} needs Keras on {backends_that_train}, not on {subject.backend}")
    if subject.backend and backends.uses_nnx():
        raise UsageError(f"{what} cannot train a model while Keras has NNX enabled")
    if not is_compiled(subject.model):
        raise UsageError(f"{what} needs a compiled model: call compile() first")


def is_compiled(model: keras.Model) -> bool:
    return bool(internals.COMPILED.get(model) or getattr(model, "optimizer", None))


def optimizers(model: keras.Model) -> list[keras.Optimizer]:
    """Returns every optimizer that the model's attributes lead to, not only `model.optimizer`."""
    return [part for part in objects.reachable(model) if objects.is_a(part, *OPTIMIZERS)]


def scales_loss(model: keras.Model) -> bool:
    return any("LossScale" in type(optimizer).__name__ for optimizer in optimizers(model))


def steps_taken(optimizer: keras.Optimizer) -> int:
    """Returns the number of steps that an optimizer, or the one that it wraps, has taken."""
    inner = getattr(optimizer, "inner_optimizer", optimizer)
    # Prefer the private counter: Keras 3's public one stands still while it accumulates gradients.
    counter = internals.STEPS_TAKEN.get(inner)
    if counter is None:
        counter = inner.iterations
    return int(Variable(counter).read())


def pack(subject: Subject, x: Tree, y: Tree, sample_weight: Tree) -> Tree:
    """Returns the batch as `fit` passes it to `train_step`, with float64 cast to float32."""
    if is_call(x):
        raise UsageError("a training step takes the inputs as fit() does, not several arguments")
    y = inputs.in_single_precision(inputs.plain(y, "targets"))
    sample_weight = inputs.in_single_precision(inputs.plain(sample_weight, "sample_weight"))
    if sample_weight is not None:
        return x, y, sample_weight
    if y is not None:
        return x, y
    # Keras's versions differ on whether a dict without targets comes in a tuple, so ask Keras.
    keras_utils = versions.keras_api(subject.keras_flavour()).utils
    keras_pack = getattr(keras_utils, "pack_x_y_sample_weight", None)
    if keras_pack:
        return keras_pack(x)
    if tree.children(x) is None:
        return x
    return (x,)


def train_once(model: keras.Model, batch: Tree) -> Tree:
    """Runs one training step on a batch from `pack`, and returns its logs."""
    if _is_on_other_backend(model):
        return on_batch.run(model, "train_step", batch)
    if versions.has_train_step():
        return as_fit.run(model, as_fit.step_of(model, "train_step"), tensors.to_tensors(batch))
    return model.train_on_batch(*tensors.to_tensors(batch, keep_arrays=True))


def train_compiled(model: keras.Model, batch: Tree) -> None:
    """Runs one training step with XLA, if `fit` would use XLA.

    Such a step is only tried, and not compared, since XLA's randomness takes no seed. On JAX it
    does, and `train_once` has compiled the step already.
    """
    if as_fit.uses_xla(model) and not _is_on_other_backend(model):
        as_fit.run_compiled(model, "train_step", tensors.to_tensors(batch))


def _is_on_other_backend(model: keras.Model) -> bool:
    return versions.is_keras_3(model) and bool(backends.other_than_tensorflow())


def reset_metrics(subject: Subject) -> None:
    """Resets all of the model's metrics, also those that its `metrics` property leaves out."""
    for part in subject.parts():
        if objects.is_a(part, "Metric"):
            with blame.ignoring_model_errors():
                reset = getattr(part, "reset_state", None) or part.reset_states
                blame.call(reset)


def for_inference(layer: keras.Layer, call: Callable[..., Tree], args: Tree, kwargs: Tree) -> Tree:
    """Runs a layer as if it were not training. Pass this function to `layers.intercepting`."""
    if "training" in kwargs:
        kwargs["training"] = False
    with _keeping_training_mode():
        return call(*args, **kwargs)


@contextlib.contextmanager
def _keeping_training_mode() -> Iterator[None]:
    """Restores the training mode of the enclosing call after the block.

    In Keras 3, a mode that a layer passes to its sublayers stays set for all later layers.
    """
    modes_before = []
    for module in internals.GLOBAL_STATE.holders():
        state = internals.GLOBAL_STATE.get(module)
        call_context = getattr(state, "current_call_ctx", None)
        if call_context is not None:
            modes_before.append((call_context, getattr(call_context, "training", None)))
    try:
        yield
    finally:
        for call_context, mode in modes_before:
            call_context.training = mode


@contextlib.contextmanager
def pinned_randomness(subject: Subject, seed: int = 1) -> Iterator[None]:
    """Makes dropout draw the same masks, whatever seeds the model was built or loaded with."""
    parts = subject.parts()
    # Before TensorFlow 2.2 the seeds are built into the step's graph. Reseeding would make a random
    # step look repeatable, though the loaded model's graph has other seeds.
    if versions.has_train_step():
        reseed(seed)
    _pin_seed_variables(subject, parts, seed)
    _pin_keras_2_generators(parts, seed)
    unseedable = [layer for layer in subject.layers() if _is_keras_2_augmentation(layer)]
    with layers.intercepting(unseedable, for_inference), backends.forked_generator(seed):
        yield


def _pin_seed_variables(subject: Subject, parts: list[Any], seed: int) -> None:
    """Sets the state of the model's generators, and of Keras 3's global one."""
    states = [variable for variable in subject.variables(parts) if variable.is_seed]
    if versions.is_keras_3(subject.model):
        for module in internals.GLOBAL_GENERATOR.holders():
            global_generator = internals.GLOBAL_GENERATOR.get(module)()
            states.append(Variable(global_generator.state))
    for state in states:
        state.write(np.full_like(state.read(), seed))


def _pin_keras_2_generators(parts: list[Any], seed: int) -> None:
    """Sets the seed of those of Keras 2's generators that keep it in an attribute."""
    for part in parts:
        if not objects.is_a(part, *internals.GENERATOR.names):
            continue
        if internals.GENERATOR_KIND.get(part) == "stateful":
            continue
        is_pair = isinstance(internals.GENERATOR_SEED.get(part), list)
        internals.GENERATOR_SEED.set(part, [seed, seed] if is_pair else seed)


def _is_keras_2_augmentation(layer: keras.Layer) -> bool:
    """Whether it is one of Keras 2's own `Random...` layers, whose generators no seed reaches."""
    class_name = type(layer).__name__
    if not class_name.startswith("Random") or versions.is_keras_3(layer):
        return False
    return objects.is_a(layer, class_name)
