"""A lost constructor argument is noticed wherever the project's class keeps it."""

import itertools
import uuid

import pytest
import tensorflow as tf

from cases.support import NATIVE, registered
from tests.models import around, keras

pytestmark = pytest.mark.tf_requires(tf=">=2.15")


@registered
class Renames(keras.layers.Layer):
    def __init__(self, momentum=0.5, limit=1e9, **kwargs):
        self.spread = kwargs.pop("deviation", 0.0)
        super().__init__(**kwargs)
        self._keep = 1 - momentum
        self.limit = tf.constant(limit)

    def call(self, x):
        return tf.cast(x, tf.float32) * 2.0

    def get_config(self):
        return {"name": self.name}


@pytest.mark.parametrize(
    ("given", "told"),
    [
        ({}, []),
        ({"momentum": 0.75}, ["self._keep was 0.25 and is 0.5"]),
        ({"deviation": 0.5}, ["self.spread was 0.5 and is 0"]),
        ({"limit": 8.0}, ["limit was 8 and is 1000000000"]),
    ],
)
def test_in_a_layer(tf_roundtrip, given, told):
    report = tf_roundtrip(around(Renames(name="it", **given)), formats=NATIVE)

    expected = [f"after loading, it (Renames): {one}  [setting-lost]" for one in told]
    assert report.warnings == expected


def test_the_dtype_of_a_layer_always_matters(tf_roundtrip):
    (failure,) = tf_roundtrip.check(around(Renames(dtype="float64")), formats=NATIVE).failures

    assert "dtype was 'float64' and is 'float32'" in failure.message


@registered
class Focal(keras.losses.Loss):
    def __init__(self, gamma=2.0, **kwargs):
        super().__init__(**kwargs)
        self.power = gamma

    def call(self, targets, outputs):
        return tf.abs(targets - outputs) ** self.power


@registered
class WarmUp(keras.optimizers.schedules.LearningRateSchedule):
    def __init__(self, steps=10):
        self.length = tf.cast(steps, tf.float32)

    def __call__(self, step):
        return tf.minimum(tf.cast(step, tf.float32) / self.length, 1.0)

    def get_config(self):
        return {}


@pytest.mark.parametrize(
    ("gamma", "steps", "told"),
    [(2.0, 10, []), (3.0, 10, ["self.power was 3"]), (2.0, 99, ["WarmUp(length=99)"])],
)
def test_in_a_loss_or_schedule(tf_roundtrip, gamma, steps, told):
    model = around(keras.layers.Dense(2))
    model.compile(keras.optimizers.SGD(WarmUp(steps)), Focal(gamma))

    report = tf_roundtrip.check(model, formats=NATIVE)

    assert (len(report.failures), report.warnings) == (len(told), [])
    assert all(text in failure.message for text, failure in zip(told, report.failures))


@registered
class KeepsBooks(keras.layers.Layer):
    numbers = itertools.count()

    def __init__(self, **kwargs):
        super().__init__(**kwargs)
        self.number, self.token = next(self.numbers), uuid.uuid4().hex
        self.calls, self.ranks = 0, []

    def call(self, x):
        self.calls += 1
        self.ranks.append(len(x.shape))
        return x * 2.0


def test_what_a_layer_draws_counts_or_logs_is_no_argument(tf_roundtrip):
    model = around(KeepsBooks(), KeepsBooks())
    model(tf.ones((1, 4)))

    assert tf_roundtrip(model, formats=NATIVE).warnings == []


@registered
class ForgetsItsActivation(keras.layers.Layer):
    def __init__(self, activation=None, **kwargs):
        super().__init__(**kwargs)
        self.activation = activation or keras.layers.ReLU()

    def call(self, x):
        return self.activation(x * 2.0)

    def get_config(self):
        return {"name": self.name}


def test_in_the_second_copy_of_a_shared_layer(tf_roundtrip):
    shared = keras.layers.ReLU(max_value=1e6)
    model = around(keras.layers.Dense(4), shared, ForgetsItsActivation(shared))

    (failure,) = tf_roundtrip.check(model, formats=NATIVE, isolation="none").failures

    assert "max_value" in failure.message
