"""An old .h5 file does not load in Keras 3, though all of its layers would.

Symptom: `load_model` raises `ValueError: Argument(s) not recognized: {'lr': 0.001}`.

Cause: up to Keras 2.2, an optimizer's config called the learning rate `lr`. Keras 2 still takes
that, and Keras 3 does not.

Fix: load with `compile=False`, and compile again to train.
"""

import json

import h5py
import pytest

from cases.support import KERAS_3, keras

pytestmark = pytest.mark.tf_requires(tf=">=2.15")


def old_file(folder):
    model = keras.Sequential([keras.Input((3,)), keras.layers.Dense(2)])
    model.compile("sgd", "mean_squared_error")
    model.save(folder / "model.h5")
    with h5py.File(folder / "model.h5", "r+") as h5:
        training = json.loads(h5.attrs["training_config"])
        training["optimizer_config"] = {"class_name": "SGD", "config": {"lr": 0.001}}
        h5.attrs["training_config"] = json.dumps(training)
    return folder / "model.h5"


def test_keras_3_loads_it_only_without_compiling(tmp_path):
    file = old_file(tmp_path)
    if KERAS_3:
        with pytest.raises(ValueError, match="'lr'"):
            keras.models.load_model(file)

    assert keras.models.load_model(file, compile=not KERAS_3).output_shape == (None, 2)


@pytest.mark.tf_known_failure(
    "h5", reason="lr", diagnosis="compile-config-not-loaded", match="proof:", keras=">=3"
)
def test_plugin_proves_the_cause(tf_roundtrip, tmp_path):
    tf_roundtrip(old_file(tmp_path), formats="h5")


def test_plugin_passes_it_for_prediction(tf_roundtrip, tmp_path):
    tf_roundtrip(old_file(tmp_path), formats="h5", allow="training")
