"""Made-up inputs and calls neither hang nor end the process that the check runs in."""

import os
import sys
import threading
import time

import numpy as np
import pytest
import tensorflow as tf

from cases.support import NATIVE, registered
from pytest_tfcompat import SessionModel, UsageError
from pytest_tfcompat.formats import ONNX, TFLite
from pytest_tfcompat.isolation.interpreter import Interpreter
from pytest_tfcompat.subjects import limits
from tests.models import around, keras, mlp, scaled_model

POSITIVE = np.array([[0.3, 0.6], [0.2, 0.9]], "float32")


def doubled_until_one(x):
    return tf.while_loop(lambda y: tf.reduce_min(y) < 1.0, lambda y: [y * 2.0], [x])[0]


class Doublings(tf.Module):
    def __init__(self, **options):
        super().__init__()
        self.serve = tf.function(doubled_until_one, [tf.TensorSpec([None, 2])], **options)


def dropped(report):
    return [warning.message for warning in report.warnings if warning.id == "endless-variant"]


@pytest.mark.parametrize("isolation", ["process", "none"])
def test_a_variant_that_never_ends_is_dropped_and_the_rest_are_tried(tf_roundtrip, isolation):
    options = {"formats": "saved_model", "timeout": 8, "isolation": isolation}

    report = tf_roundtrip(Doublings(), POSITIVE, method="serve", **options)

    assert len(dropped(report)) == 3
    assert "other signs" in dropped(report)[0]
    assert not any("one row" in message for message in dropped(report))


@pytest.mark.tf_requires(tf=">=2.6")
def test_a_loop_that_xla_has_compiled_is_dropped_too(tf_roundtrip):
    options = {"method": "serve", "formats": "saved_model", "timeout": 8, "allow": "needs-xla"}

    assert dropped(tf_roundtrip(Doublings(jit_compile=True), POSITIVE, **options))


def test_two_live_models_are_matched_without_the_endless_variants(tf_roundtrip):
    report = tf_roundtrip.matches(Doublings(), Doublings(), POSITIVE, method="serve", timeout=2)

    assert len(dropped(report)) == 3


def test_a_file_is_checked_without_the_endless_variants(tf_roundtrip, tmp_path):
    module = Doublings()
    tf.compat.v2.saved_model.save(module, str(tmp_path / "model"), signatures=module.serve)

    report = tf_roundtrip(tmp_path / "model", POSITIVE, formats="saved_model", timeout=8)

    assert len(dropped(report)) == 3


class FoursOnly(tf.Module):
    @tf.function(input_signature=[tf.TensorSpec([None, 2])])
    def __call__(self, x):
        return tf.while_loop(lambda y: tf.shape(y)[0] % 4 > 0, lambda y: [-y], [x])[0]


@pytest.mark.tf_requires(tf=">=2.1")  # TensorFlow 1.15 cannot cancel this loop.
def test_another_batch_size_that_never_ends_is_named_as_such(tf_roundtrip):
    four_rows = np.tile(POSITIVE, (2, 1))

    report = tf_roundtrip(FoursOnly(), four_rows, formats="frozen", timeout=4, allow="variants")

    assert "with another batch size" in dropped(report)[0]


def test_a_session_is_cancelled(tf_roundtrip):
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        x = tf.compat.v1.placeholder(tf.float32, [None, 2])
        model = SessionModel(session, x, doubled_until_one(x))

        report = tf_roundtrip(model, POSITIVE, formats="frozen", timeout=2, isolation="none")

    assert len(dropped(report)) == 3


class SpinsInNumpy(keras.layers.Layer):
    def call(self, x):
        while np.min(x) < 0:
            pass
        return x * 2.0


def test_a_python_loop_is_ended_though_c_code_drops_some_interrupts(tf_roundtrip):
    report = tf_roundtrip.matches(SpinsInNumpy(), SpinsInNumpy(), POSITIVE, timeout=2)

    assert len(dropped(report)) == 2


def test_a_check_in_another_thread_is_cancelled_too(tf_roundtrip):
    class Spins(keras.layers.Layer):
        def call(self, x):
            smallest = np.min(x)
            while smallest < 0:
                pass
            return x * 2.0

    reports = []

    def check():
        reports.append(tf_roundtrip.matches(Spins(), Spins(), POSITIVE, timeout=2))

    thread = threading.Thread(target=check, daemon=True)
    thread.start()
    thread.join(40)

    assert len(dropped(reports[0])) == 2


def test_an_outer_limit_ends_a_call_that_has_a_longer_one():
    outer, inner = limits.within(0.5, "the whole"), limits.within(600, "a part")

    with pytest.raises(limits.Endless, match="the whole"), outer, inner:
        tf.function(doubled_until_one)(-POSITIVE)


def test_a_copy_goes_ahead_in_a_new_interpreter_too(tf_roundtrip, monkeypatch):
    monkeypatch.setattr(Interpreter, "can_fork", False)

    assert tf_roundtrip(scaled_model(1.0), formats=["frozen", "h5"])


@registered
class InTraining(keras.layers.Layer):
    def __init__(self, misdeed, **kwargs):
        super().__init__(**kwargs)
        self.misdeed = misdeed

    def call(self, x, training=None):
        if training is True and tf.executing_eagerly():
            {"hang": time.sleep, "exit": sys.exit, "leave": os._exit}[self.misdeed](100)
        return x

    def get_config(self):
        return {"name": self.name, "misdeed": self.misdeed}


@pytest.mark.parametrize(
    ("misdeed", "reason"),
    [("hang", "took over 2 s"), ("exit", "tried to end"), ("leave", "tried to end")],
)
def test_a_call_that_only_the_original_gets_is_stopped(tf_roundtrip, misdeed, reason):
    model = around(keras.layers.Dense(2), InTraining(misdeed))
    weights = model.get_weights()

    with pytest.raises(UsageError, match=reason):
        tf_roundtrip(model, formats=NATIVE, timeout=2)

    np.testing.assert_equal(model.get_weights(), weights)


@pytest.mark.tf_requires(keras=">=3.13")
@pytest.mark.parametrize("format", [TFLite, ONNX])
def test_the_export_route_converts_in_a_fresh_process(tf_roundtrip, monkeypatch, format):
    def converts_here(*args, **kwargs):
        raise AssertionError("the converter ran in pytest's process")

    if format is ONNX:
        monkeypatch.setattr(
            pytest.importorskip("tf2onnx.convert"), "process_tf_graph", converts_here
        )
    else:
        monkeypatch.setattr(sys.modules["tensorflow.lite.python.convert"], "convert", converts_here)

    assert tf_roundtrip(mlp(), formats=[format(route="export")])


@registered
class OneRowDoubles(keras.Model):
    def __init__(self, **kwargs):
        super().__init__(**kwargs)
        self.dense = keras.layers.Dense(2)

    @tf.function
    def finish(self, x):
        return x * 2.0 if x.shape[0] == 1 else x

    def call(self, x):
        return self.finish(self.dense(x))


@pytest.mark.tf_requires(keras=">=3")
@pytest.mark.parametrize("format", ["saved_model", "frozen"])
def test_the_original_runs_no_trace_that_saving_a_copy_has_made(tf_roundtrip, format):
    (failure,) = tf_roundtrip.check(OneRowDoubles(), POSITIVE, formats=format).failures

    assert "on a batch of one row" in failure.message


SMALLEST_INPUTS = []


class NotRegistered(keras.layers.Layer):
    def call(self, x):
        if tf.executing_eagerly():
            SMALLEST_INPUTS.append(np.min(x))
        return x


def test_no_variant_is_risked_if_each_format_fails_to_load(tf_roundtrip):
    report = tf_roundtrip.check(around(NotRegistered(), shape=(2,)), POSITIVE, formats="h5")

    assert report.failures[0].stage == "load"
    assert min(SMALLEST_INPUTS) > 0
