"""Gradients that are missing or not finite, and optimizers that stand idle."""

from __future__ import annotations

import math
from typing import Any, Iterator

import numpy as np

from .. import compare
from ..findings.kinds import StepDoubt, StepFault
from ..subjects.state import training
from ..subjects.variables import Variable
from .trial import Run, Trial, scalar_logs

_MOST_NAMES = 8


def missing(trial: Trial, run: Run) -> Iterator[StepFault]:
    answers = [pair for taken in run.gradients for pair in taken]
    reached = {variable.key for variable, gradient in answers if gradient is not None}
    # Only weights read under the tape count: a distillation teacher runs outside it on purpose.
    expected = run.taped | {variable.key for variable, _ in answers}
    # On Keras 2 the variables of a frozen layer still call themselves trainable.
    unreached = expected & {Variable(one).key for one in trial.model.trainable_weights} - reached
    idle = [one for one in trial.weights if one.key in unreached]
    yield from without_gradient(idle, run.taped if reached else expected)


def without_gradient(idle: list[Variable], read: set[int]) -> Iterator[StepFault]:
    """`read` has the keys of the variables that the forward pass reads. Others may be spare."""
    used = [variable for variable in idle if variable.key in read]
    spare = [variable for variable in idle if variable.key not in read]
    if used:
        yield StepFault("no-gradient", f"no gradient reaches {names(used)}")
    if spare:
        yield StepDoubt("no-gradient", f"no gradient reaches {names(spare)}")


def non_finite(trial: Trial, run: Run) -> Iterator[StepFault]:
    losses = ((name, value) for name, value in scalar_logs(run).items() if "loss" in name)
    logs = [f"{name} is {value}" for name, value in losses if not math.isfinite(value)]
    broken = overflowing(trial, run)
    if broken:
        logs.append(f"the gradient of {names(broken)} is NaN or infinite")
    if logs:
        yield StepFault("non-finite", "; ".join(logs))


def overflowing(trial: Trial, run: Run) -> list[Variable]:
    named = {variable.key: variable for variable in trial.weights}
    answers = (pair for taken in run.gradients for pair in taken)
    broken = (one for one, gradient in answers if gradient is not None and not _is_finite(gradient))
    return [named.get(variable.key, variable) for variable in broken]


def idle_optimizer(trial: Trial, run: Run) -> Iterator[StepFault]:
    held = {id(optimizer) for optimizer in training.optimizers(trial.model)}
    if not run.moved or not run.gradients:
        return
    compiled, stepped = getattr(trial.model, "optimizer", None), set(map(id, run.stepped))
    if not held & stepped:
        used = [name for name, one in trial.outsiders.items() if id(one) in stepped]
        instead = f"; train_step uses {used[0]!r}, which is not the model's" if used else ""
        cause = "the weights moved, but the compiled optimizer's iterations did not advance"
        yield StepFault("idle-optimizer", cause + instead)
    # An idle RMSprop is no fault: it is the default that `compile()` adds to a GAN's optimizers.
    elif (
        compiled is not None
        and type(compiled).__name__ != "RMSprop"
        and id(compiled) not in stepped
    ):
        idle = f"the compiled {type(compiled).__name__} did not advance"
        cause = f"{idle}, though another of the model's optimizers did"
        yield StepDoubt("idle-optimizer", cause)


def names(variables: list[Variable]) -> str:
    listed = list(dict.fromkeys(variable.name for variable in variables))
    more = f" and {len(listed) - _MOST_NAMES} more" if len(listed) > _MOST_NAMES else ""
    return ", ".join(listed[:_MOST_NAMES]) + more


def _is_finite(gradient: Any) -> bool:
    values = np.asarray(getattr(gradient, "values", gradient))
    return bool(np.isfinite(compare.widened(values)).all())
