"""A model with its own `train_step`, loaded from a SavedModel, trains by the stock step.

Symptom: no error, and the same predictions. But `fit` no longer runs the model's `train_step`.

Cause: a Keras 2 SavedModel holds traces of `call`. Without the class, `load_model` makes a stand-in
from them, which inherits `Model.train_step`. It also makes the optimizer anew. The plugin gives
that as the cause, and names the class only in its proof.

Fix: resume from a `.keras` file, which is loaded through the class. To restore the optimizer from
a checkpoint does not bring the step back.

Source: https://github.com/tensorflow/tensorflow/issues/38103
"""

import numpy as np
import pytest
import tensorflow as tf

from cases.support import export, keras

pytestmark = pytest.mark.tf_requires(tf=">=2.15", keras="2")

HOURS = np.array([[1.0], [2.0], [3.0]], "float32")
MARKS = 10 * HOURS
RATE = 0.01


class SignDescent(keras.Model):
    """Moves each weight by the learning rate, however large its gradient is."""

    def __init__(self, **kwargs):
        super().__init__(**kwargs)
        self.dense = keras.layers.Dense(1)

    def call(self, hours):
        return self.dense(hours)

    def train_step(self, data):
        hours, marks = data
        with tf.GradientTape() as tape:
            loss = self.compute_loss(hours, marks, self(hours, training=True))
        gradients = tape.gradient(loss, self.trainable_variables)
        self.optimizer.apply_gradients(zip(map(tf.sign, gradients), self.trainable_variables))
        return {"loss": loss}


def grader():
    model = SignDescent()
    model(HOURS)
    model.compile(keras.optimizers.SGD(RATE), "mean_squared_error")
    return model


def from_saved_model(model, folder):
    export(model, folder / "model")
    return keras.models.load_model(str(folder / "model"))


def with_optimizer_from_checkpoint(model, folder):
    path = tf.train.Checkpoint(optimizer=model.optimizer).write(str(folder / "optimizer"))
    loaded = from_saved_model(model, folder)
    tf.train.Checkpoint(optimizer=loaded.optimizer).read(path).expect_partial()
    return loaded


def from_archive(model, folder):
    model.save(str(folder / "model.keras"))
    return keras.models.load_model(str(folder / "model.keras"))


def steps_by_sign(model):
    before = model.get_weights()[0].item()
    model.fit(HOURS, MARKS, verbose=0)
    return model.get_weights()[0].item() - before == pytest.approx(RATE, rel=1e-3)


@pytest.mark.parametrize(
    ("reload", "is_kept"),
    [(from_saved_model, False), (with_optimizer_from_checkpoint, False), (from_archive, True)],
)
def test_the_stock_step_takes_over(tmp_path, reload, is_kept):
    model = grader()
    assert steps_by_sign(model)

    loaded = reload(model, tmp_path)

    np.testing.assert_array_equal(loaded(HOURS), model(HOURS))
    assert steps_by_sign(loaded) == is_kept


@pytest.mark.tf_known_failure(
    reason="a stand-in is loaded",
    stage="resume",
    match="SignDescent is in custom_objects",
    diagnosis="optimizer-not-revived",
)
def test_plugin_names_the_optimizer_and_the_class(tf_roundtrip):
    tf_roundtrip(grader, HOURS, targets=MARKS, formats="keras_saved_model")


def test_plugin_passes_the_archive(tf_roundtrip):
    tf_roundtrip(grader, HOURS, targets=MARKS, formats="keras")
