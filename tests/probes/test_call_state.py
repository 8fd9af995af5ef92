"""State is not randomness: the calls after loading must go on as those after the save do."""

import itertools
import os
import random

import numpy as np
import pytest
import tensorflow as tf

from cases.support import NATIVE, keras, registered
from pytest_tfcompat import UsageError

pytestmark = pytest.mark.tf_requires(tf=">=2.6")

X = np.linspace(-2, 2, 12, dtype="float32").reshape(3, 4)
CALLS_SO_FAR = itertools.count()


class Shifted(tf.Module):
    def __init__(self):
        super().__init__()
        self.scale = tf.Variable(1.5)

    def __call__(self, x):
        return self.scale * x + tf.cast(self.shift(), x.dtype)


class ByGenerator(Shifted):
    def __init__(self):
        super().__init__()
        self.source = tf.random.Generator.from_seed(1)

    def shift(self):
        return self.source.normal(())

    @tf.function(input_signature=[tf.TensorSpec((None, 4))])
    def __call__(self, x):
        return super().__call__(x)


class ByIterator(Shifted):
    def __init__(self):
        super().__init__()
        self.source = iter(tf.data.Dataset.range(5).shuffle(5, seed=1).repeat())

    def shift(self):
        return next(self.source)


class ByNumPy(Shifted):
    def __init__(self, seed=1):
        super().__init__()
        self.source = np.random.default_rng(seed)

    def shift(self):
        return self.source.normal()


class ByUnseededNumPy(ByNumPy):
    def __init__(self):
        super().__init__(seed=None)


class ByGlobalCount(Shifted):
    def shift(self):
        return next(CALLS_SO_FAR)


class BySystem(Shifted):
    def shift(self):
        return int.from_bytes(os.urandom(2), "big")


class ByGlobalGenerator(Shifted):
    def shift(self):
        return random.random()


@registered
class Counting(keras.layers.Layer):
    def __init__(self, **kwargs):
        super().__init__(**kwargs)
        self.calls = 0

    def call(self, x):
        self.calls += tf.executing_eagerly() and hasattr(x, "numpy")
        return x + self.calls


@registered
class CountingBesideDropout(Counting):
    def __init__(self, **kwargs):
        super().__init__(**kwargs)
        self.dropout = keras.layers.Dropout(0.5)

    def call(self, x):
        return [self.dropout(x, training=True), super().call(x)]


class CountingOutOfSight(Shifted):
    def __init__(self):
        super().__init__()
        count = tf.Variable(0.0, trainable=False)
        self.shift = lambda: count.assign_add(1.0)


def test_a_generator_that_is_saved_needs_no_declaration(tf_roundtrip):
    assert tf_roundtrip(ByGenerator(), X, formats="checkpoint saved_model").warnings == []


def test_an_iterator_that_is_saved_passes_without_this_machines_settings(tf_roundtrip, monkeypatch):
    monkeypatch.setenv("KERAS_OF_OURS", "1")
    tf.random.set_seed(5)

    assert tf_roundtrip(ByIterator(), X, formats="checkpoint").warnings == []


@pytest.mark.parametrize("global_seed", [5, None])
def test_an_iterator_that_is_saved_passes_and_stays_where_it_was(tf_roundtrip, global_seed):
    tf.random.set_seed(global_seed)
    model = ByIterator()

    assert tf_roundtrip(model, X, formats="checkpoint").warnings == []

    np.testing.assert_array_equal(model(X), ByIterator()(X))


@pytest.mark.parametrize("declared", [None, True])
def test_a_generator_that_starts_anew_fails_even_if_it_is_called_random(tf_roundtrip, declared):
    model = ByNumPy()

    report = tf_roundtrip.check(model, X, formats="checkpoint", random_outputs=declared)

    (failure,) = report.failures
    assert (failure.diagnosis.id, failure.diagnosis.proved) == ("call-state-lost", True)
    assert "ByNumPy.source" in failure.diagnosis.cause
    assert "random_outputs" not in failure.message
    np.testing.assert_array_equal(model(X), ByNumPy()(X))


def test_the_comparison_can_be_left_out(tf_roundtrip):
    assert tf_roundtrip.check(ByNumPy(), X, formats="checkpoint", allow="state").ok


def test_a_python_counter_is_moved_on_before_saving_and_named(tf_roundtrip):
    model = keras.Sequential([keras.Input((4,)), Counting()])

    in_file, in_graph = tf_roundtrip.check(model, X, formats=[NATIVE, "saved_model"]).failures

    assert "'calls' of Counting was 1 and is 0" in in_file.diagnosis.cause
    assert "Counting.calls" in in_graph.diagnosis.cause
    assert model.layers[-1].calls == 0


def test_a_lost_variable_that_counts_is_moved_on_before_saving(tf_roundtrip):
    (failure,) = tf_roundtrip.check(CountingOutOfSight(), X, formats="checkpoint").failures

    assert failure.stage == "compare"


def test_a_global_count_is_state_too(tf_roundtrip):
    (failure,) = tf_roundtrip.check(ByGlobalCount(), X, formats="checkpoint").failures

    assert "not randomness" in failure.message


@pytest.mark.parametrize("build", [ByUnseededNumPy, BySystem, ByGlobalGenerator])
def test_what_two_restores_disagree_on_is_random(tf_roundtrip, build):
    with pytest.raises(UsageError, match="pass random_outputs=True"):
        tf_roundtrip(build(), X, formats="checkpoint")

    assert tf_roundtrip(build(), X, formats="checkpoint", random_outputs=True).warnings == []


class ByShortIterator(ByIterator):
    def __init__(self):
        super().__init__()
        self.source = iter(tf.data.Dataset.range(5))


def test_an_iterator_that_runs_out_soon_is_not_called_random(tf_roundtrip):
    assert tf_roundtrip(ByShortIterator(), X, formats="checkpoint", allow="variants").ok


@pytest.mark.tf_requires(keras=">=3")
def test_a_counter_beside_a_random_output_is_compared(tf_roundtrip):
    x = keras.Input((4,))
    model = keras.Model(x, CountingBesideDropout()(x))

    (failure,) = tf_roundtrip.check(model, X, formats="keras", random_outputs=True).failures

    assert "not randomness" in failure.message
