"""A functional model silently loses the output that an option of a layer's call adds.

Symptom: `layer(x, return_scores=True)` gives two tensors, and the same call on a `keras.Input`
gives one. keras-hub's `TransformerEncoder` does so with `return_attention_scores`.

Cause: Keras 3 builds a functional model from `compute_output_shape`, which is given shapes alone.
Keras 2 traces the call.

Fix: define `compute_output_spec`, which gets the call's arguments; or neither, so that Keras
traces. Saving is not at fault, so the plugin passes the layer.
"""

import numpy as np
import pytest
import tensorflow as tf

from cases.support import KERAS_3, keras
from pytest_tfcompat import Call

pytestmark = pytest.mark.tf_requires(tf=">=2.6")
X = np.linspace(-1, 1, 8, dtype="float32").reshape(2, 4)


class Fixed(keras.layers.Layer):
    def call(self, x, return_scores=False):
        scores = tf.nn.softmax(x)
        return (x * scores, scores) if return_scores else x * scores


class Broken(Fixed):
    def compute_output_shape(self, shape):
        return shape


def outputs_in_a_model(layer):
    x = keras.Input((4,))
    return len(tf.nest.flatten(keras.Model(x, layer(x, return_scores=True))(X)))


def test_the_scores_are_lost():
    assert len(Broken()(X, return_scores=True)) == 2
    assert outputs_in_a_model(Broken()) == (1 if KERAS_3 else 2)


def test_the_fixed_layer_keeps_them():
    assert outputs_in_a_model(Fixed()) == 2


@pytest.mark.parametrize("kind", [Broken, Fixed])
def test_plugin_does_not_blame_saving(tf_roundtrip, kind):
    tf_roundtrip(kind(), Call(X, return_scores=True), custom_objects={kind.__name__: kind})
