"""A ConvLSTM layer with default arguments has other gates in Keras 3.

Symptom: the old weights load into the same `ConvLSTM1D`, `2D` or `3D` call without an error, and
give other outputs.

Cause: `recurrent_activation` defaults to "hard_sigmoid" in Keras 2 and to "sigmoid" in Keras 3.

Fix: pass Keras 2's `hard_sigmoid` as a function of your own. The name alone gives Keras 3's, which
has another slope.

Source: the constructors in layers/rnn/conv_lstm1d.py of Keras 2.15 and 3.16.
"""

from cases.support import KERAS_3, keras
from cases.upgrade import both_sides
from cases.upgrade.both_sides import chain, names, old_hard_sigmoid, on_both, on_keras_2, signed

pytestmark = on_both
upgrade = both_sides.upgrade
layers = keras.layers


def broken(**arguments):
    return chain(signed(3, 2, 4, 1), layers.ConvLSTM1D(2, 2, **arguments))


def fixed():
    return broken(recurrent_activation=old_hard_sigmoid)


def with_the_old_name():
    return broken(recurrent_activation="hard_sigmoid")


def test_the_default_changes():
    config = layers.ConvLSTM1D(2, 2).get_config()

    assert config["recurrent_activation"] == ("sigmoid" if KERAS_3 else "hard_sigmoid")


@on_keras_2
@names("keras-3-conv-lstm-default", match="ConvLSTM1D. is hard_sigmoid in Keras 2")
def test_plugin_names_the_cause(upgrade):
    upgrade(broken)


@on_keras_2
def test_the_fix_gives_the_numbers_of_keras_2(upgrade):
    upgrade(broken, fixed)


@on_keras_2
@names("keras-3-hard-sigmoid")
def test_advice_to_name_the_old_default_does_not_help(upgrade):
    upgrade(broken, with_the_old_name)
