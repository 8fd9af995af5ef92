"""In Keras 3.16, the layers after a recurrent one read the padding.

Symptom: a model with `mask_zero=True` and stacked recurrent layers gives other outputs for padded
rows. Keras only warns that the layer "does not support masking".

Cause: `RNN`, `Bidirectional` and `TimeDistributed` set `supports_masking = False` in Keras 3.16, so
their outputs carry no mask.

Fix: set `supports_masking = True` on each such layer before it is called.

Source: the constructors in layers/rnn/rnn.py, bidirectional.py and time_distributed.py of Keras
3.16.
"""

import numpy as np
import pytest

from cases.support import KERAS_3, keras
from cases.upgrade import both_sides
from cases.upgrade.both_sides import WORDS, chain, names, on_both, on_keras_2

pytestmark = on_both
upgrade = both_sides.upgrade
layers = keras.layers

KINDS = {
    "GRU": lambda: layers.GRU(2, return_sequences=True),
    "Bidirectional": lambda: layers.Bidirectional(layers.LSTM(2, return_sequences=True)),
    "TimeDistributed": lambda: layers.TimeDistributed(layers.Dense(2)),
}


def around(layer):
    embedding = layers.Embedding(5, 3, mask_zero=True)
    return chain(WORDS, embedding, layer, layers.Dense(2), layers.GlobalAveragePooling1D())


def broken():
    return around(KINDS["GRU"]())


def fixed():
    layer = KINDS["GRU"]()
    layer.supports_masking = True
    return around(layer)


def padding_counts(layer):
    embedding, pooling = layers.Embedding(5, 3, mask_zero=True), layers.GlobalAveragePooling1D()
    padded, bare = (pooling(layer(embedding(one))) for one in (WORDS[:1], WORDS[:1, :3]))
    return not np.allclose(padded, bare, atol=1e-6)


@pytest.mark.parametrize("kind", KINDS)
def test_padding_changes_the_output_until_the_fix(kind):
    layer = KINDS[kind]()
    assert padding_counts(layer) == KERAS_3

    layer.supports_masking = True
    assert not padding_counts(layer)


@on_keras_2
@names("keras-3-recurrent-mask", match="GRU. drops its mask")
def test_plugin_names_the_cause(upgrade):
    upgrade(broken)


@on_keras_2
def test_the_fix_gives_the_numbers_of_keras_2(upgrade):
    upgrade(broken, fixed)
