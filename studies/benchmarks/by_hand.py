"""The usual hand-written round trip: save, load, `assert_allclose`."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2

#: Those that a check tries by default.
FORMATS = ("keras", "saved_model", "frozen")
_FILES = {"keras": "model.keras", "h5": "model.h5", "weights": "model.weights.h5"}


def save(model: Any, inputs: Any, format: str, folder: Path) -> None:
    path = str(folder / _FILES.get(format, format))
    if format in ("keras", "h5"):
        model.save(path)
    elif format == "weights":
        model.save_weights(path)
    elif format == "checkpoint":
        tf.train.Checkpoint(model=model).write(path)
    elif format == "frozen":
        function = tf.function(lambda inputs: model(inputs)).get_concrete_function(inputs)
        graph = convert_variables_to_constants_v2(function).graph
        Path(path).write_bytes(graph.as_graph_def().SerializeToString())
    elif format == "tflite":
        Path(path).write_bytes(tf.lite.TFLiteConverter.from_keras_model(model).convert())
    elif format == "onnx":
        model.export(f"{path}.onnx", format="onnx", verbose=False)
    elif not isinstance(model, tf.keras.Model):
        tf.saved_model.save(model, path)
    elif hasattr(tf.keras, "ops"):
        model.export(path, verbose=False)
    else:
        model.save(path)


def load_and_call(inputs: Any, format: str, folder: Path, rebuilt: Any = None) -> Any:
    path = str(folder / _FILES.get(format, format))
    if format in ("keras", "h5"):
        return tf.keras.models.load_model(path)(inputs)
    if format in ("weights", "checkpoint"):
        rebuilt(inputs)
        checkpoint = tf.train.Checkpoint(model=rebuilt)
        (rebuilt.load_weights if format == "weights" else checkpoint.restore)(path)
        return rebuilt(inputs)
    if format == "frozen":
        with tf.Graph().as_default(), tf.compat.v1.Session() as session:
            tf.import_graph_def(tf.compat.v1.GraphDef.FromString(Path(path).read_bytes()), name="")
            return session.run("Identity:0", {"inputs:0": np.asarray(inputs)})
    if format == "tflite":
        interpreter = tf.lite.Interpreter(path)
        index = interpreter.get_input_details()[0]["index"]
        interpreter.resize_tensor_input(index, inputs.shape)
        interpreter.allocate_tensors()
        interpreter.set_tensor(index, inputs)
        interpreter.invoke()
        return interpreter.get_tensor(interpreter.get_output_details()[0]["index"])
    if format == "onnx":
        import onnxruntime

        session = onnxruntime.InferenceSession(f"{path}.onnx")
        return session.run(None, {session.get_inputs()[0].name: np.asarray(inputs)})
    loaded = tf.saved_model.load(path)
    return getattr(loaded, "serve", loaded)(inputs)


def compare(loaded: Any, saved: Any) -> None:
    for one, other in zip(tf.nest.flatten(loaded), tf.nest.flatten(saved)):
        np.testing.assert_allclose(one, other, rtol=1e-4, atol=1e-5)
