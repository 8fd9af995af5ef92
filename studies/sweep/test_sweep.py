"""Each model in every format. A failure or warning must be one that `explained.py` accounts for."""

import functools

import numpy as np
import pytest
import tensorflow as tf

from pytest_tfcompat import RoundTripError
from pytest_tfcompat.formats import table

from . import layers
from .verdict import KERAS, check, each

FORMATS = [name for name in table.FORMATS if name != "keras_saved_model" or KERAS == 2]
APPLICATIONS = [
    "ConvNeXtTiny",
    "EfficientNetB0",
    "MobileNet",
    "MobileNetV2",
    "MobileNetV3Small",
    "ResNet50",
    "VGG16",
    "Xception",
]


def application(name):
    shape = (72, 72, 3)
    build = getattr(tf.keras.applications, name)
    return build(weights=None, input_shape=shape, include_top=False, pooling="avg")


def sentence_encoder():
    import transformers

    model = transformers.TFAutoModel.from_pretrained("sentence-transformers/all-MiniLM-L6-v2")
    ids = np.random.default_rng(0).integers(1000, 20000, (2, 12), dtype="int32")
    mask = np.array([[1] * 12, [1] * 7 + [0] * 5], "int32")
    return model, {"input_ids": ids, "attention_mask": mask, "token_type_ids": 0 * ids}


@pytest.mark.parametrize("name", each(layers.names()))
def test_layer(tf_roundtrip, name):
    check(tf_roundtrip, name, functools.partial(layers.model_around, name), formats=FORMATS)


@pytest.mark.parametrize("name", each(APPLICATIONS))
def test_application(tf_roundtrip, name):
    check(tf_roundtrip, name, functools.partial(application, name), formats=FORMATS)


@pytest.mark.tf_requires(keras="<3")  # transformers has no models for Keras 3.
@pytest.mark.parametrize("name", each(["all-MiniLM-L6-v2"]))
def test_pretrained(tf_roundtrip, name):
    check(tf_roundtrip, name, sentence_encoder, formats=FORMATS)


@pytest.mark.tf_requires(keras="<3")
@pytest.mark.parametrize("ending", ["tflite", "onnx"])
def test_pretrained_matches_its_conversion_and_no_changed_copy(tf_roundtrip, tmp_path, ending):
    import tf2onnx

    (model, inputs), file = sentence_encoder(), tmp_path / f"model.{ending}"
    specs = {name: tf.TensorSpec([None, None], tf.int32, name) for name in inputs}
    serve = tf.function(lambda inputs: dict(model(inputs)), input_signature=[specs])
    if ending == "onnx":
        tf2onnx.convert.from_function(serve, [specs], output_path=str(file))
    else:
        tf.saved_model.save(model, str(tmp_path / "export"), serve)
        converter = tf.lite.TFLiteConverter.from_saved_model(str(tmp_path / "export"))
        file.write_bytes(converter.convert())

    assert tf_roundtrip.matches(file, model, inputs).warnings == []
    changed = sentence_encoder()[0]
    kernel = changed.bert.encoder.layer[3].intermediate.dense.kernel
    kernel[7, 11].assign(kernel[7, 11] + 1.0)
    with pytest.raises(RoundTripError, match="differs from the reference"):
        tf_roundtrip.matches(file, changed, inputs)
    with pytest.raises(RoundTripError, match=r"\(1 of \d+ weights\): .*layer_._3/intermediate"):
        tf_roundtrip.matches(changed, model, inputs)
