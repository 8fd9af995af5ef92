"""What rounding explains is no failure, and a tolerance excuses nothing else."""

import numpy as np
import pytest
import tensorflow as tf

from pytest_tfcompat import UsageError
from pytest_tfcompat.formats import SavedModel, TFLite
from tests.models import FEATURES, Exported, around, keras, statuses, trained, trained_mlp

pytestmark = pytest.mark.tf_requires(tf=">=2.6")
layers = keras.layers


class Rectifies(Exported):
    def change(self, outputs):
        return np.maximum(outputs, 0)


@pytest.mark.parametrize("tolerance", [{"rtol": 1e-6}, {"rtol": 0.05}, {"atol": 0.01}])
def test_a_tolerance_leaves_a_gross_error_on_a_variant_a_failure(tf_roundtrip, tolerance):
    model = around(layers.Activation("linear"))

    (failure,) = tf_roundtrip.check(model, formats=Rectifies(), **tolerance).failures

    assert "on inputs with other signs" in failure.message


class HalfPrecision(SavedModel):
    def save(self, model, folder):
        model.set_weights([weight.astype("float16") for weight in model.get_weights()])
        super().save(model, folder)


@pytest.mark.parametrize("tolerance", [{"rtol": 0.005}, {"atol": 0.005}])
def test_a_lossy_format_within_its_tolerance_is_not_failed_far_out(tf_roundtrip, tolerance):
    for activation in ("linear", "sigmoid"):
        model = trained(around(layers.Dense(64, activation)))

        assert tf_roundtrip(model, formats=HalfPrecision(), **tolerance).warnings == []


class Gate(tf.Module):
    """A saturated gate: far out, it opens fully once two values part by some tens of ulps."""

    def __init__(self, rounding=1.0):
        self.rounding = rounding

    @tf.function(input_signature=[tf.TensorSpec([None, 2])])
    def __call__(self, x):
        left, right = tf.abs(x[:, 0]) * self.rounding, tf.abs(x[:, 1])
        return right * tf.where(left - right > 2e-3, 2.0, 1.0)


def test_a_gate_that_rounding_flips_far_out_is_no_difference(tf_roundtrip):
    rows, rounded = np.linspace(0.5001, 0.9001, 8, dtype="float32")[:, None].repeat(2, 1), 1 + 5e-6
    assert not np.allclose(Gate(rounded)(1000 * rows), Gate()(1000 * rows), rtol=0.1)

    assert tf_roundtrip.matches(Gate(rounded), Gate(), rows)


def test_an_overflow_far_out_only_warns(tf_roundtrip):
    report = tf_roundtrip(around(layers.Activation("softplus")), FEATURES, formats="tflite")

    (warning,) = report.warnings
    assert warning.id == "differs-far-out"
    assert "overflows on inputs 1000 times as large" in warning


def test_a_stricter_tolerance_is_not_blamed_on_the_converter(tf_roundtrip):
    x = keras.Input((64,))
    hidden = layers.Dense(64, "tanh")(x)
    model = keras.Model(x, [layers.Dense(16, "tanh")(hidden) for _ in range(6)])

    (failure,) = tf_roundtrip.check(model, formats="tflite", rtol=1e-12).failures

    assert failure.diagnosis is None
    assert "the default allows this much rounding" in failure.message


class Retrieves(tf.Module):
    """Each candidate is there twice, so that the best two are always tied."""

    def __init__(self, prefers_last=False, shift=0):
        self.candidates = tf.constant(np.random.RandomState(0).randn(4, 5).repeat(2, 1), tf.float32)
        self.prefers_last, self.shift = prefers_last, shift

    @tf.function(input_signature=[tf.TensorSpec([None, 4])])
    def __call__(self, query):
        scores = query @ self.candidates
        if self.prefers_last:
            scores += 1e-6 * tf.range(10.0) * tf.reduce_max(tf.abs(scores))
        best = tf.math.top_k(scores, 2)
        ids = (best.indices + self.shift) % 10
        return {"best": tf.argmax(scores, 1), "ids": ids, "prices": tf.cast(ids, tf.float32) * 1.5}


def test_a_tie_that_rounding_reorders_is_no_difference(tf_roundtrip):
    assert not np.array_equal(Retrieves(True)(FEATURES)["ids"], Retrieves()(FEATURES)["ids"])

    assert tf_roundtrip.matches(Retrieves(prefers_last=True), Retrieves(), FEATURES)


def test_a_tie_does_not_excuse_another_choice(tf_roundtrip):
    with pytest.raises(AssertionError, match="output 'ids' differs"):
        tf_roundtrip.matches(Retrieves(shift=2), Retrieves(), FEATURES)


class Ranks(tf.Module):
    def __init__(self, order):
        self.order = order

    @tf.function(input_signature=[tf.TensorSpec([None, 4])])
    def __call__(self, x):
        best = tf.math.top_k(tf.nn.softmax(x + tf.constant([40.0, 15.0, 10.0, 5.0])), 4).indices
        return tf.gather(best, self.order, axis=1)


def test_small_probabilities_are_not_tied(tf_roundtrip):
    with pytest.raises(AssertionError, match="the output differs"):
        tf_roundtrip.matches(Ranks([0, 3, 2, 1]), Ranks([0, 1, 2, 3]), FEATURES, allow="variants")


class FindsEnd(tf.Module):
    def __init__(self, last):
        self.last = last

    @tf.function(input_signature=[tf.TensorSpec([None, 4])])
    def __call__(self, x):
        flags = tf.cast(x > -0.5, tf.float32)
        return 3 - tf.argmax(flags[:, ::-1], 1) if self.last else tf.argmax(flags, 1)


def test_the_first_true_flag_of_a_mask_is_no_tie(tf_roundtrip):
    with pytest.raises(AssertionError, match="the output differs"):
        tf_roundtrip.matches(FindsEnd(last=True), FindsEnd(last=False), FEATURES)


def two_classes():
    model = around(layers.Dense(2, use_bias=False), shape=(2,))
    model.set_weights([np.eye(2, dtype="float32")])
    return model


def rows_with_margin(margin):
    base, step = np.random.RandomState(0).uniform(0.5, 0.9, 500), np.tile([margin, -margin], 250)
    return np.stack([base + step, base - step], axis=1).astype("float32")


def test_top1_is_judged_on_the_given_rows_and_weights(tf_roundtrip):
    formats = ["saved_model", TFLite(quantize="int8", top1=1.0)]

    report = tf_roundtrip(two_classes(), iter([rows_with_margin(0.02)]), formats=formats)

    assert statuses(report) == {"saved_model": "passed", "tflite": "passed"}


def test_top1_counts_the_rows_that_change_their_class(tf_roundtrip):
    int8 = TFLite(quantize="int8", top1=0.9995)

    (failure,) = tf_roundtrip.check(two_classes(), rows_with_margin(0.001), formats=int8).failures

    assert " of 500 rows (top1=0.9995)" in failure.message


def test_a_formats_tolerance_for_no_output_is_refused(tf_roundtrip):
    with pytest.raises(UsageError, match="tflite: rtol: the model has no output 'boxes'"):
        tf_roundtrip(trained_mlp(), formats=TFLite(rtol={"boxes": 0.1}))
