"""TFLite and ONNX, in the runtimes that serve them."""

import importlib.util

import numpy as np
import pytest

from pytest_tfcompat import UsageError
from pytest_tfcompat.formats import ONNX, TFLite
from tests.models import Affine, around, keras, mlp

HAS_ONNX = importlib.util.find_spec("tf2onnx") is not None
needs_onnx = pytest.mark.skipif(not HAS_ONNX, reason="needs the onnx extra")
needs_tflite = pytest.mark.tf_requires(tf=">=2.6")


def two_ways():
    inputs = {"ids": keras.Input((3,), dtype="int32"), "age": keras.Input((1,))}
    words = keras.layers.Flatten()(keras.layers.Embedding(9, 2)(inputs["ids"]))
    joined = keras.layers.Concatenate()([words, inputs["age"]])
    return keras.Model(inputs, {name: keras.layers.Dense(2)(joined) for name in "zyx"})


def classifier():
    return around(keras.layers.Dense(64, "relu"), keras.layers.Dense(3, "softmax"), shape=(64,))


@pytest.mark.parametrize(
    "format",
    [pytest.param("tflite", marks=needs_tflite), pytest.param(ONNX(opset=17), marks=needs_onnx)],
    ids=["tflite", "onnx"],
)
@pytest.mark.parametrize("build", [two_ways, Affine])
def test_inputs_and_outputs_keep_their_names(tf_roundtrip, format, build):
    assert tf_roundtrip(build, formats=format).warnings == []


class LosesBias(ONNX):
    def save(self, model, folder):
        model.weights[-1].assign(np.zeros(2, "float32"))
        super().save(model, folder)


@needs_onnx
def test_onnx_is_compared_like_any_other(tf_roundtrip):
    assert tf_roundtrip.check(mlp, formats=LosesBias()).failures[0].stage == "compare"


@pytest.mark.skipif(HAS_ONNX, reason="needs an environment without the onnx extra")
def test_a_missing_extra_names_the_install_command(tf_roundtrip):
    with pytest.raises(UsageError, match=r'pip install "pytest-tfcompat\[onnx\]"'):
        tf_roundtrip.check(mlp, formats="onnx")


@needs_tflite
@pytest.mark.parametrize("quantize", ["dynamic", "float16", "int8"])
def test_quantisation_passes_only_within_what_is_stated(tf_roundtrip, quantize):
    formats = [TFLite(quantize=quantize, rtol=1e-6), TFLite(quantize=quantize, rtol=0.1)]

    report = tf_roundtrip.check(classifier, formats=formats)

    assert [result.status for result in report.results] == ["failed", "passed"]
    assert report.failures[0].diagnosis.id == "quantisation-error"


@needs_tflite
def test_top_1_judges_the_class_alone(tf_roundtrip):
    scores = np.array([[1.0, 1.001], [0.0, 90.0]], "float32")
    model = around(keras.layers.Dense(2, use_bias=False, kernel_initializer="identity"), shape=(2,))

    def check(top1):
        format = TFLite(quantize="int8", top1=top1)
        return tf_roundtrip.check(model, scores, formats=format, nudge=False)

    assert check(0.25)
    assert "the top class agrees in 1 of 2 rows (top1=0.9)" in check(0.9).failures[0].message
