"""How a value of the model under test differs from the value that was expected of it.

`expected` is the side of the original or the reference, and `seen` that of the loaded model or
the subject. Values are held as text, since they can be of any dtype and must fit into JSON.
"""

from __future__ import annotations

import enum
from dataclasses import dataclass, field
from typing import List, Optional

from .kinds import Finding


class Quantity(str, enum.Enum):
    OUTPUT = "output"
    MASK = "mask"
    #: The sum of the regularisation losses.
    PENALTY = "penalty"
    WEIGHT = "weight"
    #: What a weight's constraint makes of a test value.
    CONSTRAINT = "constraint"
    LOSS = "loss"
    GRADIENT = "gradient"
    METRIC = "metric"
    OPTIMIZER = "optimizer"
    STEP_COUNT = "step count"
    LEARNING_RATE = "learning rate"
    #: A variable that an optimizer keeps for a weight, such as a momentum.
    SLOT = "slot"


@dataclass(frozen=True)
class Place:
    quantity: Quantity
    #: An output's path, a weight's or a metric's name, or the number of a second optimizer.
    name: str = ""
    #: For a ragged or sparse tensor: its `row splits`, `indices` or `shape`.
    component: str = ""


@dataclass(frozen=True)
class Difference(Finding):
    place: Place


@dataclass(frozen=True)
class OtherStructure(Difference):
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
    """The base of the differences between two arrays of one dtype and shape."""

    #: How many values, or rows, differ; and of how many.
    wrong: int
    total: int


@dataclass(frozen=True)
class UnequalItems(OtherValues):
    """Of integers, booleans or strings, which must be equal. `at` is the first that is not."""

    at: List[int]
    expected: str
    seen: str


@dataclass(frozen=True)
class SmallestTolerance:
    """Either of these would have let the values pass."""

    rtol: float
    atol: float
    #: Whether it is within the default, so that only the user's stricter tolerance fails.
    is_usual: bool


@dataclass(frozen=True)
class BeyondTolerance(OtherValues):
    """`at` is the value that is furthest off."""

    at: List[int]
    expected: str
    seen: str
    allowed: float
    #: None if the gap is more than rounding can explain.
    passes_with: Optional[SmallestTolerance] = field(compare=False)
    #: Whether every value that differs has overflowed, or stopped at a limit of float32.
    is_overflow: bool


@dataclass(frozen=True)
class ClampedInfinity(BeyondTolerance):
    """Only the infinite values differ, and they are now the largest finite ones."""


@dataclass(frozen=True)
class OtherTopClass(OtherValues):
    #: The share of rows that had to keep their class.
    needed: float


@dataclass(frozen=True)
class RandomOverflow(Difference):
    """A random output was finite, and is not."""


@dataclass(frozen=True)
class NoLongerRandom(Difference):
    pass


@dataclass(frozen=True)
class MissingVariable(Difference):
    expected_count: int
    seen_count: int


@dataclass(frozen=True)
class SurplusVariables(Difference):
    expected_count: int
    seen_count: int
    names: List[str]


@dataclass(frozen=True)
class OtherTrainable(Difference):
    was_trainable: bool


@dataclass(frozen=True)
class OtherProgress(Difference):
    """Of an optimizer's step count or learning rate."""

    expected: float
    seen: float


@dataclass(frozen=True)
class Absent(Difference):
    """The loaded model has no optimizer, or does not report a metric."""
