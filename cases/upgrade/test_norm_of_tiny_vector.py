"""Keras 3 scales tiny vectors up further than Keras 2.

Symptom: `UnitNormalization`, or `Dot` with `normalize=True`, gives larger outputs for vectors
shorter than 1e-6.

Cause: Keras 2 divides by a length of at least 1e-6. Keras 3's least length is 1e-12 in
`UnitNormalization` and 1e-7 in `Dot`.

Fix: normalise with `keras.ops.normalize(x, epsilon=1e-6)`.

Source: `tf.linalg.l2_normalize` in Keras 2.15's layers, and `_normalize` in Keras 3.16's ops/nn.py.
"""

import pytest
import tensorflow as tf

from cases.support import KERAS_3, keras
from cases.upgrade import both_sides
from cases.upgrade.both_sides import names, on_both, on_keras_2, signed

pytestmark = on_both
upgrade = both_sides.upgrade
layers = keras.layers

TINY = signed(3, 4) * 1e-7


def as_keras_2(vectors):
    return keras.ops.normalize(vectors, epsilon=1e-6)


def around(function):
    vectors = keras.Input((4,))
    return keras.Model(vectors, function(vectors)), TINY


def unit():
    return around(layers.UnitNormalization())


def unit_by_hand():
    return around(as_keras_2)


def cosine():
    return around(lambda x: layers.Dot(1, normalize=True)([x, x]))


def cosine_by_hand():
    return around(lambda x: layers.Dot(1)([as_keras_2(x), as_keras_2(x)]))


def test_a_tiny_vector_reaches_unit_length():
    vector = layers.UnitNormalization()(tf.constant([[1e-8, 0.0]]))

    assert float(vector[0, 0]) == pytest.approx(1 if KERAS_3 else 0.01)


@on_keras_2
@names("keras-3-norm-floor", match="tiny vector")
@pytest.mark.parametrize("builder", [unit, cosine])
def test_plugin_names_the_cause(upgrade, builder):
    upgrade(builder)


@on_keras_2
@pytest.mark.parametrize(("builder", "fix"), [(unit, unit_by_hand), (cosine, cosine_by_hand)])
def test_the_fix_gives_the_numbers_of_keras_2(upgrade, builder, fix):
    upgrade(builder, fix)
