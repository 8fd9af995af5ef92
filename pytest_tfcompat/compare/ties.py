"""Values of an output that rounding decides, such as the argmax of two scores that are equal.

`pipeline/ties.py` has the original answer many times, with such choices made either way. A loaded
model may give any of those answers.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from ..bundle import tree
from .tolerances import Allowance, Tolerances, is_float, scales, widened

#: A value with this many different answers has more than were drawn, so any but NaN is taken.
_TOO_MANY_TO_LIST = 4


class Ties(NamedTuple):
    #: Positions in the flattened output.
    at: np.ndarray
    #: A row for each answer of the original, with its values at those positions.
    answers: np.ndarray
    #: For each position: whether it has too many answers to list.
    is_open: np.ndarray


def among(answers: list[Any], tolerances: Tolerances) -> dict[str, Ties]:
    """By path: the values that jump between these answers to nearly the same inputs."""
    by_answer = [dict(tree.leaves(answer)) for answer in answers]
    found = {}
    for path, first in by_answer[0].items():
        arrays: list[Any] = [answer.get(path) for answer in by_answer]
        if not all(isinstance(one, np.ndarray) and one.shape == first.shape for one in arrays):
            continue
        rows = np.stack(arrays).reshape(len(arrays), -1)
        margin = _margin(rows[0], tolerances.of_output(path, rows.dtype).rounding)
        at = np.flatnonzero(_differs(rows, rows[0], margin).any(axis=0))
        if at.size:
            counts = _count_distinct(rows[:, at], margin[at])
            found[path] = Ties(at, rows[:, at], counts >= _TOO_MANY_TO_LIST)
    return found


def settled(saved: np.ndarray, loaded: np.ndarray, allowance: Allowance) -> np.ndarray:
    """`loaded`, with the saved value wherever it has only made a tied choice the other way."""
    if allowance.ties is None:
        return loaded
    at, answers, is_open = allowance.ties
    values = np.array(loaded).reshape(-1)
    margin = _margin(saved.reshape(-1), allowance.rtol)[at] + allowance.atol
    is_an_answer = (is_open & (values[at] == values[at])) | ~_differs(
        answers, values[at], margin
    ).all(axis=0)
    values[at[is_an_answer]] = saved.reshape(-1)[at[is_an_answer]]
    return values.reshape(loaded.shape)


def _margin(values: np.ndarray, rtol: float) -> np.ndarray:
    return rtol * scales(widened(values)) if is_float(values.dtype) else np.zeros(values.shape)


def _differs(rows: np.ndarray, values: np.ndarray, margin: np.ndarray) -> Any:
    if not is_float(rows.dtype):
        return rows != values
    rows, values = widened(rows), widened(values)
    with np.errstate(all="ignore"):
        return (np.abs(rows - values) > margin) | (np.isnan(rows) != np.isnan(values))


def _count_distinct(rows: np.ndarray, margin: np.ndarray) -> np.ndarray:
    counts = np.zeros(rows.shape[1], int)
    for index, row in enumerate(rows):
        counts += _differs(rows[:index], row, margin).all(axis=0)
    return counts
