"""Causes for a model that is rebuilt with other classes, constants or weights than it had."""

import os

import numpy as np
import pytest
import tensorflow as tf

from cases.config.test_sublayer_built_twice import Skip
from cases.support import KERAS_3, NATIVE, keras, registered
from pytest_tfcompat import Format
from tests.models import FEATURES, around

pytestmark = pytest.mark.tf_requires(tf=">=2.15")


def cause(tf_roundtrip, model, format=NATIVE, **options):
    (failure,) = tf_roundtrip.check(model, FEATURES, formats=format, **options).failures
    return failure.diagnosis.cause


class Ours:
    class Step(keras.layers.Layer):
        def call(self, x):
            return x + 1


class Theirs:
    class Step(keras.layers.Layer):
        def call(self, x):
            return x - 1


def test_another_class_of_the_same_name(tf_roundtrip):
    told = cause(tf_roundtrip, around(Ours.Step()), custom_objects={"Step": Theirs.Step})

    assert f"is a {__name__}.Ours.Step, and loads as {__name__}.Theirs.Step" in told


def with_positions():
    x = keras.Input((4,))
    positions = keras.layers.Embedding(1, 4)(tf.range(1))
    return keras.Model(x, keras.layers.Dense(2)(x + positions))


@pytest.mark.skipif(not KERAS_3, reason="Keras 2 makes a layer of the sum")
def test_a_constant_that_each_build_draws_anew(tf_roundtrip):
    assert "as a constant, and each build makes" in cause(tf_roundtrip, with_positions, "weights")


@registered
class Pair(keras.layers.Layer):
    def __init__(self, **kwargs):
        super().__init__(**kwargs)
        self.first, self.second = keras.layers.Dense(4), keras.layers.Dense(4)

    def build(self, shape):
        self.first.build(shape)
        self.second.build(shape)

    def call(self, x):
        return self.first(x) + self.second(x)


@pytest.mark.skipif(not KERAS_3, reason="Keras 2 has no quantize()")
def test_a_sublayer_that_was_quantised_later(tf_roundtrip):
    model = around(Pair())
    model.quantize("int8")
    model.layers[-1].first.enable_lora(2)

    told = cause(tf_roundtrip, model, nudge=False)

    assert "was int8_from_float32 and is float32: Pair makes that sublayer anew" in told
    assert not told.startswith("possibly")


@pytest.mark.skipif(KERAS_3, reason="Keras 3 opens the scope in build()")
def test_sublayers_built_outside_their_scopes(tf_roundtrip):
    assert "built outside their name scopes" in cause(tf_roundtrip, around(Pair()), "h5")


@registered
class Tagged(keras.Model):
    def __init__(self, inputs, outputs, tag="", **kwargs):
        super().__init__(inputs=inputs, outputs=outputs, **kwargs)
        self.tag = tag


def test_a_functional_subclass_with_a_further_argument(tf_roundtrip):
    x = keras.Input((4,))

    assert "stores no graph" in cause(tf_roundtrip, Tagged(x, keras.layers.Dense(2)(x), "a"))


@registered
class Wraps(keras.layers.Layer):
    def __init__(self, layer, **kwargs):
        super().__init__(**kwargs)
        self.inner = layer

    def call(self, x):
        return self.inner(x)

    def get_config(self):
        return {"name": self.name, "layer": keras.layers.serialize(self.inner)}


def test_an_argument_that_is_kept_under_another_name(tf_roundtrip):
    told = cause(tf_roundtrip, around(Wraps(keras.layers.Dense(2))))

    assert told == "'layer' was <Dense>, and reaches the constructor of Wraps as a stored dict"


@registered
class Penalised(keras.layers.Dense):
    def __init__(self, units, penalty, **kwargs):
        super().__init__(units, kernel_regularizer=keras.regularizers.L2(penalty), **kwargs)
        self.penalty = penalty


def test_a_missing_argument_that_hides_a_refused_one(tf_roundtrip):
    told = cause(tf_roundtrip, around(Penalised(2, 0.1)))

    assert told == "Penalised.get_config() leaves out the constructor argument 'penalty'"


class Lazy(keras.layers.Layer):
    is_made = False

    def make(self):
        self.is_made, self.inner = True, keras.layers.Dense(2)

    def call(self, x):
        if not self.is_made:
            self.make()
        return self.inner(x)


@pytest.mark.skipif(KERAS_3, reason="a format of Keras 2's")
def test_a_sublayer_that_the_first_call_makes(tf_roundtrip):
    told = cause(tf_roundtrip, around(Lazy()), "keras_saved_model", custom_objects={"Lazy": Lazy})

    assert told.startswith("Lazy.make() makes dense")


COLUMNS = [f"column_{number}" for number in range(12)]


def in_the_order_of_a_set():
    inputs = {name: keras.Input((1,), name=name) for name in COLUMNS}
    joined = keras.layers.Concatenate()([inputs[name] for name in set(COLUMNS)])
    return keras.Model(inputs, keras.layers.Dense(2)(joined))


@pytest.mark.skipif("PYTHONHASHSEED" in os.environ, reason="the order is then fixed")
def test_a_builder_that_goes_through_a_set(tf_roundtrip):
    (failure,) = tf_roundtrip.check(in_the_order_of_a_set, formats="weights").failures

    assert "the builder uses set" in failure.diagnosis.cause


class Reversing(Format):
    name = "reversing"

    def save(self, model, folder):
        np.savez(folder / "kernels.npz", *model.get_weights())

    def load(self, folder):
        model = two_kernels()
        model.set_weights(list(np.load(folder / "kernels.npz").values())[::-1])
        return model


def two_kernels():
    return around(*(keras.layers.Dense(4, use_bias=False, name=name) for name in "ab"))


def test_a_weight_that_gets_the_value_of_another(tf_roundtrip):
    told = cause(tf_roundtrip, two_kernels(), Reversing())

    assert told.endswith("loads with the value of 'kernel' of b (Dense)")


@registered
class Offset(keras.layers.Layer):
    def build(self, shape):
        self.offset = self.add_weight(shape=shape[-1:])

    def call(self, x):
        return x + self.offset


@pytest.mark.tf_requires(keras=">=3")
def test_a_sublayer_of_the_projects_is_not_blamed_for_being_built_twice(tf_roundtrip):
    (failure,) = tf_roundtrip.check(around(Skip(Offset())), FEATURES, formats="keras").failures

    assert failure.diagnosis.cause.startswith("Skip.build() builds a sublayer")
    assert failure.diagnosis.site.class_name == "Skip"
