"""What `targets` asks for is checked, or is an error."""

from dataclasses import replace

import numpy as np
import pytest
import tensorflow as tf

from cases.support import NATIVE, registered
from pytest_tfcompat import UsageError
from pytest_tfcompat.checks import baseline
from pytest_tfcompat.pipeline.request import parse
from tests.models import FEATURES, around, keras, mlp

pytestmark = pytest.mark.tf_requires(tf=">=2.6")
layers = keras.layers
LABELS = FEATURES[:, :2]


def compiled(model):
    model.compile("sgd", "mean_squared_error")
    return model


def test_targets_that_no_format_uses_are_an_error(tf_roundtrip):
    model, options = compiled(mlp()), {"targets": LABELS, "formats": "frozen"}

    with pytest.raises(UsageError, match="none of these formats gives back a model that trains"):
        tf_roundtrip.check(model, FEATURES, **options)
    assert tf_roundtrip(model, FEATURES, allow="resume-not-checked", **options)


def test_a_seed_that_starts_anew_fails_only_a_model_that_draws(tf_roundtrip):
    def check(rate, **options):
        model = compiled(around(layers.Dropout(rate, seed=7), layers.Dense(2)))
        return tf_roundtrip.check(model, FEATURES, targets=LABELS, formats=NATIVE, **options)

    (failure,) = check(0.5).failures

    assert (failure.stage, failure.diagnosis) == ("resume", None)
    assert 'allow=["state-not-saved"]' in failure.message
    assert check(0.5, allow="state-not-saved")
    assert check(0.0)


def test_a_seed_that_nobody_gave_or_that_draws_nothing_does_not_fail(tf_roundtrip):
    idle = layers.Dropout(0.0, seed=1)
    parts = layers.RandomCrop(2, 2), layers.GlobalMaxPooling2D(), idle, layers.Dropout(0.5)
    model, images = (
        compiled(around(*parts, layers.Dense(2), shape=(3, 3, 1))),
        np.random.rand(3, 3, 3, 1),
    )

    assert tf_roundtrip(model, images, targets=LABELS, formats=NATIVE)


@registered
class Unseedable(layers.Layer):
    def call(self, x, training=False):
        return x * tf.numpy_function(draw, [], tf.float32) if training else x

    def compute_output_shape(self, shape):
        return shape


def draw():
    return np.float32(np.random.default_rng().uniform())


def test_a_baseline_is_judged_as_its_recording_was(tmp_path):
    model = compiled(around(layers.Dense(2), Unseedable()))
    asked = parse(targets=LABELS, formats=NATIVE)
    accepted = replace(asked, allow=["resume-not-checked"])
    folder = tmp_path / "kept" / "file" / "test"

    assert baseline.write(folder, "test", model, FEATURES, accepted, tmp_path)

    (result,) = baseline.check(folder, model, asked, tmp_path, str).unchecked
    assert "random in ways that no seed controls" in result.message


def test_a_recurrent_state_that_is_not_saved_fails_a_resumed_run(tf_roundtrip):
    model = compiled(around(layers.SimpleRNN(2, stateful=True), shape=(4, 1), batch_size=3))
    model(FEATURES[..., None])

    report = tf_roundtrip.check(model, FEATURES[..., None], targets=LABELS, formats=NATIVE)

    assert "the loaded one will start from zero" in report.failures[0].message


class Branches(keras.Model):
    def __init__(self, reads_both):
        super().__init__()
        self.dense, self.reads_both = layers.Dense(2), reads_both
        self.gate = self.add_weight(name="gate", shape=(), initializer="ones")

    def call(self, x):
        return self.dense(x * tf.round(self.gate) if self.reads_both else x)


def test_a_variable_without_a_gradient_fails_if_the_forward_pass_reads_it(tf_train_step):
    (failure,) = tf_train_step.check(compiled(Branches(True)), FEATURES, LABELS).failures
    (warning,) = tf_train_step(compiled(Branches(False)), FEATURES, LABELS).warnings

    assert (failure.diagnosis.id, warning.id) == ("no-gradient", "no-gradient")
    assert tf_train_step(compiled(Branches(True)), FEATURES, LABELS, allow="no-gradient")


@pytest.mark.parametrize("reads", [True, False])
def test_so_it_is_for_the_loss_of_a_graph(tf_train_step, reads):
    with tf.Graph().as_default():
        weight, gate = tf.compat.v1.Variable(1.0), tf.compat.v1.Variable(1.0, name="gate")
        loss = weight * tf.round(gate) if reads else weight * 2.0

    report = tf_train_step.check(loss)

    assert (len(report.failures), len(report.warnings)) == ((1, 0) if reads else (0, 1))


class Supervised(keras.Model):
    def __init__(self):
        super().__init__()
        self.dense = layers.Dense(2)

    def call(self, x):
        return self.dense(x)

    def train_step(self, data):
        x, y = data
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean((self(x) - y) ** 2)
        weights = self.trainable_weights
        self.optimizer.apply_gradients(zip(tape.gradient(loss, weights), weights))
        return {"loss": loss}


@pytest.mark.parametrize("build", [mlp, Supervised])
def test_forgotten_targets_are_misuse(tf_train_step, build):
    with pytest.raises(UsageError, match="needs targets"):
        tf_train_step.check(compiled(build()), FEATURES)


class Miscounts(Supervised):
    def train_step(self, data):
        return super().train_step((data, np.zeros((5, 5), "float32")))


def test_a_step_that_fails_whatever_the_targets_is_a_failure(tf_train_step):
    assert tf_train_step.check(compiled(Miscounts()), FEATURES).failures
