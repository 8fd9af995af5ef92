"""A softmax over nothing but masked values gives zeros in Keras 3.

Symptom: no error, and other outputs at the padded steps of `MultiHeadAttention`, or in a wholly
masked row of `Softmax`.

Cause: Keras 2 adds -1e9 to masked values, which leaves equal shares where all are masked. Keras 3
also sets the masked outputs to zero. Its attention uses that layer only if it has dropout or
returns its scores.

Fix: add the -1e9 yourself. Make the attention without dropout.

Source: layers/activation/softmax.py of Keras 2.15; layers/activations/softmax.py and
`MultiHeadAttention._compute_attention` of Keras 3.16.
"""

import numpy as np
import pytest

from cases.support import KERAS_3, keras
from cases.upgrade import both_sides
from cases.upgrade.both_sides import WORDS, names, on_both, on_keras_2, signed

pytestmark = on_both
upgrade = both_sides.upgrade
layers = keras.layers


def shares(softmax=lambda scores, mask: layers.Softmax()(scores, mask=mask)):
    inputs = [keras.Input((2,)), keras.Input((2,), dtype="bool")]
    return keras.Model(inputs, softmax(*inputs)), [signed(3, 2), WORDS[:, 1:3] > 0]


def shares_by_hand():
    return shares(lambda scores, mask: layers.Softmax()(scores + keras.ops.where(mask, 0.0, -1e9)))


def attention(dropout=0.1):
    words = keras.Input((5,), dtype="int32")
    steps = layers.Embedding(5, 3, mask_zero=True)(words)
    return keras.Model(words, layers.MultiHeadAttention(2, 2, dropout=dropout)(steps, steps)), WORDS


def attention_without_dropout():
    return attention(dropout=0.0)


def test_a_masked_row_has_no_shares():
    model, inputs = shares()

    assert np.array(model(inputs))[1].tolist() == ([0, 0] if KERAS_3 else [0.5, 0.5])


@on_keras_2
@names("keras-3-masked-softmax", match="where all is masked")
@pytest.mark.parametrize("builder", [shares, attention])
def test_plugin_names_the_cause(upgrade, builder):
    upgrade(builder)


@on_keras_2
def test_masking_by_hand_gives_the_numbers_of_keras_2(upgrade):
    upgrade(shares, shares_by_hand)


@on_keras_2
def test_attention_without_dropout_predicts_as_keras_2(upgrade):
    upgrade(attention, attention_without_dropout, allow=["training", "setting-lost"])
