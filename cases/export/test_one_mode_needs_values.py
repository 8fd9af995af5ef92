"""A layer exports in its default mode, and not in another.

Symptom: `'Tensor' object has no attribute 'numpy'` while exporting, only with `mode="median"`. The
layer runs eagerly in both modes, so its tests pass.

Cause: the branch for that mode computes with NumPy, and a tensor in a graph has no values.

Fix: compute it with TensorFlow's ops. Export the layer in each mode, as `--tf-discover` does for
the modes that the tests use.
"""

import numpy as np
import pytest
import tensorflow as tf

pytestmark = pytest.mark.tf_requires(tf=">=2.1")

READINGS = np.array([[1.0, 9.0, 2.0], [4.0, 3.0, 8.0]], "float32")


class Centre(tf.Module):
    def __init__(self, mode="mean"):
        super().__init__()
        self.mode = mode
        self.serve = tf.function(self.__call__, input_signature=[tf.TensorSpec((None, 3))])

    def __call__(self, readings):
        if self.mode == "median":
            return self.median(readings)
        return tf.reduce_mean(readings, axis=1)

    def median(self, readings):
        return tf.constant(np.median(readings.numpy(), axis=1))


class CentreInOps(Centre):
    def median(self, readings):
        return tf.sort(readings, axis=1)[:, 1]


def test_only_the_median_cannot_be_exported(tmp_path):
    tf.saved_model.save(Centre(), str(tmp_path / "mean"))
    np.testing.assert_array_equal(Centre("median")(tf.constant(READINGS)), [2, 4])

    with pytest.raises(AttributeError, match="no attribute 'numpy'"):
        tf.saved_model.save(Centre("median"), str(tmp_path / "median"))


@pytest.mark.tf_known_failure(reason="NumPy", stage="save", diagnosis="eager-only-call")
def test_plugin_names_the_cause(tf_roundtrip):
    tf_roundtrip(Centre("median"), READINGS, formats="saved_model")


def test_plugin_passes_the_median_in_ops(tf_roundtrip):
    tf_roundtrip(CentreInOps("median"), READINGS, formats="saved_model")
