"""`load_in` with a backend of Keras, for a model that is made on TensorFlow."""

import importlib.util
import os
import sys
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

from cases.backends.other_side import chain, needs, on_each, signed
from cases.support import keras, registered
from pytest_tfcompat import UsageError
from pytest_tfcompat.isolation import interpreter, template
from pytest_tfcompat.pipeline import request
from tests.models import mlp

on_keras_3 = pytest.mark.tf_requires(keras=">=3.16")
layers = keras.layers
WORDS = np.array([[1, 2, 3, 0, 0], [4, 0, 0, 0, 0], [1, 4, 2, 2, 3]], "int32")
TARGETS = signed(3, 2)


@pytest.mark.tf_requires(keras="<3")
@pytest.mark.parametrize("name", ["jax", "tensorflow"])
def test_keras_2_has_no_backends(tf_roundtrip, name):
    with pytest.raises(UsageError, match=r"load_in: .* names a backend of Keras 3, and .*Keras 2"):
        tf_roundtrip(mlp, load_in=name)


@on_keras_3
@pytest.mark.skipif(bool(importlib.util.find_spec("torch")), reason="needs PyTorch to be missing")
def test_a_backend_that_is_not_installed_is_named(tf_roundtrip, tmp_path, monkeypatch):
    (tmp_path / "torch").mkdir()
    monkeypatch.syspath_prepend(tmp_path)

    with pytest.raises(UsageError, match=r"torch backend is not installed .*pip install torch"):
        tf_roundtrip(mlp, load_in=" PyTorch")


@pytest.fixture
def own_templates(monkeypatch):
    """The templates of earlier tests are out of reach, and live on for later ones."""
    monkeypatch.setattr(template, "_templates", {})
    yield
    template.close_all()


@on_keras_3
@pytest.mark.usefixtures("own_templates")
def test_a_backend_that_does_not_start_fails_no_model(tf_roundtrip, tmp_path, monkeypatch):
    (tmp_path / "torch.py").write_text("raise ImportError('built for another Python')")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))

    with pytest.raises(UsageError, match=r"did not start on torch: .*built for another Python"):
        tf_roundtrip(mlp, formats="keras", load_in="torch")


@on_keras_3
@pytest.mark.usefixtures("own_templates")
def test_a_backend_has_this_pythons_libraries_and_its_own_template(monkeypatch, tmp_path):
    (tmp_path / "TensorFlow").mkdir()
    monkeypatch.chdir(tmp_path)
    found, own = interpreter.find("TensorFlow"), interpreter.Interpreter()

    assert found.python == sys.executable
    assert found.setting()["path"] == own.setting()["path"]
    assert found.environment().get("PYTHONPATH") == own.environment().get("PYTHONPATH")
    if found.can_fork:
        assert template.template_for(found) is not template.template_for(own)


def compiled(inputs, *inner):
    model, inputs = chain(inputs, *inner)
    model.compile("adam", "mse", metrics=["mae"])
    return model, inputs


def normalised():
    return compiled(
        signed(3, 4), layers.Dense(3, "tanh"), layers.BatchNormalization(), layers.Dense(2)
    )


def with_dropout():
    return compiled(signed(3, 4), layers.Dense(8), layers.Dropout(0.5), layers.Dense(2))


def recurrent():
    return compiled(WORDS, layers.Embedding(9, 3, mask_zero=True), layers.LSTM(2))


@on_keras_3
@on_each
@pytest.mark.parametrize("build", [normalised, with_dropout, recurrent])
def test_a_sound_model_passes_and_trains_on(tf_roundtrip, backend, build):
    report = tf_roundtrip(build, targets=TARGETS, formats="keras", load_in=backend)

    assert [result.status for result in report.results] == ["passed"]
    assert report.warnings == []


@on_keras_3
@needs("torch")
def test_the_formats_that_only_tensorflow_runs_are_skipped(tf_roundtrip):
    formats = ["h5", "weights", "saved_model", "checkpoint"]

    report = tf_roundtrip(mlp, formats=formats, load_in="torch")

    assert [result.status for result in report.results] == ["passed"] * 2 + ["skipped"] * 2
    assert "torch backend runs no such file" in report.results[-1].message


@registered
class AddsPositives(layers.Layer):
    def call(self, x):
        return x + keras.ops.sum(x[x > 0])

    def compute_output_shape(self, shape):
        return shape


@registered
def tf_relu(x):
    return tf.nn.relu(x)


@registered
class Taped(keras.Model):
    def __init__(self, **kwargs):
        super().__init__(**kwargs)
        self.dense = layers.Dense(2)

    def call(self, x):
        return self.dense(x)

    def train_step(self, data):
        x, y = data
        with tf.GradientTape() as tape:
            loss = self.compute_loss(y=y, y_pred=self(x))
        self.optimizer.apply(tape.gradient(loss, self.trainable_weights), self.trainable_weights)
        return {"loss": loss}


def only_failure(report):
    (failure,) = report.failures
    assert failure.diagnosis.proved
    assert "script:" not in failure.message
    return f"{failure.diagnosis.id}: {failure.diagnosis.cause}"


@on_keras_3
@needs("jax")
def test_a_shape_that_depends_on_values_is_not_blamed_on_tf_ops(tf_roundtrip):
    report = tf_roundtrip.check(
        *chain(signed(3, 4), AddsPositives()), formats="keras", load_in="jax"
    )

    assert "code: AddsPositives.call() takes a shape or a branch" in only_failure(report)


@on_keras_3
@on_each
def test_a_function_with_tf_ops_is_named(tf_roundtrip, backend):
    model, x = chain(signed(3, 4), layers.Dense(2, tf_relu))

    report = tf_roundtrip.check(model, x, formats="keras", load_in=backend)

    assert "code: tf_relu() hands a tensor" in only_failure(report)


@on_keras_3
@on_each
def test_a_step_with_a_gradient_tape_is_named(tf_roundtrip, backend):
    model, x = Taped(), signed(3, 4)
    model(x)
    model.compile("adam", "mse")

    report = tf_roundtrip.check(model, x, targets=TARGETS, formats="keras", load_in=backend)

    assert "the train_step() of Taped is written for TensorFlow" in only_failure(report)


@on_keras_3
@on_each
def test_a_model_of_strings_is_named(tf_roundtrip, backend):
    lookup = layers.StringLookup(vocabulary=["a", "b"])
    model = keras.Sequential([keras.Input((1,), dtype="string"), lookup, layers.Embedding(3, 2)])

    report = tf_roundtrip.check(model, np.array([["a"], ["c"]]), formats="keras", load_in=backend)

    assert "other-backend: the model takes strings" in only_failure(report)


@registered
class Forgets(layers.Layer):
    def __init__(self, factor=1.0, **kwargs):
        super().__init__(**kwargs)
        self.factor = factor

    def call(self, x):
        return self.factor * x

    def get_config(self):
        return {"name": self.name}


@on_keras_3
@on_each
def test_a_fault_of_the_file_is_not_blamed_on_the_backend(tf_roundtrip, backend):
    report = tf_roundtrip.check(
        *chain(signed(3, 4), Forgets(3.0)), formats="keras", load_in=backend
    )

    assert report.failures[0].diagnosis.id == "config-drops-argument"


@on_keras_3
@needs("torch")
def test_a_file_is_compared_across_backends(tf_roundtrip, tmp_path):
    model, x = chain(signed(3, 6, 6, 1), layers.Resizing(9, 9, "bicubic"))
    file = tmp_path / "model.keras"
    model.save(file)

    with pytest.raises(AssertionError, match=r"possibly \w+ \(Resizing\) .*\[other-backend\]"):
        tf_roundtrip.matches(file, file, x, reference_in="tensorflow", load_in="torch")


@registered
class ReversedOffTensorFlow(layers.Layer):
    def call(self, x):
        if keras.backend.backend() == "tensorflow":
            return x
        return 2 * keras.ops.stop_gradient(x) - x


def reversed_after_embedding():
    stack = layers.Embedding(9, 3), layers.Flatten(), layers.Dense(2), ReversedOffTensorFlow()
    return compiled(WORDS, *stack)


@on_keras_3
@on_each
def test_an_embedding_excuses_no_other_weight(tf_roundtrip, backend):
    options = {"targets": TARGETS, "formats": "keras", "load_in": backend}

    (failure,) = tf_roundtrip.check(reversed_after_embedding, **options).failures

    assert "step" in failure.message


def test_a_path_is_never_a_backend():
    assert request.interpreters([Path("./jax"), "jax"]) == [os.path.join(".", "jax"), "jax"]
