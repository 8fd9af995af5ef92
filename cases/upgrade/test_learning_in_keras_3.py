"""Three layers learn or list their weights another way in Keras 3.

Symptom: a model that is trained or adapted again after the upgrade gets other weights; or
`set_weights` rejects the list that Keras 2's `get_weights` gave.

Cause: `TimeDistributed` calls its layer once for each step instead of once for all. A lookup
layer's `adapt` takes each item of a vector for a document, instead of each batch.
`SpectralNormalization` lists its own weight earlier.

Fix: each test ends with the call that gives Keras 2's result on both.

Source: `TimeDistributed.call` and `IndexLookup.adapt` in Keras 2.15 and 3.16.
"""

import numpy as np
import pytest
import tensorflow as tf

from cases.support import KERAS_3, keras
from cases.upgrade.both_sides import on_both, signed

pytestmark = on_both
layers = keras.layers


def test_batch_normalization_over_time_takes_each_step_alone():
    steps = signed(4, 3, 2)

    def normalised(axes):
        spread = np.sqrt(steps.var(axes, keepdims=True) + 1e-3)
        return pytest.approx((steps - steps.mean(axes, keepdims=True)) / spread, abs=1e-5)

    wrapped = layers.TimeDistributed(layers.BatchNormalization())

    assert np.array(wrapped(steps, training=True)) == normalised(0 if KERAS_3 else (0, 1))
    assert np.array(layers.BatchNormalization()(steps, training=True)) == normalised((0, 1))


def test_each_item_of_a_vector_is_a_document_for_tf_idf():
    ids = np.array([1, 2, 3, 4])

    def weight_after(data):
        layer = layers.IntegerLookup(output_mode="tf_idf")
        layer.adapt(data)
        return np.max(layer(np.array([[1]])))

    assert weight_after(ids) == pytest.approx(np.log(3 if KERAS_3 else 1.5))
    batches = tf.data.Dataset.from_tensor_slices(ids).batch(32)
    assert weight_after(batches) == pytest.approx(np.log(1.5))


def test_spectral_normalization_lists_its_vector_before_the_bias():
    layer = layers.SpectralNormalization(layers.Dense(3))
    layer(signed(2, 4))
    kernel, bias, vector = (4, 3), (3,), (1, 3)

    shapes = [one.shape for one in layer.get_weights()]

    assert shapes == ([kernel, vector, bias] if KERAS_3 else [kernel, bias, vector])
