"""Small files of each kind, as other tools write them."""

import numpy as np
import pytest
import tensorflow as tf

from cases.support import export, keras

v1 = tf.compat.v1
ROWS = np.random.RandomState(0).rand(8, 4).astype("float32")


def write_graph(file, build):
    with tf.Graph().as_default() as graph:
        build()
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_bytes(graph.as_graph_def().SerializeToString())
    return file


def write_doubling_graph(file, shape=(None, 4), factor=2.0):
    return write_graph(file, lambda: v1.placeholder(tf.float32, shape, name="x") * factor)


def write_module(folder, spec=None, **functions):
    """A SavedModel with a signature for each function, which takes `x`."""
    module = tf.Module()
    specs = [spec or tf.TensorSpec([None, 4], name="x")]
    module.functions = {
        key: tf.function(function, input_signature=specs) for key, function in functions.items()
    }
    tf.saved_model.save(module, str(folder), signatures=dict(module.functions))
    return folder


def to_tflite(folder, quantised_on=None):
    """With `quantised_on`, the file takes and gives int8."""
    converter = tf.lite.TFLiteConverter.from_saved_model(str(folder))
    if quantised_on is not None:
        converter.optimizations = [tf.lite.Optimize.DEFAULT]
        converter.representative_dataset = lambda: ([row[None]] for row in quantised_on)
        converter.target_spec.supported_ops = [tf.lite.OpsSet.TFLITE_BUILTINS_INT8]
        converter.inference_input_type = converter.inference_output_type = tf.int8
    file = folder.with_suffix(".tflite")
    file.write_bytes(converter.convert())
    return file


def write_tflite(folder, spec=None, quantised_on=None, **functions):
    return to_tflite(write_module(folder, spec, **functions), quantised_on)


def write_onnx(file, outputs, shape=(None, 4)):
    """`outputs` has the op that computes each from `x`, by name and in order."""
    onnx = pytest.importorskip("onnx")

    def declare(name):
        return onnx.helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, shape)

    nodes = [onnx.helper.make_node(op, ["x"], [name]) for name, op in outputs.items()]
    graph = onnx.helper.make_graph(nodes, "g", [declare("x")], list(map(declare, outputs)))
    opsets = [onnx.helper.make_opsetid("", 13)]
    onnx.save(onnx.helper.make_model(graph, opset_imports=opsets, ir_version=7), file)
    return file


def classifier(kernel):
    """Scores two classes by the one feature."""
    model = keras.Sequential([keras.Input((1,), name="x"), keras.layers.Dense(2, use_bias=False)])
    model.set_weights([np.array([kernel], "float32")])
    return model


def exported(model, folder):
    export(model, folder)
    return folder
