"""A serving client cannot find a sparse input by its name.

Symptom: `serving_default` has no input `clicks`. It asks for `args_0`, `args_0_1` and `args_0_2`.

Cause: a signature takes dense tensors, so a `SparseTensor` is split into its indices, values and
shape. Its spec has no name to give them. The plugin does not see this: the parts are dense, so a
server can take them.

Fix: take the parts as dense inputs with names, and put them together inside the model.

Source: https://github.com/tensorflow/tensorflow/issues/42018
"""

import numpy as np
import pytest
import tensorflow as tf

from cases.support import export, keras, registered

pytestmark = pytest.mark.tf_requires(tf=">=2.15", keras="2")

COLUMNS = np.array([[0, 3], [1, 5], [2, 4]], "int32")
COUNTS = np.array([[1, 2], [4, 1], [3, 1]], "float32")


@registered
class Scatter(keras.layers.Layer):
    def call(self, parts):
        columns, counts = parts
        return tf.reduce_sum(tf.one_hot(columns, 6) * counts[..., None], axis=1)


def broken():
    clicks = keras.Input((6,), sparse=True, name="clicks")
    indices = [[row, column] for row, columns in enumerate(COLUMNS) for column in columns]
    batch = tf.SparseTensor(indices, COUNTS.ravel(), (3, 6))
    return keras.Model(clicks, keras.layers.Dense(2)(clicks)), batch


def fixed():
    parts = [
        keras.Input((2,), dtype="int32", name="clicks_columns"),
        keras.Input((2,), name="clicks_counts"),
    ]
    return keras.Model(parts, keras.layers.Dense(2)(Scatter()(parts))), [COLUMNS, COUNTS]


@pytest.mark.parametrize(
    ("build", "names"),
    [(broken, ["args_0", "args_0_1", "args_0_2"]), (fixed, ["clicks_columns", "clicks_counts"])],
)
def test_the_signature_numbers_the_parts(tmp_path, build, names):
    model, _ = build()
    export(model, tmp_path)

    signature = tf.saved_model.load(str(tmp_path)).signatures["serving_default"]

    assert sorted(signature.structured_input_signature[1]) == names


def test_plugin_passes_the_named_parts(tf_roundtrip):
    assert tf_roundtrip(fixed, formats="saved_model").warnings == []
