"""For `top1`: how many rows of a classifier's outputs keep their class."""

from __future__ import annotations

from collections import Counter
from typing import Any, Iterable, Iterator

import numpy as np

from ..bundle import tree
from ..findings.differences import OtherTopClass, Place, Quantity
from . import ties
from .tolerances import Tolerances, covers, is_float, scales, widened


class Tally:
    """Counts over all of the user's batches, since the share that is needed is of all rows."""

    def __init__(self) -> None:
        self._changed: Counter[str] = Counter()
        self._rows: Counter[str] = Counter()

    def add(self, saved: Any, loaded: Any, tolerances: Tolerances, random: Iterable[str]) -> None:
        """The two outputs must have the same structure, dtypes and shapes."""
        others = dict(tree.leaves(loaded))
        for path, leaf in tree.leaves(saved):
            if leaf is None or path not in others or any(covers(name, path) for name in random):
                continue
            one, other = (getattr(side, "values", side) for side in (leaf, others[path]))
            allowance = tolerances.of_output(path, one.dtype)
            if is_float(one.dtype):
                changed = _changes_class(widened(one), widened(other), allowance.usual)
            elif allowance.rtol or allowance.atol:
                continue  # With a tolerance of its own, it is a number and no class.
            else:
                changed = np.asarray(one != ties.settled(one, other, allowance))
            self._changed[path] += int(changed.sum())
            self._rows[path] += changed.size

    def shortfalls(self, needed: float) -> Iterator[OtherTopClass]:
        for path, rows in self._rows.items():
            changed = self._changed[path]
            if rows and (rows - changed) / rows < needed:
                yield OtherTopClass(Place(Quantity.OUTPUT, path), changed, rows, needed)


def _changes_class(saved: np.ndarray, loaded: np.ndarray, rounding: float) -> np.ndarray:
    """A row whose saved scores are tied within `rounding` has either class."""
    sizes = scales(saved.reshape(-1)).reshape(saved.shape)
    if saved.ndim > 1 and saved.shape[-1] > 1:
        margin = rounding * np.minimum(sizes, np.abs(saved).max(-1, keepdims=True))
        chosen = loaded.argmax(-1)[..., None]
        score_of_chosen = np.take_along_axis(saved + margin, chosen, -1)[..., 0]
        return np.asarray(score_of_chosen < saved.max(-1))
    # One value a row is a binary classifier's probability, or else its logit.
    threshold = 0.5 if ((saved >= 0) & (saved <= 1)).all() else 0.0
    is_tied = np.abs(saved - threshold) <= rounding * sizes
    return np.asarray(((saved > threshold) != (loaded > threshold)) & ~is_tied)
