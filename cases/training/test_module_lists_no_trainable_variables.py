"""The SavedModel of a `tf.Module` predicts, and does not say which variables to fine-tune.

Symptom: `AttributeError: '_UserObject' object has no attribute 'trainable_variables'`.

Cause: a module's `trainable_variables` is a Python property, and a SavedModel holds only tracked
attributes. The plugin does not see this: it does not ask the loaded object for that attribute.

Fix: store the list in an attribute of that name before saving.

Source: https://github.com/onnx/onnx-tensorflow/issues/1002
"""

import numpy as np
import pytest
import tensorflow as tf

pytestmark = pytest.mark.tf_requires(tf=">=2.15")

HOURS = np.array([[1.0], [2.0], [3.0]], "float32")
MARKS = 2 * HOURS


def broken():
    class Line(tf.Module):
        def __init__(self):
            super().__init__()
            self.slope, self.offset = tf.Variable(0.5), tf.Variable(0.1)

        @tf.function(input_signature=[tf.TensorSpec([None, 1])])
        def __call__(self, hours):
            return self.slope * hours + self.offset

    return Line()


def fixed():
    class TunableLine(type(broken())):
        trainable_variables = None  # Hides the property, which cannot be assigned.

        def __init__(self):
            super().__init__()
            self.trainable_variables = [self.offset, self.slope]

    return TunableLine()


def reloaded(model, folder):
    tf.saved_model.save(model, str(folder))
    return tf.saved_model.load(str(folder))


def gradients(model):
    with tf.GradientTape() as tape:
        loss = tf.reduce_mean((model(HOURS) - MARKS) ** 2)
    return tape.gradient(loss, list(model.trainable_variables))


def test_it_predicts_and_cannot_be_fine_tuned(tmp_path):
    model = broken()
    loaded = reloaded(model, tmp_path)

    np.testing.assert_allclose(loaded(HOURS), model(HOURS), rtol=1e-6)
    with pytest.raises(AttributeError, match="object has no attribute 'trainable_variables'"):
        gradients(loaded)


def test_the_stored_list_gives_the_gradients(tmp_path):
    np.testing.assert_allclose(gradients(reloaded(fixed(), tmp_path)), gradients(broken()), 1e-6)


def test_plugin_passes_the_fixed_module(tf_roundtrip):
    tf_roundtrip(fixed, HOURS, targets=MARKS, formats="saved_model")
