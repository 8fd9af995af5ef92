"""With `targets`, a loaded SavedModel must have the original's gradients."""

import numpy as np
import pytest
import tensorflow as tf

from cases.support import keras
from pytest_tfcompat import UsageError

pytestmark = pytest.mark.tf_requires(tf=">=2.6")

X = np.linspace(-2, 2, 12, dtype="float32").reshape(3, 4)
Y = np.zeros((3, 2), "float32")


class Head(tf.Module):
    def __init__(self):
        super().__init__()
        self.kernel = tf.Variable(tf.ones((4, 2)))
        self.serve = tf.function(self.__call__, input_signature=[tf.TensorSpec((None, 4))])

    def __call__(self, x):
        return tf.nn.softmax(x @ self.weight())

    def weight(self):
        return self.kernel


class FrozenInGraph(Head):
    def weight(self):
        return self.kernel if tf.executing_eagerly() else tf.stop_gradient(self.kernel)


class SlowerInGraph(Head):
    def weight(self):
        if tf.executing_eagerly():
            return self.kernel
        return (self.kernel + tf.stop_gradient(self.kernel)) / 2


def test_a_sound_export_of_many_layers_passes(tf_roundtrip):
    layers, words = keras.layers, keras.Input((5,), dtype="int32")
    steps = layers.Conv1D(4, 2, activation="relu")(layers.Embedding(9, 3)(words))
    steps = layers.MaxPooling1D()(layers.BatchNormalization()(steps))
    model = keras.Model(words, layers.Dense(2, "softmax")(layers.GRU(3, dropout=0.2)(steps)))
    model.compile("adam", "mean_squared_error")
    ids = np.arange(15, dtype="int32").reshape(3, 5) % 9

    assert tf_roundtrip(model, ids, targets=Y, formats="saved_model").warnings == []


def test_a_sound_module_passes(tf_roundtrip):
    assert tf_roundtrip(Head(), X, targets=Y, formats="saved_model").warnings == []


@pytest.mark.parametrize(
    ("build", "symptom"), [(FrozenInGraph, "the loaded model does not"), (SlowerInGraph, "values")]
)
def test_another_gradient_fails_unless_it_is_left_out(tf_roundtrip, build, symptom):
    (failure,) = tf_roundtrip.check(build(), X, targets=Y, formats="saved_model").failures

    assert failure.stage == "resume"
    assert "the gradient of 'Variable' differs" in failure.message
    assert symptom in failure.message
    with pytest.raises(UsageError, match="resume-not-checked"):
        tf_roundtrip(build(), X, targets=Y, formats="saved_model", allow="gradients")
