"""A model compiled with `loss="mse"` saves to H5, and most releases of Keras 3 refuse it.

Symptom: `load_model` raises `Could not locate function 'mse'`, or in later releases `Could not
deserialize 'keras.metrics.mse' because it is not a KerasSaveable subclass`.

Cause: The file keeps the abbreviation as it was written, and from Keras 3.0 to 3.15 the H5 loader
resolves only full names.

Fix: Compile with the full name, `"mean_squared_error"`. A file that exists already loads with
`compile=False`.
"""

import numpy as np
import pytest
import tensorflow as tf
from packaging.version import Version

from cases.support import KERAS_3, keras

NEEDS_FULL_NAMES = KERAS_3 and Version(keras.version()) < Version("3.16")


def model_with(loss):
    features = keras.Input((3,))
    model = keras.Model(features, keras.layers.Dense(1)(features))
    model.compile("sgd", loss)
    return model, tf.constant([[0.5, -1.0, 2.0], [1.5, 0.25, -3.0]])


def broken():
    return model_with("mse")


def fixed():
    return model_with("mean_squared_error")


@pytest.mark.parametrize("compile", [True, False])
def test_compiling_again_does_not_find_the_abbreviation(tmp_path, compile):
    model, inputs = broken()
    path = str(tmp_path / "model.h5")
    model.save(path)

    if compile and NEEDS_FULL_NAMES:
        symptom = r"Could not (locate function 'mse'|deserialize 'keras\.metrics\.mse')"
        with pytest.raises((TypeError, ValueError), match=symptom):
            keras.models.load_model(path)
    else:
        loaded = keras.models.load_model(path, compile=compile)
        np.testing.assert_array_equal(loaded(inputs), model(inputs))


@pytest.mark.tf_known_failure(
    "h5", reason="mse is short", stage="load", diagnosis="abbreviation-in-h5", keras=">=3,<3.16"
)
def test_plugin_names_the_cause(tf_roundtrip):
    tf_roundtrip(broken, formats=["h5"])


def test_plugin_passes_the_fixed_model(tf_roundtrip):
    tf_roundtrip(fixed, formats=["h5"])
