"""After each restart, a dropout layer with a seed drops the same units again.

Symptom: no error. Dropout has a seed, and still a resumed run parts from one that is left alone.

Cause: the file holds the seed, and not how far its stream has advanced. In Keras 3 that is the
state of a seed generator, which is no weight. In Keras 2 it is inside the random op.

Fix: draw each mask with a stateless op, from a count that is a weight.

Source: https://github.com/keras-team/keras/issues/19796
"""

import numpy as np
import pytest
import tensorflow as tf

from cases.support import keras, registered

pytestmark = pytest.mark.tf_requires(tf=">=2.15", keras="!=3.3.*,!=3.8.*")

FEATURES = np.linspace(-2, 2, 12, dtype="float32").reshape(3, 4)
TARGETS = np.array([[0.5, -1], [1, 0], [-0.5, 2]], "float32")


@registered
class CountedDropout(keras.layers.Layer):
    def build(self, input_shape):
        self.draws = self.add_weight(name="draws", shape=(), initializer="zeros", trainable=False)

    def call(self, units, training=False):
        if not training:
            return units
        seed = tf.stack([7, tf.cast(self.draws, tf.int32)])
        self.draws.assign_add(1.0)
        is_kept = tf.random.stateless_uniform(tf.shape(units), seed) < 0.5
        return 2 * units * tf.cast(is_kept, units.dtype)


def regressor(dropout):
    hidden, last = keras.layers.Dense(8, "tanh"), keras.layers.Dense(2)
    model = keras.Sequential([keras.Input((4,)), hidden, dropout, last])
    model.compile(keras.optimizers.SGD(0.05), "mean_squared_error")
    return model


def broken():
    return regressor(keras.layers.Dropout(0.5, seed=7))


def fixed():
    return regressor(CountedDropout())


def three_losses(model):
    return model.fit(FEATURES, TARGETS, epochs=3, shuffle=False, verbose=0).history["loss"]


def reloaded(model, path):
    model.save(str(path))
    return keras.models.load_model(str(path))


@pytest.mark.parametrize(("build", "goes_on"), [(broken, False), (fixed, True)])
def test_each_restart_repeats_the_masks(tmp_path, build, goes_on):
    model = build()
    model.optimizer.learning_rate.assign(0.0)  # Only the mask now changes the loss.
    model = reloaded(model, tmp_path / "first.keras")
    first = three_losses(model)
    resumed = reloaded(model, tmp_path / "second.keras")

    following = three_losses(model)

    assert following != pytest.approx(first)
    assert three_losses(resumed) == pytest.approx(following if goes_on else first)


@pytest.mark.tf_known_failure(reason="the stream is not saved", match="seed of .* starts anew")
def test_plugin_names_the_cause(tf_roundtrip):
    tf_roundtrip(broken, FEATURES, targets=TARGETS, formats="keras")


def test_plugin_passes_the_counted_dropout(tf_roundtrip):
    tf_roundtrip(fixed, FEATURES, targets=TARGETS, formats="keras")
