"""Finds an optimizer that holds averages of the weights, which the model itself does not have."""

from __future__ import annotations

from typing import Any

from ...errors import blame
from ..base import Subject
from ..variables import Values, Variable
from . import training


def optimizer_with_other_values(subject: Subject) -> str | None:
    """Names the class of an optimizer that would change the weights at the end of a `fit`.

    Only `fit` puts the averages into the model. A loop of one's own, or a callback, sees the raw
    weights.
    """
    optimizer: Any = getattr(subject.model, "optimizer", None) if subject.can_train else None
    if not (hasattr(optimizer, "finalize_variable_values") and _has_stepped(optimizer)):
        return None
    weights = subject.model.trainable_variables
    before = Values(map(Variable, weights))
    try:
        with blame.ignoring_model_errors():
            blame.call(optimizer.finalize_variable_values, weights)
            if any(map(before.changed, before)):
                return type(optimizer).__name__
    finally:
        before.restore()
    return None


def _has_stepped(optimizer: Any) -> bool:
    with blame.ignoring_model_errors():
        return bool(training.steps_taken(optimizer))
    return False
