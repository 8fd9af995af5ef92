"""An app that reads a TFLite model's outputs by position gets one head's numbers for another.

Symptom: no error. `get_output_details()` lists the right outputs in another order than the model.

Cause: the converter goes through a SavedModel's signature, which is a map and has no order. The
plugin does not see this: it calls TFLite by the signature's names, and those are right.

Fix: read the outputs by name through `get_signature_runner()`, or join the heads into one output.

Source: https://github.com/tensorflow/tensorflow/issues/33303
"""

import numpy as np
import pytest
import tensorflow as tf

from cases.convert.converters import invoke, tflite_interpreter
from cases.support import KERAS_3, keras

pytestmark = pytest.mark.tf_requires(tf=">=2.15", keras="!=3.3.*,!=3.8.*")

ONE = np.ones((1, 1), "float32")
#: So many that they do not come out in order by chance.
HEADS = list(range(10))


def heads_of(features):
    """Given `ONE`, each head answers with its own number."""
    return [
        keras.layers.Dense(
            1,
            kernel_initializer="ones",
            bias_initializer=keras.initializers.Constant(number - 1.0),
            name=f"head_{number}",
        )(features)
        for number in HEADS
    ]


def broken():
    features = keras.Input((1,), name="features")
    return keras.Model(features, heads_of(features))


def fixed():
    features = keras.Input((1,), name="features")
    return keras.Model(features, keras.layers.Concatenate()(heads_of(features)))


def test_the_positions_are_wrong_and_the_names_right():
    content = tf.lite.TFLiteConverter.from_keras_model(broken()).convert()
    interpreter = tf.lite.Interpreter(model_content=content)
    interpreter.allocate_tensors()
    interpreter.set_tensor(interpreter.get_input_details()[0]["index"], ONE)
    interpreter.invoke()

    outputs = interpreter.get_output_details()
    by_position = [interpreter.get_tensor(output["index"]).item() for output in outputs]
    by_name = interpreter.get_signature_runner()(features=ONE)

    assert by_position != HEADS
    assert sorted(by_position) == HEADS
    stem = "output" if KERAS_3 else "head"
    assert [by_name[f"{stem}_{number}"].item() for number in HEADS] == HEADS


def test_one_output_keeps_the_order(tmp_path):
    assert invoke(tflite_interpreter(fixed(), tmp_path), ONE).tolist() == [HEADS]


def test_plugin_passes_the_joined_heads(tf_roundtrip):
    tf_roundtrip(fixed, formats="tflite")
