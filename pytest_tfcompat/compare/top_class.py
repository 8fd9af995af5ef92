"""For `top1`: counts how many rows of a classifier's outputs keep their top class."""

from __future__ import annotations

from collections import Counter
from typing import Iterable, Iterator

import numpy as np

from ..bundle import tree
from ..bundle.tree import Tree
from ..findings.differences import OtherTopClass, Place, Quantity
from . import ties
from .tolerances import Tolerances, covers, is_float, scales, widened


class Tally:
    """Counts over all of the user's batches, since `top1` is a share of all their rows."""

    def __init__(self) -> None:
        # Both count by the path of the output.
        self._changed_rows: Counter[str] = Counter()
        self._rows: Counter[str] = Counter()

    def add(self, saved: Tree, loaded: Tree, tolerances: Tolerances, random: Iterable[str]) -> None:
        """Counts one batch. The two outputs must have the same structure, dtypes and shapes."""
        loaded_by_path = dict(tree.leaves(loaded))
        for path, saved_leaf in tree.leaves(saved):
            if saved_leaf is None or path not in loaded_by_path:
                continue
            if any(covers(name, path) for name in random):
                continue
            loaded_leaf = loaded_by_path[path]
            before = getattr(saved_leaf, "values", saved_leaf)
            after = getattr(loaded_leaf, "values", loaded_leaf)
            allowance = tolerances.for_output(path, before.dtype)
            if is_float(before.dtype):
                changed = _changes_class(widened(before), widened(after), allowance.usual)
            elif allowance.rtol or allowance.atol:
                continue  # An integer with a tolerance of its own is a number, and not a class.
            else:
                changed = np.asarray(before != ties.settled(before, after, allowance))
            self._changed_rows[path] += int(changed.sum())
            self._rows[path] += changed.size

    def shortfalls(self, needed: float) -> Iterator[OtherTopClass]:
        """Yields a difference for each output in which a smaller share of rows kept their class."""
        for path, rows in self._rows.items():
            changed = self._changed_rows[path]
            if rows and (rows - changed) / rows < needed:
                yield OtherTopClass(Place(Quantity.OUTPUT, path), changed, rows, needed)


def _changes_class(saved: np.ndarray, loaded: np.ndarray, rounding: float) -> np.ndarray:
    """For each row of scores, whether its top class has changed.

    A row whose saved scores are tied within the relative tolerance `rounding` may have either.
    """
    scale = scales(saved.reshape(-1)).reshape(saved.shape)
    if saved.ndim > 1 and saved.shape[-1] > 1:
        margin = rounding * np.minimum(scale, np.abs(saved).max(-1, keepdims=True))
        loaded_class = loaded.argmax(-1)[..., None]
        score_of_loaded_class = np.take_along_axis(saved + margin, loaded_class, -1)[..., 0]
        return np.asarray(score_of_loaded_class < saved.max(-1))
    threshold = threshold_of(saved)
    is_tied = np.abs(saved - threshold) <= rounding * scale
    has_crossed = (saved > threshold) != (loaded > threshold)
    return np.asarray(has_crossed & ~is_tied)


def shows_no_classes(batches: list[np.ndarray]) -> bool:
    """Whether an output is one score for each row, and all lie on one side of the threshold.

    A price or a count does, and then any other positive number would keep its "class".
    """
    first = batches[0]
    if not is_float(first.dtype) or (first.ndim > 1 and first.shape[-1] > 1):
        return False
    scores = widened(np.concatenate([batch.ravel() for batch in batches]))
    return len(np.unique(scores > threshold_of(scores))) < 2


def threshold_of(scores: np.ndarray) -> float:
    """Where a binary classifier's class changes. Its scores are probabilities, or else logits."""
    is_probability = ((scores >= 0) & (scores <= 1)).all()
    return 0.5 if is_probability else 0.0
