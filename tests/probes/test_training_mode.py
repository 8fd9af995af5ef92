"""The call in training mode: what it shows through randomness, and what it must leave alone."""

import numpy as np
import pytest
import tensorflow as tf

from cases.support import NATIVE, registered
from pytest_tfcompat import Call
from tests.models import FEATURES, Subclassed, keras


def stack(*layers):
    return keras.Sequential([keras.layers.InputLayer((4,)), keras.layers.Dense(16), *layers])


@registered
class Distorts(keras.layers.Layer):
    """No attribute is named after an argument, and the config holds none."""

    def __init__(self, temperature=1.0, rate=0.1, **kwargs):
        super().__init__(**kwargs)
        self.t, self.p = temperature, rate

    def call(self, x, training=False):
        return tf.nn.dropout(x / self.t, self.p) if training else x

    def get_config(self):
        return {"name": self.name}


@pytest.mark.tf_requires(tf=">=2.2")
@pytest.mark.parametrize("lost", [{"temperature": 0.05}, {"rate": 0.6}], ids=str)
def test_dropout_hides_no_difference(tf_roundtrip, lost):
    assert tf_roundtrip(stack(keras.layers.Dropout(0.1), Distorts()), formats=NATIVE)

    model = stack(keras.layers.Dropout(0.1), Distorts(**lost))
    (failure,) = tf_roundtrip.check(model, formats=NATIVE).failures

    assert "the output differs after loading, in training" in failure.message


@registered
class DrawsItsSeed(keras.layers.Layer):
    def __init__(self, verbose=False, **kwargs):
        super().__init__(**kwargs)
        self.verbose, self.drawn = verbose, np.random.randint(10**6)

    def call(self, x, training=False):
        return x + tf.random.normal(tf.shape(x), seed=self.drawn) if training else x

    def get_config(self):
        return {"name": self.name}


def test_other_noise_is_no_witness_for_a_harmless_setting(tf_roundtrip):
    assert tf_roundtrip(stack(DrawsItsSeed(verbose=True)), formats=NATIVE, allow="setting-lost")


@registered
class MoreInTraining(keras.layers.Layer):
    def call(self, x, training=False):
        return (x * 2, tf.reduce_mean(x, -1)) if training else x * 2


@registered
class LateHead(keras.Model):
    def __init__(self, **kwargs):
        super().__init__(**kwargs)
        self.main, self.late = keras.layers.Dense(2), keras.layers.Dense(2)

    def call(self, x, training=False):
        return self.main(x) + self.late(x) if training else self.main(x)

    def get_config(self):
        return {"name": self.name}


@pytest.mark.tf_requires(tf=">=2.15")
@pytest.mark.parametrize(
    ("build", "inputs"),
    [
        (MoreInTraining, FEATURES),
        (LateHead, FEATURES),
        (keras.layers.BatchNormalization, Call(FEATURES, training=False)),
    ],
    ids=["more outputs", "more weights", "a call for inference"],
)
def test_a_model_may_be_another_in_training(tf_roundtrip, build, inputs):
    assert not tf_roundtrip(build(), inputs, formats=NATIVE).warnings


@registered
class Tallies(keras.layers.Layer):
    def __init__(self, **kwargs):
        super().__init__(**kwargs)
        self.table = tf.lookup.experimental.MutableHashTable(tf.int64, tf.float32, 0.0)
        self.steps = np.zeros(1)

    def call(self, x, training=False):
        if training and tf.executing_eagerly():
            self.table.insert(tf.constant([1], tf.int64), [5.0])
            self.steps += 1
        return x + tf.reshape(self.table.lookup(tf.constant(1, tf.int64)), ())


@pytest.mark.tf_requires(tf=">=2.15")
def test_tables_and_arrays_are_left_as_they_were(tf_roundtrip):
    layer = Tallies()

    assert tf_roundtrip(stack(layer), formats=[NATIVE, "saved_model"])
    assert (int(layer.table.size()), layer.steps.tolist()) == (0, [0])


@pytest.mark.tf_requires(tf=">=2.15")
def test_a_file_of_weights_need_not_say_which_are_frozen(tf_roundtrip):
    model = Subclassed()
    model(tf.constant(FEATURES))
    model.layers[0].trainable = False

    assert tf_roundtrip(model, FEATURES, formats="weights")


class OnlyOps(keras.layers.Layer):
    def __call__(self, x):
        return x - tf.math.log(tf.abs(x) + 1.0)


@pytest.mark.tf_requires(tf=">=2.6", keras="<3")
def test_a_layer_that_dissolves_into_ops_passes(tf_roundtrip):
    assert tf_roundtrip(OnlyOps(), FEATURES, formats=NATIVE)
