"""Whether `test_step` exists, and computes the loss that `train_step` does."""

from __future__ import annotations

import functools
import math
from typing import Any, Iterator

import numpy as np

from .. import compare
from ..bundle import tree
from ..compare.tolerances import Tolerances
from ..errors import blame, messages
from ..findings.kinds import StepDoubt, StepFault
from ..subjects import layers, tensors
from ..subjects.state import as_fit, training
from ..subjects.variables import Variable, is_variable
from . import labels
from .findings import fault_if
from .trial import Run, Trial, scalar_logs

_STAGE = "evaluate"
_finding = functools.partial(StepFault, stage=_STAGE)


def findings(trial: Trial, trained: Run, signature: Any) -> Iterator[StepFault]:
    with trial.undone():
        tested = trial.eager("test_step")
    if not tested.error and signature is not None and trial.is_custom("test_step"):
        traced = trial.traced("test_step", signature)
        if traced.error:
            cause = "test_step runs eagerly, but fails when traced"
            yield _finding("step-not-traceable", cause, error=messages.describe(traced.error))
        elif as_fit.uses_xla(trial.model):
            yield from under_xla(trial, "test_step", _STAGE)
    problem = _not_working(trial, trained, tested)
    if problem:
        yield problem
    elif trial.is_custom("train_step") or trial.is_custom("test_step"):
        yield from _key_mismatch(trained, tested)
        yield from _loss_mismatch(trial)


def under_xla(trial: Trial, step: str, stage: str) -> Iterator[StepFault]:
    error = trial.compiled(step).error
    if error:
        cause = f"{step} runs as a graph, but fails under XLA, which jit_compile asks for"
        yield StepFault("step-not-compilable", cause, stage=stage, error=messages.describe(error))


def _not_working(trial: Trial, trained: Run, tested: Run) -> StepFault | None:
    detail = messages.describe(tested.error) if tested.error else ""
    if trial.is_custom("train_step") and not trial.is_custom("test_step"):
        return _left_to_keras(trial, trained, tested, detail)
    if tested.error:
        failed = _finding("missing-test-step", "test_step fails", error=detail)
        return labels.clash(trial, tested, _STAGE, detail) or failed
    if not isinstance(tested.logs, dict):
        cause = f"test_step returns {type(tested.logs).__name__}, not a dict of results"
        return _finding("missing-test-step", cause)
    losses = _losses(tested).items()
    broken = [f"{name} is {value}" for name, value in losses if not math.isfinite(value)]
    return _finding("non-finite", f"in test_step {'; '.join(broken)}") if broken else None


def _left_to_keras(trial: Trial, trained: Run, tested: Run, detail: str) -> StepFault | None:
    """Keras's own `test_step` is enough where the model was compiled with a loss."""
    rightly_zero = bool(_losses(trained)) and not any(_losses(trained).values())
    if not tested.error and (any(_losses(tested).values()) or rightly_zero):
        return None
    outcome = "fails" if tested.error else "reports no loss, or a loss of 0"
    constants = trial.method("train_step").__code__.co_consts
    if any(getattr(constant, "co_name", "") == "test_step" for constant in constants):
        cause = f"test_step is defined inside train_step, so Keras runs its own, which {outcome}"
        return _finding("missing-test-step", cause, error=detail)
    # A GAN or an autoencoder is often trained without ever being evaluated.
    batch = trial.batch
    is_labelled = trial.has_labels and any(compare.outputs(batch[0], batch[1], Tolerances()))
    supervised = is_labelled and len(trained.gradients) < 2
    cause = f"the model has its own train_step but Keras's test_step, which {outcome}"
    return fault_if(supervised)("missing-test-step", cause, _STAGE, detail)


def _key_mismatch(trained: Run, tested: Run) -> Iterator[StepFault]:
    in_training, in_testing = scalar_logs(trained).keys(), scalar_logs(tested).keys()
    if in_testing - in_training:
        cause = f"train_step reports {sorted(in_training)}, and test_step {sorted(in_testing)}"
        yield StepDoubt("metric-keys-differ", cause, _STAGE)


def _loss_mismatch(trial: Trial) -> Iterator[StepFault]:
    trained, reseeded = _plain_run(trial, "train_step", 1), _plain_run(trial, "train_step", 2)
    tested = _plain_run(trial, "test_step", 1)
    if any(run.error for run in (trained, reseeded, tested)) or len(trained.gradients) > 1:
        return
    dtype = trial.subject.compute_dtype(trial.weights, None)
    rtol = Tolerances(dtype, exact=False).of_output("", np.dtype("float32")).rtol

    def close(one: float, other: float) -> bool:
        return math.isclose(one, other, rel_tol=rtol, abs_tol=1e-7)

    in_train, in_test = _losses(trained), _losses(tested)
    is_random = not all(close(value, _losses(reseeded)[name]) for name, value in in_train.items())
    same_penalty = close(trained.added_losses, tested.added_losses)
    if is_random or not same_penalty or not _same_outputs(trained, tested, dtype):
        return
    spellings = {name.replace("_", ""): value for name, value in in_train.items()}
    for name, value in in_test.items():
        only = next(iter(in_train.values())) if len(in_train) == len(in_test) == 1 else value
        other = spellings.get(name.replace("_", ""), only)
        # test_step may report as its loss what train_step reports as one part of the loss.
        is_part = name == "loss" and any(close(value, part) for part in in_train.values())
        if is_part or not math.isfinite(other) or close(other, value):
            continue
        accumulates = any(close(other * count, value) for count in _counts(trial.model))
        meant = accumulates or close(other - trained.added_losses, value)
        values = f"{other:.6g} in train_step and {value:.6g} in test_step"
        cause = f"on the same weights and batch, {name} is {values}"
        yield fault_if(not meant)("evaluation-loss-differs", cause, _STAGE)


def _plain_run(trial: Trial, step: str, seed: int) -> Run:
    """A step with no update, no sample weights, and Keras's own layers acting as in inference."""
    batch = trial.batch
    if trial.has_labels and len(batch) == 3:
        batch = (*batch[:2], tree.map_leaves(np.ones_like, batch[2]))
    inner = (one for one in trial.subject.layers() if not layers.is_model(one))
    built_in = [one for one in inner if not blame.is_project_code(type(one))]
    pinned = training.pinned_randomness(trial.subject, seed)
    inference = layers.intercepting(built_in, training.for_inference)
    with trial.undone(), pinned, inference, trial.without_updates():
        return trial.eager(step, batch)


def _same_outputs(one: Run, other: Run, dtype: str) -> bool:
    called, called_too = ([id(layer) for layer, _ in run.outputs] for run in (one, other))
    if not called or called != called_too:
        return False
    try:
        first, second = tensors.to_plain(
            [[pair[1] for pair in run.outputs] for run in (one, other)]
        )
    except TypeError:
        return False
    return not any(compare.outputs(first, second, Tolerances(dtype)))


def _losses(run: Run) -> dict[str, float]:
    return {name: value for name, value in scalar_logs(run).items() if "loss" in name.lower()}


def _counts(model: Any) -> list[int]:
    """The model's integer attributes. One may be a gradient accumulation count."""
    public = [value for name, value in vars(model).items() if not name.startswith("_")]
    numbers = [Variable(value).read() if is_variable(value) else value for value in public]
    scalars = [one for one in numbers if isinstance(one, int) or getattr(one, "shape", None) == ()]
    return [int(one) for one in scalars if np.asarray(one).dtype.kind == "i" and int(one) > 1]
