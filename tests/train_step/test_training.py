"""Sound training raises no alarm. The faults are in `cases/`."""

import numpy as np
import pytest
import tensorflow as tf

from cases.support import NATIVE
from pytest_tfcompat import UsageError
from tests import trainers
from tests.models import keras, mlp
from tests.trainers import X, Y

pytestmark = pytest.mark.tf_requires(tf=">=2.6")

# True of a GAN and a VAE, which are only ever trained.
NEVER_EVALUATED = {"missing-test-step", "missing-call"}


@pytest.mark.parametrize("build", [*trainers.WITH_KERAS_STEPS, *trainers.WITH_OWN_STEPS])
def test_sound_training_passes(tf_train_step, build):
    model, inputs, targets = build()

    report = tf_train_step(model, inputs, targets)

    assert {one.id for one in report.warnings} == (NEVER_EVALUATED if targets is None else set())


@pytest.mark.parametrize("build", [trainers.dropout, trainers.own_steps])
def test_sample_weights_come_from_an_argument_or_a_dataset(tf_train_step, build):
    model, weights = build()[0], np.linspace(0, 2, len(X), dtype="float32")

    assert tf_train_step(model, X, Y, sample_weight=weights)
    assert tf_train_step(model, tf.data.Dataset.from_tensor_slices((X, Y, weights)).batch(4))


@pytest.mark.parametrize("build", trainers.WITH_KERAS_STEPS)
def test_sound_training_resumes(tf_roundtrip, build):
    model, inputs, targets = build()

    assert tf_roundtrip(model, inputs, targets=targets, formats=NATIVE).warnings == []


def test_an_untrained_head_without_a_loss_fails_and_can_be_allowed(tf_train_step):
    x = keras.Input((4,))
    model = keras.Model(x, [keras.layers.Dense(2, name=name)(x) for name in ("used", "spare")])
    model.compile("sgd", ["mean_squared_error", None])

    (failure,) = tf_train_step.check(model, X, [Y, Y]).failures

    assert failure.diagnosis.id == "no-gradient"
    assert "spare/kernel" in failure.message
    assert tf_train_step(model, X, [Y, Y], allow="No_Gradient").warnings == []


def test_misuse(tf_train_step):
    with pytest.raises(UsageError, match="call compile"):
        tf_train_step.check(mlp(), X, Y)
    with pytest.raises(UsageError, match="the model rejects its inputs"):
        tf_train_step.check(trainers.dropout()[0], Y, Y)
    with pytest.raises(UsageError, match="unknown id 'all'"):
        tf_train_step.check(trainers.dropout()[0], X, Y, allow="all")


@pytest.mark.parametrize("build", [trainers.dropout, trainers.loss_scaled])
def test_one_check_leaves_the_model_fit_for_the_next(tf_train_step, tf_roundtrip, build):
    model, inputs, targets = build()

    for _ in range(2):
        assert tf_train_step(model, inputs, targets)
        assert tf_roundtrip(model, inputs, targets=targets)


class SkipsBadSteps(keras.Sequential):
    @tf.function
    def train_step(self, data):
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean(tf.square(self(data[0]) - data[1]))
        weights = self.trainable_weights
        self.optimizer.apply_gradients(zip(tape.gradient(loss, weights), weights))
        if not tf.math.is_finite(loss):
            loss = 0.0
        return {"loss": loss}


@pytest.mark.tf_requires(tf=">=2.15")
@pytest.mark.parametrize("jit_compile", [False, True])
def test_python_control_flow_is_converted_where_fit_converts_it(tf_train_step, jit_compile):
    x = np.random.RandomState(0).rand(3, 4).astype("float32")
    model = SkipsBadSteps([keras.Input((4,)), keras.layers.Dense(4)])
    model.compile("sgd", "mse", jit_compile=jit_compile)

    assert tf_train_step(model, x, x)
    model.fit(x, x, verbose=0)


class LogsItsOwnWay(keras.Sequential):
    def train_step(self, data):
        return {**super().train_step(data), "Aux_Loss": tf.constant(np.nan)}


@pytest.mark.tf_requires(tf=">=2.15")
def test_a_loss_that_is_nan_fails_under_any_letter_case(tf_train_step):
    model = LogsItsOwnWay([keras.Input((4,)), keras.layers.Dense(4)])
    model.compile("sgd", "mse")

    report = tf_train_step.check(model, X, X)

    assert "non-finite" in [failure.diagnosis.id for failure in report.failures]
