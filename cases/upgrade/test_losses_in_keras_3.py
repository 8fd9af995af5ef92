"""Some losses have another value in Keras 3.

Symptom: the same labels and predictions give another loss after the upgrade, with no error.

Cause: each test shows one: the shapes of labels and weights are matched another way, the guards
against zero have changed, and three layers treat `activity_regularizer` another way.

Fix: each test ends with the call that gives Keras 2's value on both.

Source: losses.py, backend.py and utils/losses_utils.py of Keras 2.15; losses/loss.py,
losses/losses.py and backend/tensorflow/ops/nn.py of Keras 3.16; and each layer's constructor.
"""

import numpy as np
import pytest
import tensorflow as tf

from cases.support import KERAS_3, keras
from cases.upgrade.both_sides import on_both, signed

pytestmark = on_both
layers = keras.layers

losses = keras.losses

LABELS, COLUMN = tf.constant([1.0, 3.0]), tf.constant([[2.0], [5.0]])


def listed(values):
    return np.array(values).tolist()


def test_a_function_no_longer_compares_each_label_with_each_row():
    loss = losses.get("mean_absolute_error")

    assert listed(loss(LABELS, COLUMN)) == ([1, 2] if KERAS_3 else [1, 3])
    assert listed(loss(LABELS[None], COLUMN)) == [1, 3]


def test_a_class_takes_rank_1_labels_for_rows_instead_of_one_row():
    loss = losses.MeanAbsoluteError(reduction="sum")

    assert listed(loss(LABELS, COLUMN)) == (3 if KERAS_3 else 1.5)
    assert listed(loss(LABELS[None], tf.transpose(COLUMN))) == 1.5


def test_a_column_of_sample_weights_makes_the_losses_a_column():
    loss, weights = losses.MeanAbsoluteError(reduction="none"), tf.ones((2, 1))

    assert listed(loss(LABELS[:, None], COLUMN, weights)) == ([[1], [2]] if KERAS_3 else [1, 2])
    assert listed(loss(LABELS[:, None], COLUMN, weights[:, 0])) == [1, 2]


def test_a_batch_of_nothing_but_padding_costs_zero_instead_of_nan():
    padding = layers.Masking()(tf.zeros((2, 3, 1)))

    loss = losses.MeanAbsoluteError()(tf.ones((2, 3, 1)), padding)

    np.testing.assert_equal(listed(loss), 0 if KERAS_3 else np.nan)


def test_a_wholly_wrong_probability_costs_more():
    labels, wrong = tf.constant([[1.0], [0.0]]), tf.constant([[0.0], [1.0]])
    clipped = tf.clip_by_value(wrong, 1e-7, 1 - 1e-7)
    of_label = labels * clipped + (1 - labels) * (1 - clipped)
    in_keras_2 = pytest.approx([15.425, 15.333], abs=1e-3)
    in_keras_3 = pytest.approx([16.118, 15.942], abs=1e-3)

    loss = losses.binary_crossentropy(labels, wrong)

    assert listed(loss) == (in_keras_3 if KERAS_3 else in_keras_2)
    assert listed(-tf.math.log(of_label + 1e-7)[:, 0]) == in_keras_2


def test_tiny_vectors_are_more_similar():
    tiny = tf.constant([[1e-7, 0.0]])
    unit = tf.math.l2_normalize(tiny, -1)

    loss = losses.cosine_similarity(tiny, tiny)

    assert listed(loss) == pytest.approx([-1 if KERAS_3 else -0.01])
    assert listed(-tf.reduce_sum(unit * unit, -1)) == pytest.approx([-0.01])


def penalty(layer, *inputs):
    """What the layer adds to the loss, and what `ActivityRegularization` behind it would."""
    outputs, behind = layer(*inputs), layers.ActivityRegularization(l2=0.01)
    behind(outputs)
    return float(sum(layer.losses)), float(sum(behind.losses))


def test_einsum_dense_applies_its_activity_regularizer():
    layer = layers.EinsumDense("ab,bc->ac", 3, activity_regularizer="l2")

    own, behind = penalty(layer, tf.constant(signed(2, 4)))

    assert own == pytest.approx(behind if KERAS_3 else 0)


def test_simple_rnn_ignores_its_activity_regularizer():
    layer = layers.SimpleRNN(3, activity_regularizer="l2")

    own, behind = penalty(layer, tf.constant(signed(2, 3, 4)))

    assert own == pytest.approx(0 if KERAS_3 else behind)


def test_attention_penalises_its_projections_too():
    layer, steps = layers.MultiHeadAttention(2, 3, activity_regularizer="l2"), signed(2, 3, 4)

    own, behind = penalty(layer, tf.constant(steps), tf.constant(steps))

    assert (own > 1.1 * behind) if KERAS_3 else (own == pytest.approx(behind))
