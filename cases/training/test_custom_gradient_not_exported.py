"""A SavedModel predicts well, and cannot be fine-tuned.

Symptom: `LookupError`, with "No gradient defined" or "gradient registry has no entry", as soon as
the loaded model is differentiated.

Cause: a layer uses `tf.custom_gradient`, and the model was saved without custom gradients, as old
versions of TensorFlow do. The process that saved it still knows the gradient, so a test there
passes.

Fix: save with `SaveOptions(experimental_custom_gradients=True)`.

Source: https://github.com/google-research/simclr/issues/108
"""

import re

import numpy as np
import pytest
import tensorflow as tf

from cases.support import in_new_process, keras, load_export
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


def print_gradient(folder):
    pixels = tf.constant(PIXELS)
    with tf.GradientTape() as tape:
        tape.watch(pixels)
        outputs = load_export(folder)(pixels)
    print(float(tf.reduce_mean(tape.gradient(outputs, pixels))))


def test_only_a_new_process_misses_the_gradient(tmp_path, capsys):
    module = tf.Module()
    module.serve = tf.function(binarise, input_signature=[tf.TensorSpec([None, 3])])
    tf.saved_model.save(module, str(tmp_path), options=options(with_gradients=False))

    print_gradient(tmp_path)
    run = in_new_process(print_gradient, tmp_path)

    assert capsys.readouterr().out == "1.0\n"
    assert re.search("LookupError: (No gradient defined|gradient registry)", run.stderr)


@pytest.mark.tf_known_failure(
    reason="left out", stage="resume", diagnosis="custom-gradient-not-exported"
)
def test_plugin_names_the_cause(tf_roundtrip):
    tf_roundtrip(reader, PIXELS, targets=DIGITS, formats=SavedModel(options=options(False)))


def test_plugin_passes_the_option(tf_roundtrip):
    tf_roundtrip(reader, PIXELS, targets=DIGITS, formats=SavedModel(options=options(True)))
