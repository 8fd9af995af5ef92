"""Wrong inputs and idle options say nothing about a model, whether it is live or a file."""

import numpy as np
import pytest
import tensorflow as tf

from cases.support import NATIVE
from pytest_tfcompat import UsageError
from pytest_tfcompat.formats import TFLite
from tests.models import FEATURES, around, keras, mlp, written

pytestmark = pytest.mark.tf_requires(tf=">=2.6")
layers = keras.layers


@pytest.mark.parametrize("kind", [NATIVE, "saved_model", "tflite"])
@pytest.mark.parametrize(
    "inputs",
    [FEATURES[:, :3], np.ones((4, 5)), {"a": FEATURES, "b": FEATURES}, np.array([["word"] * 4])],
    ids=["narrow", "wide", "two", "strings"],
)
def test_inputs_that_contradict_a_file_are_misuse(tf_roundtrip, tmp_path, kind, inputs):
    with pytest.raises(UsageError, match=r"do not suit the file, which takes .*\[None, 4\]"):
        tf_roundtrip.check(written(mlp(), kind, tmp_path), inputs, formats=kind)


def test_ids_beyond_a_sound_files_embedding_are_misuse(tf_roundtrip, tmp_path):
    file = written(around(layers.Embedding(5, 2), dtype="int32"), NATIVE, tmp_path)

    with pytest.raises(UsageError, match="do not suit the file"):
        tf_roundtrip.check(file, np.full((2, 4), 99, "int32"), formats=NATIVE)


def test_a_file_that_runs_on_no_inputs_fails(tf_roundtrip, tmp_path):
    module = tf.Module()
    module.serve = tf.function(
        lambda x: tf.numpy_function(np.tanh, [x], tf.float32), [tf.TensorSpec([None, 4])]
    )
    tf.saved_model.save(module, str(tmp_path))

    (failure,) = tf_roundtrip.check(tmp_path, FEATURES, formats="saved_model").failures

    assert failure.stage == "call"


class NoBatches(keras.utils.Sequence):
    def __len__(self):
        return 0

    def __getitem__(self, index):
        raise IndexError(index)


@pytest.mark.parametrize(
    ("inputs", "text"),
    [
        (NoBatches, "the dataset is empty"),
        (lambda: iter([]), "the dataset is empty"),
        (lambda: np.zeros(3, "f4,f4,f4,f4"), "the fields f0, f1, f2, f3"),
        (lambda: np.zeros((3, 4), "datetime64[D]"), "pass numbers"),
    ],
)
def test_inputs_that_hold_no_batch_are_misuse(tf_roundtrip, inputs, text):
    with pytest.raises(UsageError, match=text):
        tf_roundtrip.check(mlp(), inputs(), formats=NATIVE)


def test_a_table_with_boolean_columns_is_taken_as_predict_takes_it(tf_roundtrip):
    pandas = pytest.importorskip("pandas")
    frame = pandas.DataFrame({"a": [0.5, 1.5], "b": [True, False], "c": [1, 2], "d": [0.1, 0.2]})

    assert tf_roundtrip(mlp(), frame, formats="saved_model")


def test_a_generator_is_read_as_a_dataset(tf_roundtrip):
    batches = ((FEATURES * number, FEATURES[:, :2]) for number in range(1, 99))

    assert tf_roundtrip(mlp(), batches, batches=2, formats="saved_model")


@pytest.mark.parametrize(
    "option",
    [{"load_in": "2.15"}, {"formats": "h5"}, {"targets": FEATURES}, {"isolation": "process"}],
    ids=lambda option: next(iter(option)),
)
def test_an_option_that_cannot_apply_to_a_loss_is_refused(tf_roundtrip, option):
    with pytest.raises(UsageError, match=f"{next(iter(option))}= cannot apply"):
        tf_roundtrip.check(keras.losses.Huber(2.0), **option)


def test_a_builder_that_no_format_uses_is_refused(tf_roundtrip):
    with pytest.raises(UsageError, match="rebuild= is for the formats"):
        tf_roundtrip.check(mlp(), rebuild=mlp)


def test_a_signature_that_a_file_lacks_is_refused(tf_roundtrip, tmp_path):
    with pytest.raises(UsageError, match="it has serving_default"):
        tf_roundtrip.check(written(mlp(), "tflite", tmp_path), method="encode")


def test_an_output_that_is_only_nan_is_an_error(tf_roundtrip):
    x = keras.Input((4,))
    model = keras.Model(x, {"good": layers.Dense(2)(x), "bad": layers.Rescaling(np.nan)(x)})

    with pytest.raises(UsageError, match="output 'bad' is only NaN") as caught:
        tf_roundtrip.check(model, formats="frozen")

    assert [result.status for result in caught.value.report.results] == ["passed", "unchecked"]
    assert tf_roundtrip(model, formats="frozen", allow="nan-output")


@pytest.mark.tf_requires(tf=">=2.20")
def test_a_named_format_that_nothing_here_runs_is_an_error(tf_roundtrip):
    model = around(layers.AveragePooling3D(2), shape=(2, 2, 2, 1))
    formats = ["saved_model", TFLite(select_tf_ops=True)]

    with pytest.raises(UsageError, match="tflite: not checked: it needs select"):
        tf_roundtrip.check(model, formats=formats)
    report = tf_roundtrip(model, formats=formats, allow="format-not-run")
    assert [result.status for result in report.results] == ["passed", "skipped"]


class Interrupted(keras.layers.Layer):
    """TensorFlow's C code can wrap an interrupt in a `SystemError` in this way."""

    is_armed = False

    def call(self, x):
        if Interrupted.is_armed and not tf.executing_eagerly():
            Interrupted.is_armed = False
            raise SystemError("bad argument to internal function") from KeyboardInterrupt()
        return x * 2.0


def test_an_interrupt_inside_another_error_is_not_held_against_the_model(tf_roundtrip):
    model = around(Interrupted())
    Interrupted.is_armed = True

    with pytest.raises(KeyboardInterrupt):
        tf_roundtrip.check(model, formats="saved_model")
