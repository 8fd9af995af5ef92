"""Training resumed from a Keras 2 SavedModel starts its optimizer anew.

Symptom: no error. After `load_model` the optimizer's step count is 0, and Adam's moments are gone.

Cause: `load_model` compiles the model with an optimizer that it makes from its config. A class from
`keras.optimizers.legacy` fares no better.

Fix: keep a `.keras` file for resuming.

Source: `load` in Keras 2.15's saving/legacy/saved_model/load.py.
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


def with_legacy_optimizer():
    return compiled(keras.optimizers.legacy.Adam())


@pytest.mark.parametrize("build", [broken, with_legacy_optimizer])
def test_the_step_count_is_lost(tmp_path, build):
    model = build()
    model.train_on_batch(X, Y)
    export(model, tmp_path)

    assert keras.models.load_model(str(tmp_path)).optimizer.iterations == 0


@pytest.mark.tf_known_failure(reason="made anew", stage="resume", diagnosis="optimizer-not-revived")
def test_plugin_names_the_cause(tf_roundtrip):
    tf_roundtrip(broken, X, targets=Y, formats="keras_saved_model")


def test_plugin_passes_the_archive(tf_roundtrip):
    tf_roundtrip(broken, X, targets=Y, formats="keras")
