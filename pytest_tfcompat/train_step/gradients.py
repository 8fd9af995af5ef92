"""Finds gradients that are missing or not finite, and optimizers that stand idle."""

from __future__ import annotations

import math
from typing import Iterator

import numpy as np
import tensorflow as tf

from .. import compare
from ..findings.kinds import StepDoubt, StepFault
from ..report import sentences
from ..subjects.state import training
from ..subjects.variables import Variable
from .trial import Run, Trial, scalar_logs


def check_missing(trial: Trial, run: Run) -> Iterator[StepFault]:
    """Yields findings for the trainable weights that got no gradient in this run."""
    pairs = run.all_gradients()
    reached = {variable.key for variable, gradient in pairs if gradient is not None}
    # A weight counts only if it was read under a tape, or its gradient was asked for. The teacher
    # in distillation runs outside the tape on purpose.
    expected = run.taped | {variable.key for variable, _ in pairs}
    # Ask the model: on Keras 2, the variables of a frozen layer still call themselves trainable.
    trainable = {Variable(weight).key for weight in trial.model.trainable_weights}
    unreached = (expected & trainable) - reached
    variables = [variable for variable in trial.weights if variable.key in unreached]
    # If no weight got a gradient, none of them is excused as unused.
    needed = run.taped if reached else expected
    yield from without_gradient(variables, needed - run.excused)


def without_gradient(variables: list[Variable], needed: set[int]) -> Iterator[StepFault]:
    """Yields the findings for variables that got no gradient.

    `needed` has the keys of the variables that the forward pass reads. For those it is a fault.
    Any other may be unused on purpose, which makes it a doubt.
    """
    used = [variable for variable in variables if variable.key in needed]
    unused = [variable for variable in variables if variable.key not in needed]
    if used:
        yield StepFault("no-gradient", f"no gradient reaches {_names(used)}")
    if unused:
        yield StepDoubt("no-gradient", f"no gradient reaches {_names(unused)}")


def check_finite(trial: Trial, run: Run) -> Iterator[StepFault]:
    """Yields one fault for all the losses and gradients that are NaN or infinite."""
    problems = []
    for name, value in scalar_logs(run).items():
        if "loss" in name.lower() and not math.isfinite(value):
            problems.append(f"{name} is {value}")
    variables = with_non_finite_gradient(trial, run)
    if variables:
        problems.append(f"the gradient of {_names(variables)} is NaN or infinite")
    if problems:
        yield StepFault("non-finite", "; ".join(problems))


def with_non_finite_gradient(trial: Trial, run: Run) -> list[Variable]:
    """The variables whose gradients are NaN or infinite, under the names that the model gives."""
    weights_by_key = {weight.key: weight for weight in trial.weights}
    variables = []
    for variable, gradient in run.all_gradients():
        if gradient is not None and not _is_finite(gradient):
            variables.append(weights_by_key.get(variable.key, variable))
    return variables


def check_optimizer(trial: Trial, run: Run) -> Iterator[StepFault]:
    """Yields a finding if the weights moved while the compiled optimizer stood still."""
    if not run.moved or not run.gradients:
        return
    stepped_ids = {id(optimizer) for optimizer in run.stepped}
    model_optimizer_ids = {id(optimizer) for optimizer in training.optimizers(trial.model)}
    if model_optimizer_ids.isdisjoint(stepped_ids):
        cause = "the weights moved, but the compiled optimizer's iterations did not advance"
        for name, outsider in trial.outsiders.items():
            if id(outsider) in stepped_ids:
                cause += f"; train_step uses {name!r}, which is not the model's"
                break
        yield StepFault("idle-optimizer", cause)
        return
    compiled = getattr(trial.model, "optimizer", None)
    if compiled is None or id(compiled) in stepped_ids:
        return
    # An idle RMSprop is no fault: it is the default that `compile()` adds to a GAN's optimizers.
    if type(compiled).__name__ != "RMSprop":
        problem = f"the compiled {type(compiled).__name__} did not advance"
        yield StepDoubt(
            "idle-optimizer", f"{problem}, though another of the model's optimizers did"
        )


def _names(variables: list[Variable]) -> str:
    return sentences.some(list(dict.fromkeys(variable.name for variable in variables)))


def _is_finite(gradient: tf.Tensor | tf.IndexedSlices) -> bool:
    values = np.asarray(getattr(gradient, "values", gradient))
    return bool(np.isfinite(compare.widened(values)).all())
