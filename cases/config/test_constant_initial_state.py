"""A recurrent model that starts from constant tensors saves, and does not load.

Symptom: `load_model` raises `AttributeError: 'float' object has no attribute 'shape'`.

Cause: Keras 2 writes a tensor among a call's keyword arguments as nested lists of numbers. On
loading, the RNN flattens those lists and takes each number for a state.

Fix: make the constant inside a layer.

Source: https://github.com/tensorflow/tensorflow/issues/61732
"""

import numpy as np
import pytest
import tensorflow as tf

from cases.support import keras, registered

pytestmark = pytest.mark.tf_requires(tf=">=2.15", keras="2")

SERIES = np.linspace(-2, 2, 12, dtype="float32").reshape(3, 4, 1)


@registered
class StartingState(keras.layers.Layer):
    def call(self, series):
        return tf.fill((tf.shape(series)[0], 2), 0.5)


def forecaster(make_state):
    series = keras.Input((4, 1), batch_size=3)
    states = [make_state(series), make_state(series)]
    recurrent = keras.layers.RNN(keras.layers.LSTMCell(2))
    return keras.Model(series, recurrent(series, initial_state=states))


def broken():
    return forecaster(lambda series: tf.fill((3, 2), 0.5))


def fixed():
    return forecaster(StartingState())


def test_loading_takes_a_number_for_a_state(tmp_path):
    broken().save(str(tmp_path / "model.keras"))

    with pytest.raises(AttributeError, match="'float' object has no attribute 'shape'"):
        keras.models.load_model(str(tmp_path / "model.keras"))


@pytest.mark.tf_known_failure(
    reason="the tensors become lists", stage="load", match="RNN", diagnosis="call-changed"
)
def test_plugin_names_the_cause(tf_roundtrip):
    tf_roundtrip(broken, SERIES, formats="keras")


def test_plugin_passes_the_state_from_a_layer(tf_roundtrip):
    tf_roundtrip(fixed, SERIES, formats="keras")
