"""A SavedModel predicts well, and cannot be fine-tuned.

Symptom: `LookupError`, with "No gradient defined" or "gradient registry has no entry", as soon as
the loaded model is differentiated.

Cause: a layer uses `tf.custom_gradient`, and the model was saved without custom gradients, as every
TensorFlow before 2.6 does.

Fix: save with `SaveOptions(experimental_custom_gradients=True)`.

Source: https://github.com/google-research/simclr/issues/108
"""

import numpy as np
import pytest
import tensorflow as tf

from cases.support import keras, load_export
from pytest_tfcompat.formats import SavedModel

pytestmark = pytest.mark.tf_requires(tf=">=2.13")

PIXELS = np.linspace(-1, 1, 6, dtype="float32").reshape(2, 3)
DIGITS = np.ones((2, 1), "float32")


@tf.custom_gradient
def binarise(values):
    """The sign has no gradient, so training takes that of the identity."""
    return tf.sign(values), lambda upstream: upstream


class Binary(keras.layers.Layer):
    def call(self, values):
        return binarise(values)


def reader():
    layers = [keras.Input((3,)), keras.layers.Dense(4), Binary(), keras.layers.Dense(1)]
    model = keras.Sequential(layers)
    model.compile("sgd", "mean_squared_error")
    return model


def options(with_gradients):
    return tf.saved_model.SaveOptions(experimental_custom_gradients=with_gradients)


def gradient_after_loading(folder, with_gradients):
    module = tf.Module()
    module.serve = tf.function(binarise, input_signature=[tf.TensorSpec([None, 3])])
    tf.saved_model.save(module, str(folder), options=options(with_gradients))
    pixels = tf.constant(PIXELS)
    with tf.GradientTape() as tape:
        tape.watch(pixels)
        outputs = load_export(folder)(pixels)
    return tape.gradient(outputs, pixels)


def test_the_gradient_is_missing(tmp_path):
    with pytest.raises(LookupError, match=r"No gradient defined|gradient registry has no entry"):
        gradient_after_loading(tmp_path, with_gradients=False)


def test_the_option_keeps_it(tmp_path):
    np.testing.assert_array_equal(gradient_after_loading(tmp_path, with_gradients=True), 1)


@pytest.mark.tf_known_failure(
    reason="left out", stage="resume", diagnosis="custom-gradient-not-exported"
)
def test_plugin_names_the_cause(tf_roundtrip):
    tf_roundtrip(reader, PIXELS, targets=DIGITS, formats=SavedModel(options=options(False)))


def test_plugin_passes_the_option(tf_roundtrip):
    tf_roundtrip(reader, PIXELS, targets=DIGITS, formats=SavedModel(options=options(True)))
