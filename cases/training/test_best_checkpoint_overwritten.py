"""A resumed run replaces the best checkpoint with a worse model.

Symptom: no error. The first epoch after a restart logs "improved from inf", and overwrites the file
that held the best model.

Cause: `ModelCheckpoint` keeps the best value in an attribute. The model's file does not hold it,
and neither does `BackupAndRestore`.

Fix: write the best value to a file, and pass it as `initial_value_threshold`.

Source: https://github.com/keras-team/tf-keras/issues/430
"""

import functools
from pathlib import Path

import numpy as np
import pytest

from cases.support import keras

# On 2.13, `ModelCheckpoint` cannot write a .keras file: it passes an option that the format lacks.
pytestmark = pytest.mark.tf_requires(tf=">=2.15")

HOURS = np.array([[1.0], [2.0], [3.0]], "float32")
MARKS = 2 * HOURS


def grader():
    model = keras.Sequential([keras.Input((1,)), keras.layers.Dense(1)])
    model.compile(keras.optimizers.SGD(0.01), "mean_squared_error")
    return model


def broken(folder):
    return [keras.callbacks.ModelCheckpoint(str(folder / "best.keras"), "loss", 0, True)]


def with_backup(folder):
    return [*broken(folder), keras.callbacks.BackupAndRestore(str(folder / "backup"))]


def fixed(folder):
    note = folder / "best.txt"
    checkpoint = keras.callbacks.ModelCheckpoint(
        str(folder / "best.keras"),
        "loss",
        save_best_only=True,
        initial_value_threshold=float(note.read_text()) if note.exists() else None,
    )

    def write_note(epoch, logs):
        note.write_text(str(checkpoint.best))

    return [checkpoint, keras.callbacks.LambdaCallback(on_epoch_end=write_note)]


def crash(epoch, logs):
    if epoch == 1:
        raise InterruptedError


@pytest.mark.parametrize(
    ("callbacks", "is_kept"), [(broken, False), (with_backup, False), (fixed, True)]
)
def test_a_worse_epoch_after_a_crash_overwrites_the_file(tmp_path, callbacks, is_kept):
    model, crashing = grader(), keras.callbacks.LambdaCallback(on_epoch_begin=crash)
    with pytest.raises(InterruptedError):
        model.fit(HOURS, MARKS, epochs=2, callbacks=[*callbacks(tmp_path), crashing], verbose=0)
    best = (tmp_path / "best.keras").read_bytes()

    model.fit(
        HOURS, 100 - MARKS, initial_epoch=1, epochs=2, callbacks=callbacks(tmp_path), verbose=0
    )

    assert ((tmp_path / "best.keras").read_bytes() == best) == is_kept


@pytest.mark.tf_known_failure(
    reason="best starts anew", match="ModelCheckpoint.best", diagnosis="callback-state-lost"
)
def test_plugin_names_the_cause(tf_roundtrip):
    callbacks = functools.partial(with_backup, Path())
    tf_roundtrip(grader, HOURS, targets=MARKS, formats="keras", callbacks=callbacks)


def test_plugin_passes_the_fixed_callbacks(tf_roundtrip, tmp_path):
    callbacks = functools.partial(fixed, tmp_path)
    tf_roundtrip(grader, HOURS, targets=MARKS, formats="keras", callbacks=callbacks)
