"""After a restart, a cyclical learning rate begins its first cycle again.

Symptom: no error. The rate of a resumed run falls back to its lowest value, wherever in the cycle
the run was stopped.

Cause: the callback counts batches in an attribute, which no file holds. The new callback counts
from zero, and overwrites the rate that was loaded with the optimizer.

Fix: write the count to a file after each epoch, and give it to the new callback. Or read it from
`optimizer.iterations`, which is saved.

Source: https://github.com/keras-team/keras-contrib/issues/546
"""

import functools
from pathlib import Path

import numpy as np
import pytest

from cases.support import keras

pytestmark = pytest.mark.tf_requires(tf=">=2.15")

HOURS = np.array([[1.0], [2.0], [3.0]], "float32")
MARKS = 2 * HOURS


class CyclicRate(keras.callbacks.Callback):
    """Goes from 0.01 up to 0.06 in five batches, and down again in five more."""

    def __init__(self, batches=0):
        super().__init__()
        self.batches = batches

    def set_rate(self):
        self.model.optimizer.learning_rate.assign(0.06 - 0.01 * abs(self.batches % 10 - 5))

    def on_train_begin(self, logs=None):
        self.set_rate()

    def on_train_batch_end(self, batch, logs=None):
        self.batches += 1
        self.set_rate()


class CyclicRateByIterations(CyclicRate):
    def on_train_begin(self, logs=None):
        self.batches = int(self.model.optimizer.iterations.numpy())
        self.set_rate()


def grader():
    model = keras.Sequential([keras.Input((1,)), keras.layers.Dense(1)])
    model.compile(keras.optimizers.SGD(0.01), "mean_squared_error")
    return model


def broken(folder):
    return [CyclicRate()]


def by_iterations(folder):
    return [CyclicRateByIterations()]


def fixed(folder):
    note = folder / "batches.txt"
    cycle = CyclicRate(int(note.read_text()) if note.exists() else 0)

    def write_note(epoch, logs):
        note.write_text(str(cycle.batches))

    return [cycle, keras.callbacks.LambdaCallback(on_epoch_end=write_note)]


@pytest.mark.parametrize(
    ("callbacks", "rate"), [(broken, 0.02), (by_iterations, 0.05), (fixed, 0.05)]
)
def test_the_rate_after_four_batches_is_that_after_one(tmp_path, callbacks, rate):
    model = grader()
    model.fit(HOURS, MARKS, epochs=3, callbacks=callbacks(tmp_path), verbose=0)
    model.save(str(tmp_path / "model.keras"))

    loaded = keras.models.load_model(str(tmp_path / "model.keras"))
    loaded.fit(HOURS, MARKS, initial_epoch=3, epochs=4, callbacks=callbacks(tmp_path), verbose=0)

    assert loaded.optimizer.learning_rate.numpy() == pytest.approx(rate)


@pytest.mark.tf_known_failure(
    reason="the count starts anew", match="CyclicRate.batches", diagnosis="callback-state-lost"
)
def test_plugin_names_the_cause(tf_roundtrip):
    callbacks = functools.partial(broken, Path())
    tf_roundtrip(grader, HOURS, targets=MARKS, formats="keras", callbacks=callbacks)


def test_plugin_passes_the_fixed_callbacks(tf_roundtrip, tmp_path):
    callbacks = functools.partial(fixed, tmp_path)
    tf_roundtrip(grader, HOURS, targets=MARKS, formats="keras", callbacks=callbacks)
