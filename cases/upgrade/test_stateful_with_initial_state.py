"""A stateful layer that is given `initial_state` forgets its state in Keras 3.

Symptom: from the second batch on, a stateful recurrent layer gives other outputs than in Keras 2,
with no error.

Cause: Keras 2 uses `initial_state` only while the layer's own state is all zeros. Keras 3 uses it
in every call.

Fix: pass `initial_state` only in the first call after a reset.

Source: `RNN._process_inputs` of Keras 2.15, and `RNN.call` of Keras 3.16.
"""

import numpy as np
import tensorflow as tf

from cases.support import KERAS_3, keras
from cases.upgrade import both_sides
from cases.upgrade.both_sides import names, on_both, on_keras_2, signed

pytestmark = on_both
upgrade = both_sides.upgrade
layers = keras.layers

STEPS, START = tf.ones((1, 2, 1)), tf.fill((1, 1), 10.0)


def summing():
    ones = {"kernel_initializer": "ones", "recurrent_initializer": "ones"}
    return layers.SimpleRNN(1, activation=None, stateful=True, **ones)


def broken():
    steps, start = keras.Input((2, 4), batch_size=3), keras.Input((2,), batch_size=3)
    last = layers.GRU(2, stateful=True)(steps, initial_state=[start])
    return keras.Model([steps, start], last), [signed(3, 2, 4), signed(3, 2)]


def test_the_second_call_starts_again():
    layer = summing()

    sums = [np.array(layer(STEPS, initial_state=[START])).item() for _ in range(2)]

    assert sums == [12, 12 if KERAS_3 else 14]


def test_the_fix_gives_the_numbers_of_keras_2():
    layer = summing()

    sums = [np.array(layer(STEPS, initial_state=one)).item() for one in ([START], None)]

    assert sums == [12, 14]


@on_keras_2
@names("keras-3-initial-state")
def test_plugin_names_the_cause(upgrade):
    upgrade(broken)
