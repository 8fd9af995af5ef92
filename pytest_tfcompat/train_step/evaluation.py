"""Whether a model has a working `test_step`, which computes the same loss as its `train_step`."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Iterator

import numpy as np

from .. import compare
from ..bundle import tree
from ..bundle.tree import Tree
from ..compare.tolerances import Tolerances
from ..errors import blame, messages
from ..findings.kinds import StepDoubt, StepFault
from ..subjects import layers, tensors
from ..subjects.state import as_fit, training
from ..subjects.variables import Variable, is_variable
from . import labels
from .findings import fault_or_doubt
from .trial import Run, Trial, scalar_logs

if TYPE_CHECKING:
    import keras

_STAGE = "evaluate"


def check(trial: Trial, trained: Run, signature: Tree | None) -> Iterator[StepFault]:
    """Tries `test_step`, and compares it with `trained`, which is an eager run of `train_step`.

    The project's own `test_step` is also traced with `signature`, unless that is None.
    """
    with trial.undone():
        tested = trial.run_eagerly("test_step")
    if not tested.error and signature is not None and trial.is_custom("test_step"):
        yield from _check_tracing(trial, signature)
    if trial.is_custom("train_step") and not trial.is_custom("test_step"):
        fault = _fault_of_default_step(trial, trained, tested)
    else:
        fault = _fault_of_step(trial, tested)
    if fault:
        yield fault
    elif trial.is_custom("train_step") or trial.is_custom("test_step"):
        yield from _compare_log_names(trained, tested)
        yield from _compare_losses(trial)


def _check_tracing(trial: Trial, signature: Tree) -> Iterator[StepFault]:
    traced = trial.run_traced("test_step", signature)
    if traced.error:
        cause = "test_step runs eagerly, but fails when traced"
        yield StepFault("step-not-traceable", cause, _STAGE, messages.describe(traced.error))
    else:
        yield from check_under_xla(trial, "test_step", _STAGE)


def check_under_xla(trial: Trial, step: str, stage: str) -> Iterator[StepFault]:
    """Yields a fault if `step`, which runs as a graph, fails once XLA compiles it."""
    # On JAX, the traced run was compiled already.
    if trial.subject.backend or not as_fit.uses_xla(trial.model):
        return
    error = trial.run_compiled(step).error
    if error:
        cause = f"{step} runs as a graph, but fails under XLA, which jit_compile asks for"
        yield StepFault("step-not-compilable", cause, stage, messages.describe(error))


def _fault_of_step(trial: Trial, tested: Run) -> StepFault | None:
    """The fault of a `test_step` that raises, returns no dict, or reports a non-finite loss."""
    if tested.error:
        detail = messages.describe(tested.error)
        clash = labels.find_clash(trial, tested, _STAGE, detail)
        return clash or StepFault("missing-test-step", "test_step fails", _STAGE, detail)
    if not isinstance(tested.logs, dict):
        cause = f"test_step returns {type(tested.logs).__name__}, not a dict of results"
        return StepFault("missing-test-step", cause, _STAGE)
    losses = _losses(tested)
    non_finite = [f"{name} is {loss}" for name, loss in losses.items() if not math.isfinite(loss)]
    if non_finite:
        return StepFault("non-finite", f"in test_step {'; '.join(non_finite)}", _STAGE)
    return None


def _fault_of_default_step(trial: Trial, trained: Run, tested: Run) -> StepFault | None:
    """The fault, if any, of a model that has its own `train_step` but Keras's `test_step`.

    Keras's `test_step` is enough where the model was compiled with a loss.
    """
    training_losses = _losses(trained)
    is_zero_in_training = bool(training_losses) and not any(training_losses.values())
    if tested.error:
        symptom, detail = "fails", messages.describe(tested.error)
    elif any(_losses(tested).values()) or is_zero_in_training:
        return None
    else:
        symptom, detail = "reports no loss, or a loss of 0", ""
    if _defines_test_step_inside_train_step(trial):
        cause = f"test_step is defined inside train_step, so Keras runs its own, which {symptom}"
        return StepFault("missing-test-step", cause, _STAGE, detail)
    cause = f"the model has its own train_step but Keras's test_step, which {symptom}"
    # A GAN or an autoencoder is often trained without ever being evaluated.
    is_supervised = _is_supervised(trial, trained)
    return fault_or_doubt("missing-test-step", cause, _STAGE, detail, is_certain=is_supervised)


def _defines_test_step_inside_train_step(trial: Trial) -> bool:
    # The code of a nested function is one of the constants of the function around it.
    constants = trial.python_function("train_step").__code__.co_consts
    return any(getattr(constant, "co_name", "") == "test_step" for constant in constants)


def _is_supervised(trial: Trial, trained: Run) -> bool:
    """False for an autoencoder, whose labels are its inputs, and a GAN, with its two gradients."""
    if not trial.has_labels:
        return False
    inputs, targets = trial.batch[0], trial.batch[1]
    targets_differ = any(compare.outputs(inputs, targets, Tolerances()))
    return targets_differ and len(trained.gradients) < 2


def _compare_log_names(trained: Run, tested: Run) -> Iterator[StepFault]:
    """Yields a doubt if `test_step` reports a name that `train_step` does not."""
    training_names, test_names = scalar_logs(trained).keys(), scalar_logs(tested).keys()
    if test_names - training_names:
        cause = f"train_step reports {sorted(training_names)}, and test_step {sorted(test_names)}"
        yield StepDoubt("metric-keys-differ", cause, _STAGE)


def _compare_losses(trial: Trial) -> Iterator[StepFault]:
    """Yields a finding for each loss that the two steps compute differently from equal outputs."""
    trained = _run_like_inference(trial, "train_step", seed=1)
    reseeded = _run_like_inference(trial, "train_step", seed=2)
    tested = _run_like_inference(trial, "test_step", seed=1)
    if trained.error or reseeded.error or tested.error or len(trained.gradients) > 1:
        return
    dtype = trial.subject.compute_dtype(trial.weights, None)
    rtol = Tolerances(dtype, exact=False).for_output("", np.dtype("float32")).rtol

    def close(first: float, second: float) -> bool:
        return math.isclose(first, second, rel_tol=rtol, abs_tol=1e-7)

    training_losses, test_losses = _losses(trained), _losses(tested)
    for name, loss in training_losses.items():
        if not close(loss, _losses(reseeded).get(name, math.nan)):
            return  # The step is random, so a difference would prove nothing.
    if not close(trained.added_losses, tested.added_losses):
        return
    if not _have_same_outputs(trained, tested, dtype):
        return
    for name, training_loss, test_loss in _paired_losses(training_losses, test_losses):
        if not math.isfinite(training_loss) or close(training_loss, test_loss):
            continue
        # test_step may report as its loss what train_step reports as one part of the loss.
        if name == "loss" and any(close(test_loss, part) for part in training_losses.values()):
            continue
        # It may be intended that train_step divides by an accumulation count, or adds a penalty.
        counts = _possible_accumulation_counts(trial.model)
        is_accumulated = any(close(training_loss * count, test_loss) for count in counts)
        is_explained = is_accumulated or close(training_loss - trained.added_losses, test_loss)
        values = f"{training_loss:.6g} in train_step and {test_loss:.6g} in test_step"
        cause = f"on the same weights and batch, {name} is {values}"
        yield fault_or_doubt("evaluation-loss-differs", cause, _STAGE, is_certain=not is_explained)


def _paired_losses(
    training_losses: dict[str, float], test_losses: dict[str, float]
) -> Iterator[tuple[str, float, float]]:
    """Yields the name of each test loss that training has too, and its two values.

    Underscores in names are ignored. If each step reports only one loss, their names do not matter.
    """
    by_bare_name = {name.replace("_", ""): loss for name, loss in training_losses.items()}
    for name, test_loss in test_losses.items():
        bare_name = name.replace("_", "")
        if bare_name in by_bare_name:
            yield name, by_bare_name[bare_name], test_loss
        elif len(training_losses) == len(test_losses) == 1:
            (training_loss,) = training_losses.values()
            yield name, training_loss, test_loss


def _run_like_inference(trial: Trial, step: str, seed: int) -> Run:
    """Runs a step with no update, sample weights of 1, and Keras's own layers in inference mode."""
    batch = trial.batch
    if trial.has_labels and len(batch) == 3:
        inputs, targets, sample_weight = batch
        batch = (inputs, targets, tree.map_leaves(np.ones_like, sample_weight))
    built_in_layers = []
    for layer in trial.subject.layers():
        if not layers.is_model(layer) and not blame.is_project_code(type(layer)):
            built_in_layers.append(layer)
    seeded = training.pinned_randomness(trial.subject, seed)
    in_inference_mode = layers.intercepting(built_in_layers, training.for_inference)
    with trial.undone(), seeded, in_inference_mode, trial.without_updates():
        return trial.run_eagerly(step, batch)


def _have_same_outputs(trained: Run, tested: Run, dtype: str) -> bool:
    """Whether both steps called the same layers in the same order, and got the same outputs."""
    trained_layers = [id(layer) for layer, _ in trained.outputs]
    tested_layers = [id(layer) for layer, _ in tested.outputs]
    if not trained_layers or trained_layers != tested_layers:
        return False
    try:
        trained_outputs = tensors.to_plain([outputs for _, outputs in trained.outputs])
        tested_outputs = tensors.to_plain([outputs for _, outputs in tested.outputs])
    except TypeError:  # A layer has returned something that is no tensor.
        return False
    return not any(compare.outputs(trained_outputs, tested_outputs, Tolerances(dtype)))


def _losses(run: Run) -> dict[str, float]:
    return {name: value for name, value in scalar_logs(run).items() if "loss" in name.lower()}


def _possible_accumulation_counts(model: keras.Model) -> list[int]:
    """The model's public attributes that are integers above 1, or variables that hold one."""
    counts = []
    for name, attribute in list(vars(model).items()):
        if name.startswith("_"):
            continue
        value = Variable(attribute).read() if is_variable(attribute) else attribute
        is_scalar = isinstance(value, int) or getattr(value, "shape", None) == ()
        if is_scalar and np.asarray(value).dtype.kind == "i" and int(value) > 1:
            counts.append(int(value))
    return counts
