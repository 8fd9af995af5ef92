"""What a stock TensorFlow Serving refuses, and Python runs."""

import numpy as np
import pytest
import tensorflow as tf

from cases.serving.session_exports import FEATURES, export_graph, v1, weighted
from cases.support import keras
from pytest_tfcompat import RoundTripError
from pytest_tfcompat.formats import SavedModel
from tests.files import write_module

pytestmark = pytest.mark.tf_requires(tf=">=2.15")


def test_a_grouped_convolution_needs_xla(tf_roundtrip):
    model = keras.Sequential([keras.Input((6, 6, 4)), keras.layers.Conv2D(4, 3, groups=2)])

    with pytest.raises(RoundTripError, match="xla_cpu_compilation_enabled"):
        tf_roundtrip(model, formats="saved_model")
    tf_roundtrip(model, formats="saved_model", allow="needs-xla")


def test_xla_outside_the_signatures_is_no_matter(tf_roundtrip):
    spec = tf.TensorSpec([None, 2])
    module = tf.Module()
    module.__call__ = tf.function(lambda x: x * 2, input_signature=[spec])
    module.train = tf.function(lambda x: x * 3, input_signature=[spec], jit_compile=True)

    tf_roundtrip(module, method="__call__", formats=SavedModel(signatures=module.__call__))


def test_a_ragged_output_cannot_be_fetched(tf_roundtrip, tmp_path):
    def positive(x):
        return {"values": tf.ragged.boolean_mask(x, x > 0.5)}

    folder = write_module(tmp_path, serving_default=positive)

    with pytest.raises(RoundTripError, match="the output 'values' of serving_default is ragged"):
        tf_roundtrip(folder, formats="saved_model")
    tf_roundtrip(folder, formats="saved_model", allow="composite-tensor")


def test_the_tags_must_be_serve_alone(tf_roundtrip, tmp_path):
    folder = export_graph(tmp_path / "export", weighted, tags=["serve", "gpu"])

    with pytest.raises(RoundTripError, match=r"and the file has \[(serve, gpu|gpu, serve)\]"):
        tf_roundtrip(folder, formats="saved_model")
    tf_roundtrip(folder, formats="saved_model", allow="serving")


def test_another_graph_may_lie_beside_the_served_one(tf_roundtrip, tmp_path):
    with tf.Graph().as_default(), v1.Session() as session:
        x = v1.placeholder(tf.float32, [None, 2])
        signature = v1.saved_model.predict_signature_def({"x": x}, {"y": weighted(x)})
        session.run(v1.global_variables_initializer())
        builder = v1.saved_model.Builder(str(tmp_path / "export"))
        builder.add_meta_graph_and_variables(session, ["train"])
        builder.add_meta_graph(["serve"], {"serving_default": signature})
        builder.save()

    tf_roundtrip(tmp_path / "export")


def field(number, content):
    """One field of a protobuf message that holds a string or another message."""
    assert len(content) < 2**14
    size = bytes([len(content)])
    if len(content) >= 128:
        size = bytes([len(content) % 128 + 128, len(content) // 128])
    return bytes([number << 3 | 2]) + size + content


def predict_log(key=b"", name=b"x", values=FEATURES):
    tensor = tf.make_tensor_proto(values).SerializeToString()
    request = field(1, field(3, key)) + field(2, field(1, name) + field(2, tensor))
    return field(6, field(1, request))


def with_warm_up(folder, *records):
    (folder / "assets.extra").mkdir()
    with tf.io.TFRecordWriter(str(folder / "assets.extra/tf_serving_warmup_requests")) as writer:
        for record in records:
            writer.write(record)
    return folder


@pytest.mark.parametrize(
    ("record", "problem"),
    [
        (predict_log(name=b"input_1"), r"takes \['x'\], and the request sends \['input_1'\]"),
        (predict_log(key=b"predict"), "no signature 'predict'"),
        (predict_log(values=FEATURES.astype(np.float64)), "the request sends float64"),
        (b"\xff\xff", "request 2 is no PredictionLog"),
    ],
    ids=["name", "signature", "dtype", "garbage"],
)
def test_a_bad_warm_up_request_stops_the_load(tf_roundtrip, tmp_path, record, problem):
    folder = with_warm_up(export_graph(tmp_path / "export", weighted), predict_log(), record)

    with pytest.raises(RoundTripError, match=problem):
        tf_roundtrip(folder, formats="saved_model")


def test_a_warm_up_with_examples_passes(tf_roundtrip, tmp_path):
    def regress(inputs):
        spec = {name: tf.io.FixedLenFeature([], tf.float32) for name in ("age", "year")}
        return {"outputs": sum(tf.io.parse_example(inputs, spec).values())}

    def example(name):
        feature = tf.train.Feature(float_list=tf.train.FloatList(value=[1.0]))
        return tf.train.Example(features={"feature": {name: feature}}).SerializeToString()

    spec = tf.TensorSpec([None], tf.string, name="inputs")
    with_context = field(2, field(1, example("age")) + field(2, example("year")))
    regress_log = field(3, field(1, field(2, with_context)))
    folder = with_warm_up(write_module(tmp_path, spec, serving_default=regress), regress_log)

    tf_roundtrip(folder, formats="saved_model")
