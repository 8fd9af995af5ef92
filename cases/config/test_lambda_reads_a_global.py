"""A model with a Lambda layer loads in the script that trained it, and in no other.

Symptom: `load_model` raises `NameError: name 'GAIN' is not defined`, for a constant of the training
script.

Cause: an H5 file holds the lambda's bytecode, and not the globals that it reads. Keras 2 takes them
from the lambda's module, if that happens to be imported.

Fix: use a built-in layer or a registered one, with the value as an argument in its config.

Source: https://github.com/keras-team/keras/issues/9431
"""

import sys

import numpy as np
import pytest

from cases.support import keras

pytestmark = pytest.mark.tf_requires(tf=">=2.15", keras="2")

GAIN = 10.0
VOLTS = np.linspace(-2, 2, 12, dtype="float32").reshape(3, 4)


def amplifier(last_stage):
    return keras.Sequential([keras.Input((4,)), keras.layers.Dense(2), last_stage])


def broken():
    return amplifier(keras.layers.Lambda(lambda volts: volts * GAIN))


def fixed():
    return amplifier(keras.layers.Rescaling(GAIN))


def test_it_loads_only_where_this_module_is_imported(tmp_path, monkeypatch):
    model, path = broken(), str(tmp_path / "model.h5")
    model.save(path)
    np.testing.assert_array_equal(keras.models.load_model(path)(VOLTS), model(VOLTS))

    monkeypatch.delitem(sys.modules, __name__)

    with pytest.raises(NameError, match="name 'GAIN' is not defined"):
        keras.models.load_model(path)


@pytest.mark.tf_known_failure(
    reason="only bytecode is stored", stage="load", match="GAIN", diagnosis="lambda-in-config"
)
def test_plugin_names_the_cause(tf_roundtrip):
    tf_roundtrip(broken, VOLTS, formats="h5")


def test_plugin_passes_the_built_in_layer(tf_roundtrip):
    tf_roundtrip(fixed, VOLTS, formats="h5")
