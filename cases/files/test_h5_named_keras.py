"""A .keras file from TensorFlow 2.12 or earlier is "not found" after an upgrade.

Symptom: `ValueError: File not found: filepath=model.keras. Please ensure the file is an accessible
.keras zip file`, though the file is there.

Cause: those releases wrote H5 to a path that ends in .keras. Keras 2 looks at what a file holds,
and Keras 3 only at its name.

Fix: rename it to end in .h5.
"""

import pytest

from cases.support import KERAS_3, keras

pytestmark = pytest.mark.tf_requires(tf=">=2.15")


def fixed(folder):
    keras.Sequential([keras.Input((3,)), keras.layers.Dense(2)]).save(folder / "model.h5")
    return folder / "model.h5"


def broken(folder):
    return fixed(folder).rename(folder / "model.keras")


def test_only_keras_2_reads_it(tmp_path):
    if KERAS_3:
        with pytest.raises(ValueError, match="File not found"):
            keras.models.load_model(broken(tmp_path))
    else:
        assert keras.models.load_model(broken(tmp_path)).output_shape == (None, 2)


@pytest.mark.tf_known_failure(
    "keras", reason="it is H5", stage="load", diagnosis="h5-named-keras", keras=">=3"
)
def test_plugin_names_the_cause(tf_roundtrip, tmp_path):
    tf_roundtrip(broken(tmp_path), formats="keras")


def test_plugin_passes_the_renamed_file(tf_roundtrip, tmp_path):
    tf_roundtrip(fixed(tmp_path), formats="h5")
