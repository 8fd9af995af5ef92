"""The layers before a rounding step never learn.

Symptom: training runs and the loss falls a little, with one line in the log: `Gradients do not
exist for variables`. The encoder ends with the weights that it began with.

Cause: `tf.round` has no gradient, so nothing before it gets one. Keras updates the other
variables and goes on.

Fix: round in the forward pass only, and let the gradient through as if nothing had happened:
`x + tf.stop_gradient(tf.round(x) - x)`.
"""

import numpy as np
import pytest
import tensorflow as tf

from cases.support import keras

SAMPLES = np.linspace(-3, 3, 12, dtype="float32").reshape(4, 3)


class Quantize(keras.layers.Layer):
    def __init__(self, straight_through):
        super().__init__()
        self.straight_through = straight_through

    def call(self, code):
        if self.straight_through:
            return code + tf.stop_gradient(tf.round(code) - code)
        return tf.round(code)


def codec(straight_through):
    encoder = keras.layers.Dense(2, name="encoder")
    layers = [encoder, Quantize(straight_through), keras.layers.Dense(3)]
    model = keras.Sequential([keras.Input((3,)), *layers])
    model.compile("sgd", keras.losses.MeanSquaredError())
    return model, SAMPLES


def broken():
    return codec(straight_through=False)


def fixed():
    return codec(straight_through=True)


@pytest.mark.filterwarnings("ignore:Gradients do not exist")
@pytest.mark.parametrize(("build", "learns"), [(broken, False), (fixed, True)])
def test_the_encoder_learns_only_with_a_gradient_through_the_rounding(build, learns):
    model, samples = build()
    before = model.get_layer("encoder").get_weights()[0]

    model.fit(samples, samples, verbose=0)

    assert (model.get_layer("encoder").get_weights()[0] != before).any() == learns


@pytest.mark.tf_requires(tf=">=2.2")
def test_plugin_names_the_encoder(tf_train_step):
    (failure,) = tf_train_step.check(*broken(), SAMPLES).failures

    assert failure.diagnosis.id == "no-gradient"
    assert "encoder" in failure.diagnosis.cause


@pytest.mark.tf_requires(tf=">=2.2")
def test_plugin_passes_the_fixed_model(tf_train_step):
    assert not tf_train_step(*fixed(), SAMPLES).warnings
