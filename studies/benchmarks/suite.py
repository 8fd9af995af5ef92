"""The tests that are timed: the same models and formats, checked by hand and by the plugin."""

import os
import time

import pytest

from . import by_hand, models
from .by_hand import FORMATS


@pytest.fixture(params=range(int(os.environ["CHECKS"])))
def built():
    """A new model. What the test then takes goes into the log."""
    name, *sizes = os.environ["MODEL"].split(":")
    model, inputs = getattr(models, name)(*map(int, sizes))
    start = time.perf_counter()
    yield model, inputs
    with open(os.environ["LOG"], "a") as log:
        print(time.perf_counter() - start, file=log)


def test_same_process(built, tmp_path):
    model, inputs = built
    outputs = model(inputs)
    for format in FORMATS:
        by_hand.save(model, inputs, format, tmp_path)
        by_hand.compare(by_hand.load_and_call(inputs, format, tmp_path), outputs)


def test_plugin(built, tf_roundtrip):
    assert [result.status for result in tf_roundtrip(*built).results] == ["passed"] * len(FORMATS)
