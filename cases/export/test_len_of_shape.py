"""A layer that takes `len(tf.shape(x))` runs and trains, and Keras 2 cannot save it.

Symptom: `model.save(folder)` raises `TypeError: len is not well defined for a symbolic Tensor`.
Recommenders' `Retrieval` task does so.

Cause: `len` of a symbolic tensor works only once AutoGraph has rewritten it, and Keras 2 traces a
layer for a SavedModel without that.

Fix: ask the static shape, `len(x.shape)`.
"""

import numpy as np
import pytest
import tensorflow as tf

from cases.support import KERAS_3, export, keras

pytestmark = pytest.mark.tf_requires(tf=">=2.6")


class Broken(keras.layers.Layer):
    def call(self, x):
        return tf.reduce_max(x, 1) if len(tf.shape(x)) == 3 else x

    def compute_output_shape(self, shape):
        return shape[0], shape[-1]


class Fixed(Broken):
    def call(self, x):
        return tf.reduce_max(x, 1) if len(x.shape) == 3 else x


def model_of(kind):
    x = keras.Input((2, 4))
    return keras.Model(x, kind()(x))


def test_it_predicts_and_keras_2_cannot_save_it(tmp_path):
    model = model_of(Broken)
    assert model.predict(np.ones((3, 2, 4)), verbose=0).shape == (3, 4)

    if KERAS_3:
        export(model, tmp_path)
        assert (tmp_path / "saved_model.pb").exists()
    else:
        with pytest.raises(TypeError, match="len is not well defined"):
            export(model, tmp_path)


@pytest.mark.tf_known_failure(
    "saved_model", reason="no AutoGraph", stage="save", match="len is not well", keras="<3"
)
def test_plugin_catches_it(tf_roundtrip):
    tf_roundtrip(model_of(Broken), formats="saved_model")


def test_the_fixed_layer_passes(tf_roundtrip):
    tf_roundtrip(model_of(Fixed), formats="saved_model")
