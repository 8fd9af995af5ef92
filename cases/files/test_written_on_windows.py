"""A .keras file that was saved on Windows loads nowhere else.

Symptom: `ValueError: Layer 'dense' expected 2 variables, but received 0 variables during loading`.

Cause: Keras 2.15 names the groups in the archive's model.weights.h5 as paths of the system. On
Windows that gives one group `layers\\dense`, where other systems look for `dense` inside `layers`.
This case renames the groups so, since it runs on any system.

Fix: move each group to its name with slashes.

Source: https://github.com/keras-team/keras/issues/18528
"""

import io
import zipfile

import h5py
import pytest

from cases.support import keras

pytestmark = pytest.mark.tf_requires(tf=">=2.15")


def move_groups(file, old, new):
    """Rewrites the archive with the group of its one layer under another name."""
    with zipfile.ZipFile(file) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    weights = io.BytesIO(members["model.weights.h5"])
    with h5py.File(weights, "r+") as h5:
        h5.move(old, new)
    with zipfile.ZipFile(file, "w") as archive:
        for name, content in {**members, "model.weights.h5": weights.getvalue()}.items():
            archive.writestr(name, content)
    return file


def broken(folder):
    keras.Sequential([keras.Input((3,)), keras.layers.Dense(2)]).save(folder / "model.keras")
    return move_groups(folder / "model.keras", "layers/dense", "layers\\dense")


def fixed(folder):
    return move_groups(broken(folder), "layers\\dense", "layers/dense")


@pytest.mark.parametrize(
    "options", [{}, {"compile": False}], ids=["plain", "advice_not_to_compile"]
)
def test_the_layer_gets_no_weights(tmp_path, options):
    with pytest.raises(ValueError, match="expected 2 variables, but received 0"):
        keras.models.load_model(broken(tmp_path), **options)


@pytest.mark.tf_known_failure(
    "keras", reason="backslashes", stage="load", diagnosis="windows-groups", match="proof:"
)
def test_plugin_proves_the_cause(tf_roundtrip, tmp_path):
    tf_roundtrip(broken(tmp_path), formats="keras")


def test_plugin_passes_the_repaired_file(tf_roundtrip, tmp_path):
    tf_roundtrip(fixed(tmp_path), formats="keras")
