"""A model with bfloat16 weights writes an H5 file that nothing can load.

Symptom: saving succeeds, and `load_model` raises `ValueError: No cast function available`.

Cause: HDF5 has no bfloat16. h5py stores each weight as two opaque bytes, and the loader cannot turn
those back into a number.

Fix: use the policy `mixed_bfloat16`, which computes in bfloat16 and keeps the weights in float32.
On Keras 3, a `.keras` file also holds them.

Source: https://github.com/keras-team/tf-keras/issues/420
"""

import numpy as np
import pytest

from cases.support import KERAS_3, keras

pytestmark = pytest.mark.tf_requires(tf=">=2.15", keras="!=3.3.*,!=3.8.*")

IMAGES = np.linspace(-2, 2, 18, dtype="float32").reshape(2, 3, 3, 1)


def edge_finder(policy):
    convolution = keras.layers.Conv2D(2, 2, dtype=policy)
    to_float32 = keras.layers.Activation("linear", dtype="float32")
    return keras.Sequential([keras.Input((3, 3, 1)), convolution, to_float32])


def broken():
    return edge_finder("bfloat16")


def fixed():
    return edge_finder("mixed_bfloat16")


@pytest.mark.parametrize("name", ["model.h5", "model.keras"])
def test_the_weights_cannot_be_read(tmp_path, name):
    model, path = broken(), str(tmp_path / name)
    model.save(path)

    if KERAS_3 and name == "model.keras":
        np.testing.assert_array_equal(keras.models.load_model(path)(IMAGES), model(IMAGES))
    else:
        with pytest.raises(ValueError, match="No cast function available"):
            keras.models.load_model(path)


@pytest.mark.tf_known_failure(
    reason="H5 has no such type", stage="load", match="bfloat16", diagnosis="weight-not-restored"
)
def test_plugin_names_the_cause(tf_roundtrip):
    tf_roundtrip(broken, IMAGES, formats="h5")


def test_plugin_passes_the_mixed_policy(tf_roundtrip):
    tf_roundtrip(fixed, IMAGES, formats="h5")
