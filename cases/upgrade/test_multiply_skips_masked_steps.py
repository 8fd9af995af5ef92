"""`Multiply`, `Maximum` and `Minimum` skip masked steps in Keras 3.

Symptom: no error, and other values at the padded steps of a merged sequence.

Cause: Keras 2 merges the values whatever their masks. Keras 3 leaves out an input where it is
masked, so the product there is the other input.

Fix: merge with the function from `keras.ops`, and pass `mask=` to the layers that follow.

Source: `_merge_function` in layers/merging/multiply.py and maximum.py of Keras 2.15 and 3.16.
"""

import numpy as np
import pytest
import tensorflow as tf

from cases.support import KERAS_3, keras
from cases.upgrade import both_sides
from cases.upgrade.both_sides import WORDS, names, on_both, on_keras_2

pytestmark = on_both
upgrade = both_sides.upgrade
layers = keras.layers


def around(merge):
    words = keras.Input((5,), dtype="int32")
    parts = [layers.Embedding(5, 3, mask_zero=True)(words), layers.Embedding(5, 3)(words)]
    return keras.Model(words, merge(parts)), WORDS


def broken():
    return around(layers.Multiply())


def fixed():
    return around(lambda parts: keras.ops.multiply(*parts))


@pytest.mark.parametrize(("kind", "other"), [("Multiply", 3), ("Maximum", -3), ("Minimum", 3)])
def test_a_masked_zero_is_skipped_until_the_fix(kind, other):
    parts = [layers.Masking()(tf.zeros((1, 1, 1))), tf.fill((1, 1, 1), float(other))]
    function = getattr(keras.ops if KERAS_3 else tf, kind.lower())

    assert np.array(getattr(layers, kind)()(parts)).item() == (other if KERAS_3 else 0)
    assert np.array(function(*parts)).item() == 0


@on_keras_2
@names("keras-3-masked-merge", match="leaves out an input")
def test_plugin_names_the_cause(upgrade):
    upgrade(broken)


@on_keras_2
def test_the_fix_gives_the_numbers_of_keras_2(upgrade):
    upgrade(broken, fixed)
