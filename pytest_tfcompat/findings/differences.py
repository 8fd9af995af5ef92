"""How a value of the model under test differs from the value that was expected of it.

In each record, `expected` comes from the original model or the reference, and `seen` from the
loaded model or the subject. The values of arrays are held as strings, since they can have any
dtype and must fit into JSON.
"""

from __future__ import annotations

import enum
from dataclasses import dataclass, field
from typing import List, Optional

from .kinds import Finding


class Quantity(str, enum.Enum):
    """The kinds of value that a check compares."""

    OUTPUT = "output"
    MASK = "mask"
    #: The sum of the regularisation losses.
    PENALTY = "penalty"
    WEIGHT = "weight"
    #: The result of applying a weight's constraint to a test value.
    CONSTRAINT = "constraint"
    LOSS = "loss"
    GRADIENT = "gradient"
    METRIC = "metric"
    OPTIMIZER = "optimizer"
    STEP_COUNT = "step count"
    LEARNING_RATE = "learning rate"
    #: A variable that an optimizer keeps for a weight, such as a momentum.
    SLOT = "slot"
    #: Whatever else a probe observes. The place's name is then what a message calls it.
    OTHER = "other"


@dataclass(frozen=True)
class Place:
    """Which value differs."""

    quantity: Quantity
    #: An output's path, a weight's or a metric's name, or the number of a second optimizer.
    name: str = ""
    #: For a ragged or sparse tensor: `row splits`, `indices` or `shape`. Empty for its values.
    component: str = ""


@dataclass(frozen=True)
class Difference(Finding):
    """The base class of all differences. Each of them fails the check."""

    place: Place


@dataclass(frozen=True)
class OtherStructure(Difference):
    """The nesting differs. Each side is described in words, such as `a sequence of 2`."""

    expected: str
    seen: str


@dataclass(frozen=True)
class OtherDtype(Difference):
    expected: str
    seen: str


@dataclass(frozen=True)
class OtherShape(Difference):
    expected: List[int]
    seen: List[int]


@dataclass(frozen=True)
class OtherValues(Difference):
    """The base class of the differences between two arrays of the same dtype and shape."""

    #: How many values or rows differ, and how many there are.
    wrong: int
    total: int


@dataclass(frozen=True)
class UnequalItems(OtherValues):
    """Integers, booleans or strings are not equal. `at` is the index of the first that differs."""

    at: List[int]
    expected: str
    seen: str


@dataclass(frozen=True)
class SmallestTolerance:
    """The `rtol` that would have let the values pass, and the `atol` that would have instead."""

    rtol: float
    atol: float
    #: Whether the default `rtol` would pass, so that only the user's stricter tolerance fails.
    is_usual: bool


@dataclass(frozen=True)
class BeyondTolerance(OtherValues):
    """Numbers differ by more than is allowed. `at` is the index of the one that is furthest off."""

    at: List[int]
    expected: str
    seen: str
    #: How far that value was allowed to be off.
    allowed: float
    #: None if the gap is more than rounding can explain.
    passes_with: Optional[SmallestTolerance] = field(compare=False)
    #: Whether every value that differs has overflowed, or stopped at a limit of float32.
    is_overflow: bool


@dataclass(frozen=True)
class ClampedInfinity(BeyondTolerance):
    """Only the infinite values differ: they have become the largest finite ones."""


@dataclass(frozen=True)
class OtherTopClass(OtherValues):
    """Too many rows of a classifier's output have changed their top class."""

    #: The share of rows that had to keep their class.
    needed: float


@dataclass(frozen=True)
class LowerAccuracy(Difference):
    """A classifier gets too few of the labelled rows right."""

    #: How many rows each side gets right, and how many there are.
    expected: int
    seen: int
    total: int
    #: The share of rows that it was allowed to lose.
    allowed: float


@dataclass(frozen=True)
class RandomOverflow(Difference):
    """An output whose values are not compared was finite, and is not."""


@dataclass(frozen=True)
class NoLongerRandom(Difference):
    """An output was random, and gives the same values on every call."""


@dataclass(frozen=True)
class MissingVariable(Difference):
    """An expected variable has no counterpart. The counts are of all variables on each side."""

    expected_count: int
    seen_count: int


@dataclass(frozen=True)
class SurplusVariables(Difference):
    """There are variables that were not expected. The counts are of all variables on each side."""

    expected_count: int
    seen_count: int
    #: The variables that have no counterpart among the expected ones.
    names: List[str]


@dataclass(frozen=True)
class OtherTrainable(Difference):
    """A weight is trainable on one side, and frozen on the other."""

    was_trainable: bool


@dataclass(frozen=True)
class NoGradient(Difference):
    """A weight had a gradient, and the loaded model gives it none."""


@dataclass(frozen=True)
class OtherProgress(Difference):
    """Training has another step count, learning rate or last epoch."""

    expected: float
    seen: float


@dataclass(frozen=True)
class OtherCheckpoint(Difference):
    """A callback last writes a file in another epoch. They count from 1, and None is never."""

    expected: Optional[int]
    seen: Optional[int]


@dataclass(frozen=True)
class Absent(Difference):
    """The loaded model has no optimizer, or does not report a metric."""
