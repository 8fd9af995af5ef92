"""A resumed run lowers its learning rate later than one that is left alone.

Symptom: no error. `ReduceLROnPlateau` waits out its whole patience again after each restart, so a
run that is stopped often never lowers its rate.

Cause: the callback keeps the best loss and the count of bad epochs in attributes. The model's file
holds the rate, and neither of those.

Fix: write them to a file after each epoch, and set them after the callback's `on_train_begin`. To
set them only when the callback is made does not work, since that method resets the count.

Source: https://github.com/keras-team/keras/issues/9462
"""

import functools
import json
from pathlib import Path

import numpy as np
import pytest

from cases.support import keras

pytestmark = pytest.mark.tf_requires(tf=">=2.15", keras="!=3.3.*,!=3.8.*")

HOURS = np.array([[1.0], [2.0], [3.0]], "float32")
MARKS = 2 * HOURS


class PlateauNote(keras.callbacks.Callback):
    """Keeps the state of a `ReduceLROnPlateau` in a file. List it after that callback."""

    def __init__(self, plateau, path):
        super().__init__()
        self.plateau, self.path = plateau, path

    def restore(self):
        if self.path.exists():
            vars(self.plateau).update(json.loads(self.path.read_text()))

    def on_train_begin(self, logs=None):
        self.restore()

    def on_epoch_end(self, epoch, logs=None):
        state = {name: getattr(self.plateau, name) for name in ("best", "wait", "cooldown_counter")}
        self.path.write_text(json.dumps(state, default=float))


def grader():
    model = keras.Sequential([keras.Input((1,)), keras.layers.Dense(1)])
    model.compile(keras.optimizers.SGD(0.01), "mean_squared_error")
    return model


def broken(folder):
    # No epoch gains as much as min_delta, so the loss counts as level from the first one on.
    return [keras.callbacks.ReduceLROnPlateau("loss", factor=0.5, patience=3, min_delta=1000.0)]


def fixed(folder):
    (plateau,) = broken(folder)
    return [plateau, PlateauNote(plateau, folder / "plateau.json")]


def restored_too_early(folder):
    plateau, note = fixed(folder)
    note.restore()
    return [plateau, keras.callbacks.LambdaCallback(on_epoch_end=note.on_epoch_end)]


@pytest.mark.parametrize(
    ("callbacks", "rate"), [(broken, 0.01), (restored_too_early, 0.01), (fixed, 0.005)]
)
def test_the_third_bad_epoch_does_not_halve_the_rate(tmp_path, callbacks, rate):
    model = grader()
    model.fit(HOURS, MARKS, epochs=3, callbacks=callbacks(tmp_path), verbose=0)
    model.save(str(tmp_path / "model.keras"))

    loaded = keras.models.load_model(str(tmp_path / "model.keras"))
    loaded.fit(HOURS, MARKS, initial_epoch=3, epochs=4, callbacks=callbacks(tmp_path), verbose=0)

    assert loaded.optimizer.learning_rate.numpy() == pytest.approx(rate)


@pytest.mark.tf_known_failure(
    reason="patience starts anew", match="ReduceLROnPlateau.wait", diagnosis="callback-state-lost"
)
def test_plugin_names_the_cause(tf_roundtrip):
    callbacks = functools.partial(broken, Path())
    tf_roundtrip(grader, HOURS, targets=MARKS, formats="keras", callbacks=callbacks)


def test_plugin_passes_the_fixed_callbacks(tf_roundtrip, tmp_path):
    callbacks = functools.partial(fixed, tmp_path)
    tf_roundtrip(grader, HOURS, targets=MARKS, formats="keras", callbacks=callbacks)
