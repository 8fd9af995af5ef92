"""For `labels`: counts how many rows each of two classifiers gets right."""

from __future__ import annotations

from typing import Iterator, Mapping

import numpy as np

from .. import spelling
from ..bundle import tree
from ..bundle.tree import Tree
from ..findings.differences import LowerAccuracy, Place, Quantity
from ..results import UsageError
from .tolerances import is_float, widened
from .top_class import threshold_of


def true_classes(labels: np.ndarray, answers: list[Tree], path: str, max_drop: float) -> np.ndarray:
    """Returns the user's labels as a flat array of classes, or raises `UsageError`.

    Args:
        labels: Classes, one-hot rows, or a 0 or 1 for each score.
        answers: The reference's outputs, for each batch.
        path: The output that the labels are for.
        max_drop: The share of rows by which the accuracy may fall.
    """
    origin = spelling.name("labels")
    scores = _rows_of(answers, path)
    if labels.dtype.kind not in "biuf" or (labels != np.round(labels)).any():
        raise UsageError(f"{origin}: expected whole numbers, or one-hot rows")
    columns = scores.shape[-1]
    is_one_hot = labels.shape[-1:] == (columns,) and (labels.sum(-1) == 1).all()
    if columns > 1 and labels.size == scores.size and is_one_hot:
        labels = labels.argmax(-1)
    classes = labels.ravel().astype(np.int64)

    if classes.size not in (len(scores), scores.size):
        raise UsageError(
            f"{origin}: {classes.size} labels do not fit {len(scores)} rows of outputs"
        )
    is_class_itself = classes.size == scores.size and not is_float(scores.dtype)
    class_count = 2 if classes.size == scores.size else columns
    if not is_class_itself and not 0 <= classes.min() <= classes.max() < class_count:
        seen = f"{classes.min()} to {classes.max()}"
        raise UsageError(f"{origin}: expected classes from 0 to {class_count - 1}; got {seen}")
    accuracy = _count_right(scores, classes) / classes.size
    if accuracy <= max_drop:
        problem = f"the reference gets only {accuracy:.1%} of them right, so any model would pass"
        raise UsageError(f"{origin}: {problem}")
    return classes


def drops(
    expected: list[Tree], seen: list[Tree], labels: Mapping[str, np.ndarray], max_drop: float
) -> Iterator[LowerAccuracy]:
    """Yields a difference for each labelled output. The lists have the outputs of each batch."""
    for path, classes in labels.items():
        before = _count_right(_rows_of(expected, path), classes)
        now = _count_right(_rows_of(seen, path), classes)
        if (before - now) / classes.size > max_drop:
            place = Place(Quantity.OUTPUT, path)
            yield LowerAccuracy(place, before, now, classes.size, max_drop)


def _rows_of(answers: list[Tree], path: str) -> np.ndarray:
    """One output of all batches, as a matrix whose last axis is the output's."""
    batches = []
    for outputs in answers:
        leaf = dict(tree.leaves(outputs))[path]
        values = np.asarray(getattr(leaf, "values", leaf))
        columns = values.shape[-1] if values.ndim > 1 else 1
        batches.append(values.reshape(-1, columns))
    return np.concatenate(batches)


def _count_right(scores: np.ndarray, classes: np.ndarray) -> int:
    if is_float(scores.dtype):
        scores = widened(scores)
    if classes.size != scores.size:
        predicted = scores.argmax(-1)
    elif is_float(scores.dtype):
        predicted = scores > threshold_of(scores)
    else:
        predicted = scores
    return int((predicted.ravel() == classes).sum())
