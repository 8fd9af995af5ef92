"""A compiled model loaded from H5 predicts, and fails its next training step.

Symptom: on Keras 3, `fit` on the loaded model raises `ValueError: Unknown variable: <Variable
path=...>. This optimizer can only be called for the variables it was originally built with.`

Cause: the H5 loader of Keras 3 builds the restored optimizer for an empty list of variables, and
a built optimizer refuses all others. Keras 2 resumes from the same kind of file.

Fix: save as `.keras`. Compiling the loaded model again ends the error, but starts the optimizer
from nothing.
"""

import numpy as np
import pytest

from cases.support import KERAS_3, KERAS_3_8, NATIVE, NATIVE_FILE, keras

WEATHER = np.linspace(-1, 1, 12, dtype="float32").reshape(4, 3)
RAIN = np.array([[0.0], [2.0], [1.0], [3.0]], "float32")


def forecaster():
    """The model is sound: the format is what breaks it."""
    weather = keras.Input((3,))
    model = keras.Model(weather, keras.layers.Dense(1)(weather))
    model.compile(keras.optimizers.Adam(0.1), keras.losses.MeanSquaredError())
    model.train_on_batch(WEATHER, RAIN)
    return model, WEATHER


def with_loaded_copy(path):
    model, _ = forecaster()
    model.save(str(path))
    return model, keras.models.load_model(str(path))


def next_kernel(model):
    model.train_on_batch(WEATHER, RAIN)
    return model.get_weights()[0]


def test_keras_3_cannot_train_what_it_loaded_from_h5(tmp_path):
    model, loaded = with_loaded_copy(tmp_path / "model.h5")

    np.testing.assert_array_equal(loaded(WEATHER), model(WEATHER))
    if KERAS_3_8:  # It fails to print the variable that it does not know.
        with pytest.raises(NotImplementedError, match=r"numpy\(\) is only available"):
            next_kernel(loaded)
    elif KERAS_3:
        with pytest.raises(ValueError, match="Unknown variable"):
            next_kernel(loaded)
    else:
        np.testing.assert_allclose(next_kernel(loaded), next_kernel(model), atol=1e-6)


def test_advice_to_compile_again_starts_the_optimizer_over(tmp_path):
    _, loaded = with_loaded_copy(tmp_path / "model.h5")
    loaded.compile(keras.optimizers.Adam(0.1), keras.losses.MeanSquaredError())

    next_kernel(loaded)

    assert loaded.optimizer.iterations.numpy() == 1  # It is the model's second step.


def test_the_native_format_resumes(tmp_path):
    model, loaded = with_loaded_copy(tmp_path / NATIVE_FILE)

    np.testing.assert_allclose(next_kernel(loaded), next_kernel(model), atol=1e-6)


@pytest.mark.tf_known_failure(
    "h5",
    reason="the optimizer is built for no variables",
    stage="resume",
    diagnosis="h5-optimizer-unusable",
    keras=">=3",
)
def test_plugin_names_the_cause(tf_roundtrip):
    tf_roundtrip(forecaster, formats=["h5"], targets=RAIN)


def test_plugin_passes_the_native_format(tf_roundtrip):
    tf_roundtrip(forecaster, formats=[NATIVE], targets=RAIN)
