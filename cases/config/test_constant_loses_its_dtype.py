"""A model that passes a float64 constant to an op saves, and does not load.

Symptom: `TypeError: Input 'y' of 'Maximum' Op has type float64 that does not match type float32 of
argument 'x'`.

Cause: Keras 2 writes the constant as a bare number. As the first argument, that becomes a float32
tensor and sets the type of the op.

Fix: make the constant inside a layer. It also helps to pass it second, where a number takes the
type of the tensor before it.

Source: https://github.com/tensorflow/tensorflow/issues/47161
"""

import numpy as np
import pytest
import tensorflow as tf

from cases.support import keras, registered

pytestmark = pytest.mark.tf_requires(tf=">=2.15", keras="2")

FEATURES = np.linspace(-2, 2, 12, dtype="float32").reshape(3, 4)


def floor_first(prices):
    return tf.maximum(tf.constant(0.25, tf.float64), prices)


def floor_second(prices):
    return tf.maximum(prices, tf.constant(0.25, tf.float64))


@registered
class Floor(keras.layers.Layer):
    def call(self, prices):
        return floor_first(prices)


def pricer(floor):
    features = keras.Input((4,))
    return keras.Model(features, floor(tf.cast(keras.layers.Dense(2)(features), "float64")))


def broken():
    return pricer(floor_first)


def fixed():
    # Without the dtype, the layer would cast its input to float32.
    return pricer(Floor(dtype="float64"))


def test_the_constant_comes_back_as_float32(tmp_path):
    broken().save(str(tmp_path / "model.keras"))

    with pytest.raises(TypeError, match="has type float64 that does not match type float32"):
        keras.models.load_model(str(tmp_path / "model.keras"))


def test_as_the_second_argument_it_loads(tmp_path):
    model = pricer(floor_second)
    model.save(str(tmp_path / "model.keras"))

    loaded = keras.models.load_model(str(tmp_path / "model.keras"))

    np.testing.assert_array_equal(loaded(FEATURES), model(FEATURES))


@pytest.mark.tf_known_failure(
    reason="the dtype is not stored", stage="load", match="maximum", diagnosis="call-changed"
)
def test_plugin_names_the_cause(tf_roundtrip):
    tf_roundtrip(broken, FEATURES, formats="keras")


def test_plugin_passes_the_constant_in_a_layer(tf_roundtrip):
    tf_roundtrip(fixed, FEATURES, formats="keras")
