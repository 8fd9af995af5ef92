"""The values of an output that rounding decides, such as the argmax of two equal scores.

`pipeline/ties.py` calls the original model many times, and has it make such choices either way. A
loaded model may give any of the answers that the original gave.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from ..bundle import tree
from ..bundle.tree import Tree
from .tolerances import Allowance, Tolerances, is_float, scales, widened

#: A value that showed this many different answers probably has more than were seen. The loaded
#: model may then give any value but NaN.
_TOO_MANY_TO_LIST = 4


class Ties(NamedTuple):
    """The tied values of one output."""

    #: Their positions in the flattened output.
    at: np.ndarray
    #: A row for each answer of the original, with its values at those positions.
    answers: np.ndarray
    #: For each position, whether it has too many answers to list.
    is_open: np.ndarray


def find_ties(answers: list[Tree], tolerances: Tolerances) -> dict[str, Ties]:
    """Finds the values that jump between these answers to nearly the same inputs, by output."""
    answers_by_path = [dict(tree.leaves(answer)) for answer in answers]
    ties_by_path = {}
    for path, first in answers_by_path[0].items():
        leaves: list[Any] = [answer.get(path) for answer in answers_by_path]
        if not all(isinstance(leaf, np.ndarray) and leaf.shape == first.shape for leaf in leaves):
            continue
        rows = np.stack(leaves).reshape(len(leaves), -1)
        margin = _margin(rows[0], tolerances.for_output(path, rows.dtype).rounding)
        positions = np.flatnonzero(_differs(rows, rows[0], margin).any(axis=0))
        if positions.size:
            tied_rows = rows[:, positions]
            counts = _count_distinct(tied_rows, margin[positions])
            ties_by_path[path] = Ties(positions, tied_rows, counts >= _TOO_MANY_TO_LIST)
    return ties_by_path


def settled(saved: np.ndarray, loaded: np.ndarray, allowance: Allowance) -> np.ndarray:
    """Returns `loaded` with the saved value wherever it has only broken a tie the other way."""
    if allowance.ties is None:
        return loaded
    positions, answers, is_open = allowance.ties
    saved_values = saved.reshape(-1)
    values = np.array(loaded).reshape(-1)
    tied_values = values[positions]
    margin = _margin(saved_values, allowance.rtol)[positions] + allowance.atol
    is_listed = ~_differs(answers, tied_values, margin).all(axis=0)
    is_not_nan = tied_values == tied_values  # Unlike `np.isnan`, this takes strings too.
    accepted = positions[is_listed | (is_open & is_not_nan)]
    values[accepted] = saved_values[accepted]
    return values.reshape(loaded.shape)


def _margin(values: np.ndarray, rtol: float) -> np.ndarray:
    """How far each value may move and still count as the same answer."""
    if is_float(values.dtype):
        return rtol * scales(widened(values))
    return np.zeros(values.shape)


def _differs(rows: np.ndarray, values: np.ndarray, margin: np.ndarray) -> np.ndarray:
    """For each row and position, whether the row differs from `values` by more than `margin`."""
    if not is_float(rows.dtype):
        return rows != values
    rows, values = widened(rows), widened(values)
    with np.errstate(all="ignore"):
        return (np.abs(rows - values) > margin) | (np.isnan(rows) != np.isnan(values))


def _count_distinct(rows: np.ndarray, margin: np.ndarray) -> np.ndarray:
    """For each position, the number of rows that differ there from every earlier row."""
    counts = np.zeros(rows.shape[1], int)
    for index, row in enumerate(rows):
        counts += _differs(rows[:index], row, margin).all(axis=0)
    return counts
