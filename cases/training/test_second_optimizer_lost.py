"""A model whose own `compile()` takes two optimizers cannot train after loading.

Symptom: the loaded model predicts the same, and `fit` says that it must be compiled first. GANs are
commonly written so.

Cause: the file records only what Keras's `compile()` was given, so loading has no optimizers to
pass to the model's own.

Fix: make and build the optimizers in the constructor, and write a `compile_from_config()`.

Source: https://github.com/keras-team/keras/issues/10806 asks how to keep a GAN's optimizers.
"""

import numpy as np
import pytest
import tensorflow as tf

from cases.support import KERAS_3, KERAS_3_3, KERAS_3_8, keras, registered

pytestmark = pytest.mark.tf_requires(tf=">=2.15")

ROWS = np.linspace(-1, 2, 12, dtype="float32").reshape(4, 3)
TARGETS = np.array([[1], [0], [-2], [3]], "float32")


class TwoRates(keras.Model):
    """Trains its kernel and its bias with an optimizer each."""

    def __init__(self, **kwargs):
        super().__init__(**kwargs)
        self.dense = keras.layers.Dense(1)
        self.dense.build((None, 3))

    def call(self, rows):
        return self.dense(rows)

    def train_step(self, batch):
        kernel, bias = self.dense.kernel, self.dense.bias
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean((self(batch[0]) - batch[1]) ** 2)
        of_kernel, of_bias = tape.gradient(loss, [kernel, bias])
        self.bias_optimizer.apply_gradients([(of_bias, bias)])
        self.kernel_optimizer.apply_gradients([(of_kernel, kernel)])
        return {"loss": loss}


@registered
class GivenInCompile(TwoRates):
    def compile(self, kernel_optimizer, bias_optimizer):
        super().compile()
        self.kernel_optimizer, self.bias_optimizer = kernel_optimizer, bias_optimizer


@registered
class MadeInConstructor(TwoRates):
    def __init__(self, **kwargs):
        super().__init__(**kwargs)
        self.kernel_optimizer = keras.optimizers.SGD(0.1)
        self.kernel_optimizer.build([self.dense.kernel])
        self.bias_optimizer = keras.optimizers.SGD(0.2)
        self.bias_optimizer.build([self.dense.bias])

    def compile_from_config(self, config):
        self.compile()


def compiled(model, *optimizers):
    model(ROWS)
    model.compile(*optimizers)
    return model, ROWS


def broken():
    return compiled(GivenInCompile(), keras.optimizers.SGD(0.1), keras.optimizers.SGD(0.2))


def fixed():
    return compiled(MadeInConstructor())


def test_the_loaded_model_cannot_take_a_step(tmp_path):
    model, rows = broken()
    model.save(tmp_path / "model.keras")
    loaded = keras.models.load_model(tmp_path / "model.keras")

    np.testing.assert_array_equal(loaded(rows), model(rows))
    error, words = ValueError if KERAS_3 else RuntimeError, "You must .*compile"
    if KERAS_3_3:  # It takes the model for compiled.
        error, words = AttributeError, "no attribute '_loss_tracker'"
    elif KERAS_3_8:  # It does so too, and gets as far as the step.
        error, words = AttributeError, "no attribute 'bias_optimizer'"
    with pytest.raises(error, match=words):
        loaded.fit(rows, TARGETS, verbose=0)


@pytest.mark.tf_known_failure(
    "keras", reason="no optimizers", stage="resume", diagnosis="compile-state-lost"
)
def test_plugin_names_the_cause(tf_roundtrip):
    tf_roundtrip(broken, formats=["keras"], targets=TARGETS)


def test_plugin_passes_the_fixed_model(tf_roundtrip):
    tf_roundtrip(fixed, formats=["keras"], targets=TARGETS)
