"""A layer that uses a `tf.Module` comes back untrained.

Symptom: no error. After loading a `.keras` file, the module's variables have their initial values.

Cause: Keras's file holds the weights of layers, and a `tf.Module` is no layer. `save_weights`
passes it over in the same way.

Fix: derive the class from `keras.layers.Layer`, and make its variables with `add_weight`.

Source: `_walk_saveable` in Keras's saving/saving_lib.py.
"""

import numpy as np
import pytest
import tensorflow as tf

from cases.support import WEIGHTS_FILE, keras, registered

pytestmark = pytest.mark.tf_requires(tf=">=2.13")

VOLTS = np.array([[1.0, 2.0], [3.0, 4.0]], "float32")


class GainModule(tf.Module):
    def __init__(self):
        super().__init__()
        self.gain = tf.Variable([1.0, 1.0])

    def __call__(self, volts):
        return self.gain * volts


class GainLayer(keras.layers.Layer):
    def __init__(self):
        super().__init__()
        self.gain = self.add_weight(name="gain", shape=(2,), initializer="ones")

    def call(self, volts):
        return self.gain * volts


@registered
class Amplifier(keras.layers.Layer):
    stage_class = GainModule

    def __init__(self, **kwargs):
        super().__init__(**kwargs)
        self.stage = self.stage_class()

    def call(self, volts):
        return self.stage(volts)


@registered
class AmplifierOfLayers(Amplifier):
    stage_class = GainLayer


def broken():
    return keras.Sequential([keras.Input((2,)), Amplifier()])


def fixed():
    return keras.Sequential([keras.Input((2,)), AmplifierOfLayers()])


@pytest.mark.parametrize(("build", "gain"), [(broken, 1), (fixed, 3)])
def test_the_gain_is_lost(tmp_path, build, gain):
    model, rebuilt = build(), build()
    model.layers[0].stage.gain.assign([3.0, 3.0])
    model.save(str(tmp_path / "model.keras"))
    model.save_weights(str(tmp_path / WEIGHTS_FILE))

    rebuilt.load_weights(str(tmp_path / WEIGHTS_FILE))

    for loaded in (keras.models.load_model(str(tmp_path / "model.keras")), rebuilt):
        np.testing.assert_array_equal(loaded(VOLTS), gain * VOLTS)


@pytest.mark.tf_known_failure(
    reason="no layer", match="Amplifier.stage", diagnosis="module-in-layer"
)
def test_plugin_names_the_cause(tf_roundtrip):
    tf_roundtrip(broken, VOLTS, formats="keras")


def test_plugin_passes_the_layer(tf_roundtrip):
    tf_roundtrip(fixed, VOLTS, formats="keras")
