"""A layer that wraps its `call` in its constructor cannot be saved as a Keras 2 SavedModel.

Symptom: Saving raises `TypeError: call() takes 1 positional argument but 2 were given`, or says
that `inputs` is missing. The layer trains and predicts.

Cause: `functools.wraps` makes the wrapper show the signature of the method, `self` included.
Keras 2 finds `mask` at the wrong position in that, and passes the arguments out of place. Keras 3
is not misled.

Fix: Decorate `call` in the class, with a wrapper that has the same arguments.

Source: https://github.com/danielegrattarola/spektral/blob/a5fa5e3/spektral/layers/convolutional/conv.py
"""

import functools

import numpy as np
import pytest
import tensorflow as tf

from cases.support import KERAS_3, export, keras, load_export, registered

pytestmark = pytest.mark.tf_requires(tf=">=2.15")


@registered
class Halve(keras.layers.Layer):
    def __init__(self, **kwargs):
        super().__init__(**kwargs)
        method = self.call

        @functools.wraps(method)
        def cast_first(inputs, **options):
            return method(tf.cast(inputs, tf.float32), **options)

        self.call = cast_first

    def call(self, inputs, mask=None):
        return inputs / 2


def on_floats(method):
    @functools.wraps(method)
    def cast_first(self, inputs, mask=None):
        return method(self, tf.cast(inputs, tf.float32), mask)

    return cast_first


@registered
class HalveDecorated(keras.layers.Layer):
    @on_floats
    def call(self, inputs, mask=None):
        return inputs / 2


def model_with(layer):
    features = keras.Input((3,))
    model = keras.Model(features, layer(features))
    return model, tf.constant([[0.5, -1.0, 2.0], [1.5, 0.25, -3.0]])


def broken():
    return model_with(Halve())


def fixed():
    return model_with(HalveDecorated())


def test_only_keras_3_exports_it(tmp_path):
    model, inputs = broken()

    if KERAS_3:
        export(model, tmp_path)
        np.testing.assert_allclose(load_export(tmp_path)(inputs), inputs / 2)
    else:
        with pytest.raises(TypeError, match="takes 1 positional argument but 2 were given"):
            export(model, tmp_path)


@pytest.mark.tf_known_failure(
    "saved_model",
    reason="the wrapper has the signature of a method",
    stage="save",
    diagnosis="call-wrapped-on-instance",
    keras="<3",
)
def test_plugin_names_the_cause(tf_roundtrip):
    tf_roundtrip(broken, formats=["saved_model"])


def test_plugin_passes_the_fixed_model(tf_roundtrip):
    tf_roundtrip(fixed, formats=["saved_model"])
