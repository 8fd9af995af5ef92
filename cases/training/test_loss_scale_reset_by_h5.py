"""Mixed-precision training that is resumed from an H5 file starts its optimizer anew.

Symptom: only a log line. After `load_model` the optimizer's step count is 0, on Keras 2.

Cause: the file holds the state of the optimizer inside a `LossScaleOptimizer`, and the loader
cannot set it through that wrapper. Making the wrapper yourself does not help.

Fix: save as `.keras`.

Source: `load_model_from_hdf5` in Keras 2.15's saving/legacy/hdf5_format.py.
"""

import numpy as np
import pytest

from cases.support import keras

pytestmark = pytest.mark.tf_requires(tf=">=2.13", keras="2")

X, Y = np.eye(3, dtype="float32"), np.ones((3, 1), "float32")


def broken():
    model = keras.Sequential([keras.Input((3,)), keras.layers.Dense(1, dtype="mixed_float16")])
    scaling = keras.mixed_precision.LossScaleOptimizer(keras.optimizers.Adam(), initial_scale=8)
    model.compile(scaling, "mean_squared_error")
    return model


@pytest.mark.parametrize(("name", "steps"), [("model.h5", 0), ("model.keras", 1)])
def test_the_step_count_is_lost(tmp_path, name, steps):
    model = broken()
    model.train_on_batch(X, Y)
    model.save(str(tmp_path / name))

    assert keras.models.load_model(str(tmp_path / name)).optimizer.iterations == steps


@pytest.mark.tf_known_failure(
    "h5", reason="the wrapper", match=r"\.keras \(tried", diagnosis="optimizer-state-lost"
)
def test_plugin_names_the_cause(tf_roundtrip):
    tf_roundtrip(broken, X, targets=Y, formats="h5")
