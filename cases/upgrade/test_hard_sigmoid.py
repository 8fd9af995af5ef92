"""`hard_sigmoid` is another function in Keras 3.

Symptom: no error and equal weights, but outputs of `hard_sigmoid` move by up to 0.083 after the
upgrade.

Cause: its slope is 1/5 in Keras 2 and 1/6 in Keras 3. A file stores only its name.

Fix: pass the old formula as a function of your own.

Source: `hard_sigmoid` in Keras 2.15's backend.py and Keras 3.16's backend/tensorflow/ops/nn.py.
"""

import pytest
import tensorflow as tf

from cases.support import KERAS_3, keras
from cases.upgrade import both_sides
from cases.upgrade.both_sides import chain, names, old_hard_sigmoid, on_both, on_keras_2, signed

pytestmark = on_both
upgrade = both_sides.upgrade
layers = keras.layers


def broken(activation="hard_sigmoid"):
    return chain(signed(3, 4), layers.Dense(2, activation=activation))


def fixed():
    return broken(old_hard_sigmoid)


def test_the_slope_changes():
    value = keras.activations.hard_sigmoid(tf.constant(2.5))

    assert float(value) == pytest.approx(11 / 12 if KERAS_3 else 1)


@on_keras_2
@names("keras-3-hard-sigmoid", match="uses hard_sigmoid")
def test_plugin_names_the_cause(upgrade):
    upgrade(broken)


@on_keras_2
def test_the_fix_gives_the_numbers_of_keras_2(upgrade):
    upgrade(broken, fixed)


@on_keras_2
@names("keras-3-hard-sigmoid")
def test_a_file_of_the_whole_model_does_not_help(tf_roundtrip, other_tensorflow):
    tf_roundtrip(broken, formats="h5", load_in=other_tensorflow("2.22"))
