"""What else a constructor argument takes, judging by its present value and its name."""

from __future__ import annotations

from typing import Any

from . import choices

#: A value that Keras takes, for an argument whose name ends so. The second is for one whose default
#: is the first.
_BY_ENDING = {
    "activation": ("tanh", "relu"),
    "constraint": ("non_neg", "unit_norm"),
    "dtype": ("float64", "float32"),
    "regularizer": ("l2", "l1"),
}
_MOST_WORDS = 4
#: Tried for an argument that is None: one stands for a size or a limit, and one for a rate.
_GUESSES = (2, 0.5)


def is_numeric(value: object) -> bool:
    """Whether it is a flag or a number, or a tuple or list of them such as a kernel's size."""
    items = value if isinstance(value, (tuple, list)) and value else [value]
    return all(type(item) in (bool, int, float) for item in items)


def is_guess(name: str, present: object) -> bool:
    """Whether nothing tells the argument's type, so that its other values may mean nothing."""
    return present is None and not _keras_words(name)


def for_argument(cls: type, name: str, present: object) -> list[object]:
    if is_numeric(present):
        return [_other_number(present)]
    if is_guess(name, present):
        return [*_GUESSES]
    words = [word for word in _keras_words(name) if word != present][:1]
    if isinstance(present, str):
        # Several, since a word may be refused, or be another name for the default.
        words += choices.other_than(present, name, cls)
    return [*dict.fromkeys(words[:_MOST_WORDS])]


def _keras_words(name: str) -> tuple[str, ...]:
    return _BY_ENDING.get(name.rpartition("_")[2], ())


def _other_number(present: Any) -> object:
    if isinstance(present, list):
        return [_other_number(item) for item in present]
    if isinstance(present, tuple):
        return tuple(_other_number(item) for item in present)
    if isinstance(present, bool):
        return not present
    if isinstance(present, int):
        return present + 1
    return present / 2 or 0.5
