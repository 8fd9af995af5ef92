"""When an experiment's error counts as the failure's own. A wrong yes would prove a wrong cause."""

import pytest

from pytest_tfcompat.bundle.outcome import Outcome

LONG = (
    "ValueError: the layer expects one input tensor, and it received two input tensors whose shape"
    " is invalid for this operation, so the graph cannot be built from the stored config"
)


def failure(text):
    return Outcome("failed", "save", "saving failed", text, text)


@pytest.mark.parametrize(
    ("first", "second", "are_alike"),
    [
        (LONG, LONG.replace("two", "three"), True),
        (LONG, f"{LONG}. Raised while tracing a nested function of the outer model " * 2, True),
        ("KeyError: 3", "KeyError: 7", True),
        (LONG, "ValueError: invalid shape", False),
        (LONG, "", False),
        ("KeyError: 'scale'", "TypeError: 'str' object is not callable", False),
    ],
)
def test_errors_are_alike_by_their_words(first, second, are_alike):
    assert failure(first).is_like(failure(second)) is are_alike
    assert failure(second).is_like(failure(first)) is are_alike
