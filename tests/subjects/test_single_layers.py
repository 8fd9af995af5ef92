"""A sound layer passes alone, whatever a model of that layer alone would be refused for."""

import numpy as np
import pytest
import tensorflow as tf

from pytest_tfcompat import Call

keras = tf.keras
pytestmark = pytest.mark.tf_requires(tf=">=2.15")
X = np.linspace(-1, 1, 8, dtype="float32").reshape(2, 4)


class Nests(keras.layers.Layer):
    def call(self, x):
        return {"last": 2 * x, "all": [x, 2 * x]}


class NestsPython(keras.layers.Layer):
    def call(self, x):
        return {"all": [x, tf.ensure_shape(tf.numpy_function(np.tanh, [x], x.dtype), x.shape)]}


class RowMean(keras.layers.Layer):
    def call(self, rows):
        return tf.reduce_mean(rows, axis=1)


@pytest.mark.parametrize(
    "build",
    [
        lambda: (keras.layers.GRUCell(4), Call(X, [X])),
        lambda: (Nests(), X),
        lambda: (RowMean(), tf.ragged.constant([[1.0, 2.0], [3.0]])),
    ],
    ids=["cell", "nested", "ragged"],
)
def test_nested_outputs_and_ragged_inputs_are_exported(tf_roundtrip, build):
    report = tf_roundtrip(*build(), formats="saved_model")

    assert [one.status for one in report.results] == ["passed"]


def test_such_an_export_still_shows_a_fault(tf_roundtrip):
    (failure,) = tf_roundtrip.check(NestsPython(), X, formats="saved_model").failures

    assert "PyFunc" in failure.message or "callback" in failure.message
