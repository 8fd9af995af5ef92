"""Applies each fix that a failure prints as tried, as its reader would, and lists the cases."""

import contextlib
import re
from unittest import mock

import pytest

from cases.catalogue import Catalogue
from pytest_tfcompat import RoundTrip, RoundTripError, assert_roundtrip

FORMATS = {
    "save as .keras": "keras",
    "save as .h5": "h5",
    "use save_weights()": "weights",
    "use tf.train.Checkpoint": "checkpoint",
    "ship a SavedModel": "saved_model",
}
ARGUMENTS = {"unroll=True": ("unroll", True), "use_cudnn=False": ("use_cudnn", False)}


def pytest_configure(config):
    config.pluginmanager.register(Catalogue())


@pytest.fixture(autouse=True)
def _printed_fixes_work(monkeypatch):
    check, refuted = RoundTrip.check, []

    def check_and_apply(fixture, subject, inputs=None, **options):
        report = check(fixture, subject, inputs, **options)
        for failure in report.failures:
            fix = failure.diagnosis.fix if failure.diagnosis else ""
            for remedy in re.findall(r"(?:^|; or )([^;]+) \(tried: [^)]* passes\)", fix):
                try:
                    apply(remedy, failure, subject, inputs, options)
                except RoundTripError as error:
                    refuted.append(f"{remedy}:\n{error}")
        return report

    monkeypatch.setattr(RoundTrip, "check", check_and_apply)
    yield
    assert refuted == []


def apply(remedy, failure, subject, inputs, options):
    from pytest_tfcompat.formats import SavedModel, TFLite

    given = options["formats"] if isinstance(options.get("formats"), list) else []
    failed = [format for format in given if getattr(format, "name", None) == failure.format]
    format = failed[0] if failed else failure.format
    with contextlib.ExitStack() as stack:
        if remedy in FORMATS:
            format = FORMATS[remedy]
        elif "select_tf_ops=True" in remedy:
            format = TFLite(select_tf_ops=True)
        elif "input_signature=" in remedy:
            format = SavedModel(input_signature=[free_spec(subject, inputs)])
        else:
            name, value = ARGUMENTS[remedy.rpartition(" ")[2]]
            stack.enter_context(recurrent_layers_with(name, value, subject))
        rebuild = options.get("rebuild") if format in ("weights", "checkpoint") else None
        assert_roundtrip(subject, inputs, **{**options, "formats": [format], "rebuild": rebuild})


def free_spec(builder, inputs):
    import tensorflow as tf

    example = builder()[1] if inputs is None else inputs
    shape = [None] * example.ndim
    if example.ndim > 2:
        shape[-1] = example.shape[-1]  # With free channels, Keras 3 convolves through XLA.
    return tf.TensorSpec(shape, example.dtype)


@contextlib.contextmanager
def recurrent_layers_with(name, value, subject):
    """Gives the argument to the layers of a model, and to those that a builder makes."""
    from cases.support import keras

    def with_argument(construct):
        return lambda layer, *args, **kwargs: construct(layer, *args, **{**kwargs, name: value})

    with contextlib.ExitStack() as stack:
        for kind in (keras.layers.LSTM, keras.layers.GRU):
            stack.enter_context(mock.patch.object(kind, "__init__", with_argument(kind.__init__)))
        for layer in getattr(subject, "layers", ()):
            if isinstance(layer, keras.layers.RNN):
                stack.enter_context(mock.patch.dict(vars(layer), {name: value}))
        yield
