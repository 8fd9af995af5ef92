"""Keras 3 on JAX and PyTorch. `KERAS_BACKEND` chooses, as in `tox -e tf2.22-jax`."""

import os
import types

import numpy as np
import pytest

from pytest_tfcompat import Call, Format, UsageError
from pytest_tfcompat.cli import main

BACKEND = os.environ.get("KERAS_BACKEND", "tensorflow")
if BACKEND == "tensorflow":
    pytest.skip("needs KERAS_BACKEND=jax or torch", allow_module_level=True)

import keras  # noqa: E402

torch = pytest.importorskip("torch") if BACKEND == "torch" else None
layers = keras.layers
KERAS_FORMATS = ["keras", "h5", "weights"]
EXPORTS = ["saved_model", "tflite"] if BACKEND == "jax" else []


def stack(*inner, shape=(4,), dtype="float32"):
    keras.utils.set_random_seed(0)
    return keras.Sequential([keras.Input(shape, dtype=dtype), *inner])


def mlp():
    return stack(layers.Dense(3, "tanh", kernel_constraint="max_norm"), layers.Dense(2))


def images():
    inner = layers.Conv2D(2, 3), layers.BatchNormalization(), layers.Flatten()
    return stack(*inner, shape=(6, 6, 1))


def words():
    return stack(
        layers.Embedding(9, 3, mask_zero=True),
        layers.GRU(2, dropout=0.5),
        shape=(5,),
        dtype="int32",
    )


def half():
    return stack(layers.Dense(8, dtype="mixed_bfloat16"))


def normalised():
    layer = layers.Normalization()
    layer.adapt(np.random.RandomState(0).rand(8, 4))
    return stack(layer, layers.Dense(2))


@pytest.mark.parametrize("build", [mlp, images, words, half, normalised])
def test_a_sound_model_passes_and_is_left_as_it_was(tf_roundtrip, build):
    model = build()
    before = model.get_weights()

    report = tf_roundtrip(model, formats=KERAS_FORMATS + EXPORTS * (build in (mlp, images)))

    assert {one.status for one in report.results} == {"passed"}
    is_exported = "saved_model" in [result.format for result in report.results]
    assert [warning.id for warning in report.warnings] == ["needs-xla"] * is_exported
    assert all(map(np.array_equal, before, model.get_weights()))


def test_a_single_layer_passes(tf_roundtrip):
    assert tf_roundtrip(layers.LayerNormalization(), np.random.RandomState(0).rand(3, 4))


class Cell(layers.Layer):
    def build(self, shape):
        self.gain = self.add_weight(shape=(4,))

    def call(self, x, states):
        y = keras.ops.tanh(self.gain * x + states[0])
        return y, [y]


class OneSize(layers.Layer):
    def build(self, shape):
        self.steps = self.add_weight(shape=shape)

    def call(self, x):
        return x * keras.ops.broadcast_to(self.steps, keras.ops.shape(x))


ROWS = np.random.RandomState(0).rand(3, 4).astype("float32")


@pytest.mark.skipif(BACKEND != "jax", reason="needs a backend that exports")
@pytest.mark.parametrize(("layer", "inputs"), [(Cell, Call(ROWS, [-ROWS])), (OneSize, ROWS)])
def test_a_single_layer_is_exported_as_on_tensorflow(tf_roundtrip, layer, inputs):
    (result,) = tf_roundtrip(layer(), inputs, formats="saved_model").results

    assert result.status == "passed"


@keras.saving.register_keras_serializable()
class Untracked(layers.Layer):
    def build(self, shape):
        if BACKEND == "torch":
            self.gain = torch.nn.Parameter(torch.ones(4))
        else:
            self.held = types.SimpleNamespace(gain=keras.Variable(np.ones(4, "float32")))

    def call(self, x):
        return x * (self.gain if BACKEND == "torch" else self.held.gain)


def test_a_weight_that_keras_does_not_track_fails(tf_roundtrip):
    assert tf_roundtrip.check(stack(Untracked()), formats="keras").failures


@keras.saving.register_keras_serializable()
class TorchNorm(layers.Layer):
    def __init__(self, **kwargs):
        super().__init__(**kwargs)
        self.norm = layers.TorchModuleWrapper(torch.nn.BatchNorm1d(4))

    def compute_output_shape(self, shape):
        return shape

    def call(self, x, training=False):
        return self.norm(x, training=training)


@pytest.mark.skipif(BACKEND != "torch", reason="needs the torch backend")
def test_a_torch_modules_buffers_are_left_as_they_were(tf_roundtrip):
    layer = TorchNorm()

    assert tf_roundtrip(stack(layer), formats="keras")
    assert not layer.norm.module.running_mean.any()


class SavesNothing(Format):
    name = "nothing"

    def save(self, model, folder):
        pass

    def load(self, folder):
        return mlp()


def test_a_format_that_saves_nothing_fails(tf_roundtrip):
    assert tf_roundtrip.check(mlp, formats=SavesNothing()).failures


@keras.saving.register_keras_serializable()
class Forgets(layers.Layer):
    def __init__(self, slope=0.0, rate=0.0, **kwargs):
        super().__init__(**kwargs)
        self.slope, self.rate, self.drop = slope, rate, layers.Dropout(rate)

    def call(self, x, training=False):
        assert keras.backend.backend() == BACKEND
        return self.drop(keras.ops.where(x < 0, self.slope * x, x), training=training)

    def get_config(self):
        return {"name": self.name}


@pytest.mark.parametrize("argument", ["slope", "rate"])
def test_a_lost_argument_fails_and_is_named(tf_roundtrip, argument):
    (failure,) = tf_roundtrip.check(stack(Forgets(**{argument: 0.5})), formats="keras").failures

    assert repr(argument) in failure.diagnosis.cause


def test_the_again_command_uses_the_same_backend(tf_roundtrip, monkeypatch, capsys):
    (failure,) = tf_roundtrip.check(stack(Forgets(slope=0.5)), formats="keras").failures
    monkeypatch.delenv("KERAS_BACKEND")

    assert main(["verify", failure.message.rpartition(" verify ")[2]]) == 1
    assert "the output differs" in capsys.readouterr().out


def test_a_default_format_that_cannot_apply_is_skipped_with_the_reason(tf_roundtrip):
    results = {one.format: one for one in tf_roundtrip(mlp).results}

    assert results["frozen"].status == "skipped"
    assert BACKEND in results["frozen"].message
    assert results["saved_model"].status == ("passed" if EXPORTS else "skipped")


@pytest.mark.parametrize("name", ["frozen", "checkpoint"])
def test_what_needs_tensorflow_is_refused(tf_roundtrip, name):
    with pytest.raises(UsageError, match=f"TensorFlow backend, and this is {BACKEND}"):
        tf_roundtrip(mlp, formats=name)


@pytest.mark.parametrize("build", [images, words])
def test_a_sound_model_passes_on_tensorflow(tf_roundtrip, build):
    (result,) = tf_roundtrip(build, formats="keras", load_in="tensorflow").results

    assert result.status == "passed"
