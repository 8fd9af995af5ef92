"""A file called model.h5 does not load.

Symptom: `load_model` raises `ValueError: No model config found in the file`, or in older releases
`No model found in config file`.

Cause: `save_weights` wrote it, or a `ModelCheckpoint` that saves only weights. It has no layers.

Fix: build the model in code and call `load_weights`; or write the file with `model.save`.

Source: https://github.com/keras-team/keras/issues/6937
"""

import numpy as np
import pytest

from cases.support import WEIGHTS_FILE, keras

pytestmark = pytest.mark.tf_requires(tf=">=2.15")


def build():
    return keras.Sequential([keras.Input((3,)), keras.layers.Dense(2)])


def broken(folder, model):
    model.save_weights(folder / WEIGHTS_FILE)
    return (folder / WEIGHTS_FILE).rename(folder / "model.h5")


def fixed(folder, model):
    model.save(folder / "model.h5")
    return folder / "model.h5"


@pytest.mark.parametrize(
    "options", [{}, {"compile": False}], ids=["plain", "advice_not_to_compile"]
)
def test_load_model_finds_no_model(tmp_path, options):
    with pytest.raises(ValueError, match="No model config found"):
        keras.models.load_model(broken(tmp_path, build()), **options)


def test_a_model_that_is_built_in_code_takes_the_weights(tmp_path):
    trained, empty = build(), build()

    empty.load_weights(broken(tmp_path, trained).rename(tmp_path / WEIGHTS_FILE))

    np.testing.assert_array_equal(empty.get_weights()[0], trained.get_weights()[0])


@pytest.mark.tf_known_failure("h5", reason="no layers", stage="load", diagnosis="only-weights")
def test_plugin_names_the_cause(tf_roundtrip, tmp_path):
    tf_roundtrip(broken(tmp_path, build()), formats="h5")


def test_plugin_passes_the_whole_model(tf_roundtrip, tmp_path):
    tf_roundtrip(fixed(tmp_path, build()), formats="h5")
