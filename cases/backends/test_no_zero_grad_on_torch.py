"""A `train_step` on PyTorch that never calls `zero_grad`.

Symptom: no error, but the loss swings and does not settle.

Cause: `backward` adds to each parameter's `grad`, and Keras's optimizers do not clear it. So each
step applies the sum of all gradients so far.

Fix: call `self.zero_grad()` before `backward`. `self.optimizer.zero_grad()`, the habit from plain
PyTorch, does not exist on an optimizer of Keras.

Source: https://github.com/fchollet/deep-learning-with-python-notebooks/issues/293
"""

import os

import numpy as np
import pytest

from cases.support import keras

pytestmark = pytest.mark.skipif(
    os.environ.get("KERAS_BACKEND") != "torch", reason="starts on PyTorch: tox -e tf2.22-torch"
)
X = np.array([[1.0], [-1.0]], "float32")
Y = 2 * X


class Broken(keras.Sequential):
    def train_step(self, data):
        x, y = data
        loss = self.compute_loss(y=y, y_pred=self(x, training=True))
        loss.backward()
        weights = self.trainable_weights
        self.optimizer.apply([weight.value.grad for weight in weights], weights)
        (tracker,) = self.metrics
        tracker.update_state(loss)
        return {"loss": tracker.result()}


class Fixed(Broken):
    def train_step(self, data):
        self.zero_grad()
        return super().train_step(data)


def compiled(cls):
    model = cls([keras.Input((1,)), keras.layers.Dense(1, kernel_initializer="zeros")])
    model.compile(keras.optimizers.SGD(0.1), "mean_squared_error")
    return model


def late_losses(cls):
    return compiled(cls).fit(X, Y, epochs=30, verbose=0).history["loss"][20:]


def test_the_loss_does_not_settle():
    assert max(late_losses(Broken)) > 1
    assert max(late_losses(Fixed)) < 0.01


def test_the_optimizer_cannot_clear_the_gradients():
    assert not hasattr(compiled(Broken).optimizer, "zero_grad")


@pytest.mark.tf_known_failure(reason="no zero_grad", diagnosis="stale-gradient", match="kernel")
def test_plugin_names_the_weights(tf_train_step):
    tf_train_step(compiled(Broken), X, Y)


def test_clearing_the_gradients_passes(tf_train_step):
    assert tf_train_step(compiled(Fixed), X, Y).warnings == []
