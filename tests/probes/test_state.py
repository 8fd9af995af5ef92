"""Models with state: what the check's own calls must not change, and what no file holds."""

import numpy as np
import pytest
import tensorflow as tf

from cases.support import NATIVE, registered
from pytest_tfcompat.formats import H5
from tests.models import FEATURES, around, keras

pytestmark = pytest.mark.tf_requires(tf=">=2.1")


def ids(report):
    return [warning.id for warning in report.warnings]


@registered
class DividesByPeak(keras.layers.Layer):
    def build(self, shape):
        start = keras.initializers.Constant(50.0)
        self.peak = self.add_weight(name="peak", shape=(), initializer=start, trainable=False)

    def call(self, x):
        self.peak.assign(tf.maximum(self.peak, tf.reduce_max(tf.abs(x))))
        return x / self.peak


def test_state_that_only_a_variant_changes_is_put_back(tf_roundtrip):
    assert tf_roundtrip(around(DividesByPeak()), FEATURES, formats=[NATIVE, "saved_model"])


@registered
class NotesItsInputs(keras.layers.Layer):
    def call(self, x):
        self.rows = x.shape[0]
        if tf.executing_eagerly():
            SMALLEST.append(float(tf.reduce_min(x)))
        return x


SMALLEST, ROWS_AT_SAVE = [], []


class NotesTheRows(H5):
    name = "notes"

    def save(self, model, folder):
        ROWS_AT_SAVE.append(model.layers[-1].rows)
        super().save(model, folder)


def test_attributes_are_saved_as_the_user_left_them(tf_roundtrip):
    model = around(NotesItsInputs())
    model(tf.ones((7, 4)))

    tf_roundtrip(model, FEATURES, formats=["saved_model", NotesTheRows()])

    assert ROWS_AT_SAVE.pop() == 7


@pytest.mark.parametrize(("allow", "gets_negatives"), [((), True), ("variants", False)])
def test_variants_can_be_left_out(tf_roundtrip, allow, gets_negatives):
    SMALLEST.clear()

    tf_roundtrip(around(NotesItsInputs()), np.abs(FEATURES), formats=NATIVE, allow=allow)

    assert (min(SMALLEST) < 0) == gets_negatives


def test_recurrent_state_that_would_be_lost_is_told(tf_roundtrip):
    steps = keras.Input((3, 1), batch_size=2)
    model = keras.Model(steps, keras.layers.GRU(2, stateful=True)(steps))
    assert ids(tf_roundtrip(model, formats=NATIVE)) == ["one-batch-size"]

    model(tf.ones((2, 3, 1)))

    assert ids(tf_roundtrip(model, formats=NATIVE)) == ["one-batch-size", "state-not-saved"]


@pytest.mark.tf_requires(tf=">=2.15")
@pytest.mark.parametrize("seed", [None, 7])
def test_a_seed_that_starts_anew_fails_those_who_resume(tf_roundtrip, seed):
    model = keras.Sequential([around(keras.layers.Dense(4)), keras.layers.Dropout(0.3, seed=seed)])
    model.compile(keras.optimizers.SGD(0.1), keras.losses.MeanSquaredError())

    assert ids(tf_roundtrip(model, FEATURES, formats=NATIVE)) == []
    assert tf_roundtrip.check(model, FEATURES, formats=NATIVE, targets=FEATURES).ok == (not seed)


STEP = tf.Variable(0, trainable=False)


@registered
class WarmsUp(keras.layers.Layer):
    def call(self, x, training=False):
        step = tf.cast(STEP, tf.float32)
        if not training:
            return x + 0 * step
        STEP.assign_add(1)
        return x * (1 + 0.1 * step)


@pytest.mark.tf_requires(tf=">=2.15")
def test_the_further_step_does_not_change_what_training_mode_is_compared_on(tf_roundtrip):
    model = around(keras.layers.Dense(4), WarmsUp())
    model.compile("sgd", keras.losses.MeanSquaredError(), jit_compile=False)

    assert tf_roundtrip(model, FEATURES, targets=FEATURES, formats=NATIVE, isolation="none")
