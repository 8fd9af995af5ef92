"""`GroupNormalization` ignores its input's mask in Keras 3.

Symptom: no error, and other outputs at every step of a padded row.

Cause: Keras 2 leaves masked values out of the mean and variance. Keras 3's layer takes no mask.

Fix: write a layer that does, with `tf.nn.weighted_moments`.

Source: `call` in layers/normalization/group_normalization.py of Keras 2.15 and 3.16.
"""

import numpy as np
import tensorflow as tf

from cases.support import KERAS_3, keras
from cases.upgrade import both_sides
from cases.upgrade.both_sides import WORDS, chain, names, on_both, on_keras_2, signed

pytestmark = on_both
upgrade = both_sides.upgrade
layers = keras.layers

VALUES = signed(3, 5, 2) * (WORDS > 0)[..., None]


class MaskZeros(layers.Layer):
    """Keras 2's `GroupNormalization` needs a mask for each value, not one for each step."""

    def call(self, values):
        return values + 0.0

    def compute_mask(self, values, mask=None):
        return values != 0


class MaskedNormalization(layers.Layer):
    """For one group."""

    def call(self, values, mask=None):
        weights = tf.cast(mask, values.dtype)
        mean, variance = tf.nn.weighted_moments(values, [1, 2], weights, keepdims=True)
        return (values - mean) * tf.math.rsqrt(variance + 1e-3)


def broken():
    return chain(VALUES, MaskZeros(), layers.GroupNormalization(1, center=False, scale=False))


def fixed():
    return chain(VALUES, MaskZeros(), MaskedNormalization())


def test_the_padding_counts():
    counted = VALUES[0] if KERAS_3 else VALUES[0, :3]
    expected = (VALUES[0] - counted.mean()) / np.sqrt(counted.var() + 1e-3)

    np.testing.assert_allclose(broken()[0](VALUES)[0], expected, atol=1e-5)


@on_keras_2
@names("keras-3-group-norm-mask", match="counts masked values")
def test_plugin_names_the_cause(upgrade):
    upgrade(broken)


@on_keras_2
def test_the_fix_gives_the_numbers_of_keras_2(upgrade):
    upgrade(broken, fixed)
