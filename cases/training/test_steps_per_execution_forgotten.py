"""A model that is loaded from an H5 file runs one step at a time again.

Symptom: no error. The speed-up of `steps_per_execution` is gone, and batch callbacks run after
every step.

Cause: the training config of an H5 file has no entry for that argument of `compile`.

Fix: save a `.keras` file, which has one.

Source: https://github.com/tensorflow/tensorflow/issues/42900
"""

import numpy as np
import pytest

from cases.support import keras

pytestmark = pytest.mark.tf_requires(tf=">=2.15", keras="2")

HOURS = np.array([[1.0], [2.0], [3.0]], "float32")
MARKS = 2 * HOURS


def grader():
    model = keras.Sequential([keras.Input((1,)), keras.layers.Dense(1)])
    model.compile(keras.optimizers.SGD(0.01), "mean_squared_error", steps_per_execution=3)
    return model


def executions_for_three_steps(model):
    ends = []
    counter = keras.callbacks.LambdaCallback(on_batch_end=lambda batch, logs: ends.append(batch))
    model.fit(HOURS, MARKS, batch_size=1, callbacks=[counter], verbose=0)
    return len(ends)


@pytest.mark.parametrize(("name", "executions"), [("model.h5", 3), ("model.keras", 1)])
def test_each_step_is_run_alone(tmp_path, name, executions):
    model = grader()
    assert executions_for_three_steps(model) == 1
    model.save(str(tmp_path / name))

    assert executions_for_three_steps(keras.models.load_model(str(tmp_path / name))) == executions


def test_plugin_warns_of_the_h5_file(tf_roundtrip):
    (warning,) = tf_roundtrip(grader, HOURS, targets=MARKS, formats="h5").warnings

    assert warning.id == "setting-lost"
    assert "steps_per_execution was 3" in warning.message


def test_plugin_passes_the_archive(tf_roundtrip):
    assert tf_roundtrip(grader, HOURS, targets=MARKS, formats="keras").warnings == []
