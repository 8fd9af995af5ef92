"""`predict` gives probabilities, and the SavedModel of the same model gives logits.

Symptom: no error. The served scores do not add up to 1.

Cause: the softmax is in the model's own `predict_step`, and an export traces only `call`.

Fix: move that work into `call`.

Source: https://github.com/tensorflow/tensorflow/issues/48149
"""

import numpy as np
import pytest
import tensorflow as tf

from cases.support import export, keras, load_export, registered

pytestmark = pytest.mark.tf_requires(tf=">=2.15", keras="!=3.3.*,!=3.8.*")

FEATURES = np.linspace(-2, 2, 12, dtype="float32").reshape(3, 4)


class Scorer(keras.Model):
    def __init__(self, **kwargs):
        super().__init__(**kwargs)
        self.dense = keras.layers.Dense(3)

    def call(self, features):
        return self.dense(features)


@registered
class SoftmaxInPredictStep(Scorer):
    def predict_step(self, data):
        return tf.nn.softmax(super().predict_step(data))


@registered
class SoftmaxInCall(Scorer):
    def call(self, features):
        return tf.nn.softmax(self.dense(features))


def test_the_export_gives_logits(tmp_path):
    model = SoftmaxInPredictStep()
    predicted = model.predict(FEATURES, verbose=0)
    export(model, tmp_path)

    served = load_export(tmp_path)(FEATURES)

    assert not np.allclose(served, predicted, atol=1e-3)
    np.testing.assert_allclose(tf.nn.softmax(served), predicted, atol=1e-6)


def test_plugin_warns_of_the_step(tf_roundtrip):
    (warning,) = tf_roundtrip(SoftmaxInPredictStep, FEATURES, formats="saved_model").warnings

    assert warning.id == "predict-step-left-out"
    assert "SoftmaxInPredictStep.predict_step()" in warning.message


def test_plugin_passes_the_softmax_in_call(tf_roundtrip):
    assert tf_roundtrip(SoftmaxInCall, FEATURES, formats="saved_model").warnings == []
