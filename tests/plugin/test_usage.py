"""Misuse is a one-line `UsageError`, from `.check` too; names work as people type them."""

import functools
import inspect

import numpy as np
import pytest
import tensorflow as tf

from cases.support import NATIVE, registered
from pytest_tfcompat import Format, RoundTrip, UsageError, assert_roundtrip, versions
from pytest_tfcompat.formats import TFLite, table
from pytest_tfcompat.options import device
from pytest_tfcompat.pipeline.request import OPTIONS
from tests.models import FEATURES, Affine, Shifted, Subclassed, around, keras, mlp


class Nameless(Format):
    pass


class NeedsArgument(Affine):
    def __init__(self, size):
        super().__init__()


@pytest.mark.parametrize(
    ("subject", "options", "message"),
    [
        (mlp, {"formats": "kears"}, "unknown format 'kears'; choose from keras, h5, weights"),
        (mlp, {"formats": []}, "names no format"),
        (mlp, {"formats": Shifted}, "not its class"),
        (mlp, {"formats": Nameless()}, "needs a `name`"),
        (mlp, {"formats": Shifted(np.zeros(2))}, "must be JSON values"),
        (mlp, {"format": "keras"}, "unknown argument 'format'"),
        (mlp, {"device": "tpu"}, "unknown device 'tpu'"),
        (mlp, {"device": "cpu:9"}, "there is no device cpu:9"),
        (mlp, {"isolation": "thread"}, "choose from process, none"),
        (mlp, {"timeout": 0}, "positive number of seconds"),
        (mlp, {"rtol": -1}, "rtol: expected a number"),
        (mlp, {"atol": {"score": 1}}, "no output 'score'"),
        (mlp, {"random_outputs": "score"}, "no output 'score'"),
        (mlp, {"allow": "everything"}, "unknown id 'everything'"),
        (mlp, {"method": "decode"}, "no such method"),
        (mlp, {"targets": FEATURES}, "call compile"),
        (mlp, {"inputs": np.zeros((2, 9))}, "the original model rejects its inputs"),
        (mlp, {"inputs": [[1.0], [1.0, 2.0]]}, "tf.ragged.constant"),
        (mlp, {"inputs": object()}, "inputs: a object is no array"),
        (mlp, {"load_in": "2.4"}, "not in the matrix: 1.15"),
        (mlp, {"load_in": 2.10}, "version as text"),
        (mlp, {"load_in": "no/such/python"}, "no Python executable"),
        (mlp, {"load_in": "2.15", "isolation": "none"}, "needs another process"),
        (Affine, {"formats": "h5"}, "h5: it needs a Keras model, not a tf.Module"),
        (Subclassed, {}, "does not say what inputs it takes"),
        (
            lambda: mlp(),
            {"formats": "weights"},
            'move it to module level, or pass isolation="none"',
        ),
        (functools.partial(mlp, np.int64(2)), {"formats": "weights"}, "must be JSON values"),
        (lambda x: x, {}, "a builder takes no arguments"),
        (42, {}, "cannot check a int"),
        ("missing.keras", {}, "there is no file or folder missing.keras"),
        (__file__, {}, "is no whole model"),
    ],
)
def test_misuse_is_one_line_that_names_the_cause(tf_roundtrip, subject, options, message):
    with pytest.raises(UsageError) as caught:
        tf_roundtrip.check(subject, **options)

    assert message in str(caught.value)
    assert "\n" not in str(caught.value)
    assert not isinstance(caught.value, AssertionError)


@pytest.mark.parametrize(
    "call", [assert_roundtrip, RoundTrip.__call__, RoundTrip.check, RoundTrip.baseline]
)
def test_each_public_call_spells_out_every_option(call):
    parameters = inspect.signature(call).parameters
    # A baseline holds no interrupted `fit`.
    options = [name for name in OPTIONS if (call, name) != (RoundTrip.baseline, "callbacks")]

    assert [name for name in parameters if name not in ("self", "name")] == [
        *("subject", "inputs"),
        *options,
    ]
    with pytest.raises(
        UsageError, match=r"unknown argument 'format'; choose from .*formats, method"
    ):
        call(mlp, format="keras")


def test_a_module_without_a_builder_cannot_be_restored(tf_roundtrip):
    with pytest.raises(UsageError, match="rebuild="):
        tf_roundtrip.check(NeedsArgument(3), formats="checkpoint")


def test_a_local_class_matters_only_where_the_format_needs_it(tf_roundtrip):
    @registered
    class Local(keras.layers.Layer):
        def call(self, x):
            return x * 2

    model = around(Local())

    with pytest.raises(
        UsageError, match=r'Local: move it to module level, or pass isolation="none"'
    ):
        tf_roundtrip(model, formats=NATIVE)
    assert tf_roundtrip(model, formats=NATIVE, isolation="none")
    assert tf_roundtrip(model, formats="saved_model")


@pytest.mark.tf_requires(tf="<2.13")
def test_the_keras_archive_is_refused_before_it_existed(tf_roundtrip):
    with pytest.raises(UsageError, match=f"TensorFlow {tf.__version__} has no .keras archive"):
        tf_roundtrip(mlp(), formats="keras")


@pytest.mark.parametrize("options", [{"quantize": "int3"}, {"top1": 90}, {"rtol": "big"}])
def test_wrong_tflite_options_are_refused(options):
    with pytest.raises(UsageError, match="TFLite: "):
        TFLite(**options)


@pytest.mark.parametrize(
    ("typed", "names"),
    [
        ("SavedModel", ["saved_model"]),
        ("saved model", ["saved_model"]),
        (".h5", ["h5"]),
        ("keras, h5", ["keras", "h5"]),
        (" Keras  TF-Lite ;HDF5,", ["keras", "tflite", "h5"]),
        (["keras,frozen", ("keras", ".weights.h5")], ["keras", "frozen", "weights"]),
    ],
)
def test_format_names_as_people_type_them(typed, names):
    assert table.parse(typed) == names


@pytest.mark.parametrize(
    ("typed", "name"),
    [
        ("GPU", "gpu"),
        (" /gpu:0", "gpu"),
        ("/device:CPU:1", "cpu:1"),
        ("/job:localhost/replica:0/task:0/device:GPU:2", "gpu:2"),
    ],
)
def test_device_names_as_people_type_them(typed, name):
    assert device(typed) == name


@pytest.mark.parametrize(
    ("version", "specifier", "met"),
    [
        ("2.15.1", "2.15", True),
        ("2.15.1", "2.1", False),
        ("2.15.1", "==2.15", True),
        ("2.15.1", "!=2.15", False),
        ("2.15.1", "2.15.0", False),
        ("3.16.0", 3, True),
        ("2.16.0rc0", ">=2.16", True),
        ("2.23.0-dev20261201", ">=2.13, <3", True),
        ("2.6.2", ">=2.13", False),
    ],
)
def test_version_specifiers(version, specifier, met):
    assert versions.satisfies(version, specifier) == met
