"""What else a constructor argument takes, judging by its present value and its name."""

from __future__ import annotations

from typing import Any

from . import choices

#: The sources of the values to try where nothing tells an argument's type. They stand for a size or
#: a limit, a rate, a range, and a layer or a function.
GUESSES = ("2", "0.5", "(1, 2)", 'tf.keras.layers.Activation("tanh")')

#: A value that Keras takes, for an argument whose name ends so. The second is for one whose default
#: is the first.
_BY_ENDING = {
    "activation": ("tanh", "relu"),
    "constraint": ("non_neg", "unit_norm"),
    "dtype": ("float64", "float32"),
    "regularizer": ("l2", "l1"),
}
_MOST_WORDS = 4
#: A longer tuple or list is data, and no setting.
_MOST_NUMBERS = 8


def is_numeric(value: object) -> bool:
    """Whether it is a flag or a number, or a few of them such as a kernel's size."""
    items = value if isinstance(value, (tuple, list)) else [value]
    if not 0 < len(items) <= _MOST_NUMBERS:
        return False
    return all(type(item) in (bool, int, float) for item in items)


def for_argument(cls: type, name: str, present: object) -> list[object]:
    """Empty if nothing tells what else the argument takes."""
    if is_numeric(present):
        return [_other_numbers(present)]
    known_to_keras = _BY_ENDING.get(name.rpartition("_")[2], ())
    words = [word for word in known_to_keras if not isinstance(present, str) or word != present][:1]
    if isinstance(present, str):
        # Several, since a word may be refused, or be another name for the default.
        words += choices.other_than(present, name, cls)
    return [*dict.fromkeys(words[:_MOST_WORDS])]


def _other_numbers(present: Any) -> object:
    if not isinstance(present, (tuple, list)):
        return _other_number(present, steps=1)
    # Each item moves further than the one before, so that two that are swapped show.
    items = [_other_number(item, steps) for steps, item in enumerate(present, start=1)]
    return items if isinstance(present, list) else tuple(items)


def _other_number(present: float, steps: int) -> float:
    if isinstance(present, bool):
        return not present
    if isinstance(present, int):
        return present + steps
    return (present or 1.0) / (1 + steps)
