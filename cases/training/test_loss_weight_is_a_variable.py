"""A model whose losses are weighted by a variable cannot be saved.

Symptom: `TypeError: Cannot serialize object <tf.Variable ...>` from `save`, on Keras 2.

Cause: the arguments of `compile` are stored as JSON, and `loss_weights` holds a variable, so that a
callback can change it. Saving as H5 does not help: it stores them in the same way.

Fix: keep the variable in a layer, as a non-trainable weight, and apply it there.

Source: https://github.com/keras-team/keras/issues/9444
"""

import numpy as np
import pytest
import tensorflow as tf

from cases.support import keras, registered

pytestmark = pytest.mark.tf_requires(tf=">=2.13", keras="2")

SOUND = np.linspace(-1, 1, 6, dtype="float32").reshape(2, 3)
WORDS_AND_SPEAKER = [np.ones((2, 2), "float32"), np.zeros((2, 1), "float32")]


@registered
class ScaleGradient(keras.layers.Layer):
    def build(self, shape):
        half = keras.initializers.Constant(0.5)
        self.share = self.add_weight(name="share", initializer=half, trainable=False)

    def call(self, x):
        frozen = tf.stop_gradient(x)
        return frozen + self.share * (x - frozen)


def listener(after_speaker, loss_weights):
    sound = keras.Input((3,))
    speaker = after_speaker(keras.layers.Dense(1)(sound))
    model = keras.Model(sound, [keras.layers.Dense(2)(sound), speaker])
    model.compile("sgd", "mean_squared_error", loss_weights=loss_weights)
    return model


def broken():
    return listener(keras.layers.Activation("linear"), [1.0, tf.Variable(0.5, trainable=False)])


def fixed():
    return listener(ScaleGradient(), None)


@pytest.mark.parametrize("name", ["model.keras", "model.h5"])
def test_saving_raises(tmp_path, name):
    with pytest.raises((TypeError, ValueError), match=r"serialize.*Variable"):
        broken().save(str(tmp_path / name))


@pytest.mark.tf_known_failure(
    reason="JSON", stage="save", match="loss_weights", diagnosis="compile-argument-not-saved"
)
@pytest.mark.tf_formats("keras", "h5")
def test_plugin_names_the_cause(tf_roundtrip):
    tf_roundtrip(broken, SOUND)


def test_plugin_passes_the_weight_in_a_layer(tf_roundtrip):
    tf_roundtrip(fixed, SOUND, targets=WORDS_AND_SPEAKER, formats="keras")
