"""Training resumed from a Keras 2 SavedModel starts its optimizer anew.

Symptom: no error. After `load_model` the optimizer's step count is 0, and Adam's moments are gone.

Cause: `load_model` makes the optimizer from its config, and restores its variables only for the
classes in `keras.optimizers.legacy`. From TensorFlow 2.11 those are no longer the default.

Fix: keep a `.keras` file for resuming, or use a legacy optimizer.
"""

import numpy as np
import pytest

from cases.support import export, keras

pytestmark = pytest.mark.tf_requires(tf=">=2.13", keras="2")

X, Y = np.eye(3, dtype="float32"), np.ones((3, 1), "float32")


def compiled(optimizer):
    model = keras.Sequential([keras.Input((3,)), keras.layers.Dense(1)])
    model.compile(optimizer, "mse")
    return model


def broken():
    return compiled(keras.optimizers.Adam())


def fixed():
    return compiled(keras.optimizers.legacy.Adam())


@pytest.mark.parametrize(("build", "steps"), [(broken, 0), (fixed, 1)])
def test_the_step_count_after_loading(tmp_path, build, steps):
    model = build()
    model.train_on_batch(X, Y)
    export(model, tmp_path)

    assert keras.models.load_model(str(tmp_path)).optimizer.iterations == steps


@pytest.mark.tf_known_failure(
    "keras_saved_model", reason="a new optimizer", stage="resume", diagnosis="optimizer-not-revived"
)
def test_plugin_names_the_cause_and_passes_the_archive(tf_roundtrip):
    tf_roundtrip(broken, X, targets=Y, formats=["keras_saved_model", "keras"])


def test_plugin_passes_the_fixed_model(tf_roundtrip):
    tf_roundtrip(fixed, X, targets=Y, formats="keras_saved_model")
