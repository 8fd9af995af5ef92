"""A pruned model is saved without its pruning wrappers, and the file has no zeros.

Symptom: no error. The small model answers differently from the one that was evaluated.

Cause: a wrapper applies its mask at the start of each call, and each step of the optimizer fills
the zeros in again. The kernel was copied between the two.

Fix: apply the masks, or call the model once, before stripping it.

Source: `PruneLowMagnitude.call` in tensorflow-model-optimization 0.7.5.
"""

import numpy as np
import pytest

from cases.support import NATIVE_FILE, keras
from pytest_tfcompat import Format

pytestmark = pytest.mark.tf_requires(tf=">=2.13")

X, Y = np.array([[1.0, 2.0], [3.0, -1.0]], "float32"), np.ones((2, 2), "float32")


class Pruned(keras.layers.Layer):
    def build(self, shape):
        self.kernel = self.add_weight(name="kernel", shape=(2, 2))
        self.mask = self.add_weight(
            name="mask", shape=(2, 2), initializer="identity", trainable=False
        )

    def call(self, x):
        self.kernel.assign(self.kernel * self.mask)
        return x @ self.kernel


def strip(model):
    small = keras.Sequential([keras.Input((2,)), keras.layers.Dense(2, use_bias=False)])
    small.set_weights([model.layers[0].kernel.numpy()])
    return small


class Stripped(Format):
    name = "stripped"

    def save(self, model, folder):
        strip(model).save(str(folder / NATIVE_FILE))

    def load(self, folder):
        return keras.models.load_model(str(folder / NATIVE_FILE))


def broken():
    model = keras.Sequential([keras.Input((2,)), Pruned()])
    model.compile(keras.optimizers.SGD(0.1), "mean_squared_error")
    model.train_on_batch(X, Y)
    return model


def fixed():
    model = broken()
    model(X)
    return model


@pytest.mark.parametrize(("build", "zeros"), [(broken, 0), (fixed, 2)])
def test_the_stripped_kernel_is_dense(build, zeros):
    (kernel,) = strip(build()).get_weights()

    assert (kernel == 0).sum() == zeros


@pytest.mark.tf_known_failure(reason="not masked", match="kernel", diagnosis="weight-set-by-call")
def test_plugin_names_the_cause(tf_roundtrip):
    tf_roundtrip(broken, X, formats=Stripped(), allow="weights")


def test_plugin_passes_the_masked_model_though_it_moves_the_weights(tf_roundtrip):
    tf_roundtrip(fixed, X, formats=Stripped(), allow="weights")
