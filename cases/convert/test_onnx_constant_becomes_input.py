"""A model with a `Normalization` layer converts to ONNX, and asks for inputs it never had.

Symptom: ONNX Runtime raises `Required inputs (['.../normalization/Sub/y:0', ...]) are missing from
input feed`. EfficientNet does so, also with Keras 3's `export(format="onnx")`.

Cause: the layer keeps its mean and variance as eager tensors. A traced function captures them as
arguments, and tf2onnx makes every argument that is no variable an input.

Fix: keep such constants as NumPy arrays or weights. `Rescaling` does the same arithmetic.
"""

import pytest

from cases.convert.converters import onnx_session
from cases.support import keras

pytest.importorskip("tf2onnx", reason="needs the onnx extra")


def model_with(layer):
    features = keras.Input((3,))
    return keras.Model(features, layer(features))


def broken():
    return model_with(keras.layers.Normalization(mean=0.5, variance=4.0))


def fixed():
    return model_with(keras.layers.Rescaling(0.5, offset=-0.25))


def test_the_file_has_three_inputs(tmp_path):
    assert len(onnx_session(broken(), tmp_path).get_inputs()) == 3


@pytest.mark.tf_known_failure(
    "onnx", reason="captured tensors", stage="call", diagnosis="onnx-constant-becomes-input"
)
def test_plugin_names_the_cause(tf_roundtrip):
    tf_roundtrip(broken, formats=["onnx"])


def test_plugin_passes_the_fixed_model(tf_roundtrip):
    tf_roundtrip(fixed, formats=["onnx"])
