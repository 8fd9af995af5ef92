"""Every mutant. Each survivor and each bad control must be one that `explained.py` accounts for."""

import pytest
import tensorflow as tf

from . import arguments, built_ins, explained, records, sound, weights

pytestmark = pytest.mark.tf_requires(tf=">=2.15")


def settle(name, found):
    records.write(tf.__version__, name, found)
    surprises = list(explained.surprises(found))
    if surprises:
        pytest.fail("\n".join(surprises), pytrace=False)


@pytest.mark.parametrize("built_in", built_ins.every(), ids=str)
def test_lost_arguments(tf_roundtrip, built_in):
    settle(str(built_in), list(arguments.run(built_in, built_in.arguments(), tf_roundtrip)))


@pytest.mark.parametrize("name", sound.MODELS)
def test_lost_weights(tf_roundtrip, name):
    found = weights.run(name, weights.faults(name), weights.formats(name), tf_roundtrip)
    settle(f"weights.{name}", list(found))
