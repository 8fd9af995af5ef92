import pytest

from pytest_tfcompat.discovery import choices

REDUCERS = {"mean": None, "max": None}


class Compares:
    def call(self, x):
        if self.padding == "same":
            return "unrelated"
        return x if self._mode == "sum" else -x


class Validates:
    def __init__(self, mode="mean"):
        if mode not in {"mean", "sum", "max"}:
            raise ValueError(mode)


class LooksUp:
    def call(self, x):
        return REDUCERS[self.mode](x)


class Lists(Compares):
    MODES = ("mean", "median")


class Ignores:
    def call(self, x):
        return x if self.padding in ("same", "valid") else None


@pytest.mark.parametrize(
    ("cls", "words"),
    [
        (Compares, ["sum"]),
        (Validates, ["max", "sum"]),
        (LooksUp, ["max"]),
        (Lists, ["median", "sum"]),
        (Ignores, []),
    ],
)
def test_the_other_words_of_an_argument_are_read_from_its_class(cls, words):
    assert choices.other_than("mean", "mode", cls) == words
