"""A layer that is written with tf ops runs only on TensorFlow.

Symptom: on JAX, the model loads and a plain call works, but `predict` raises "The numpy.ndarray
conversion method __array__() was called on traced array". On PyTorch, a call raises "Can't call
numpy() on Tensor that requires grad".

Cause: a tf op takes another backend's tensor by copying its values. A tensor that JAX is tracing
has none, and PyTorch refuses since the gradient would be lost.

Fix: write the layer with `keras.ops`.

Source: the errors of Keras 3.16 on JAX and PyTorch.
"""

import tensorflow as tf

from cases.backends.other_side import (
    chain,
    error_of,
    from_tensorflow,
    names,
    on_each,
    result_on,
    signed,
)
from cases.support import keras, registered

pytestmark = from_tensorflow


@registered
class Gate(keras.layers.Layer):
    def call(self, x):
        return x * tf.sigmoid(x)

    def compute_output_shape(self, shape):
        # The error of a layer without this method advises it. That only moves the error.
        return shape


@registered
class PortableGate(keras.layers.Layer):
    def call(self, x):
        return x * keras.ops.sigmoid(x)


def broken(gate=Gate):
    return chain(signed(3, 4), keras.layers.Dense(2), gate())


def fixed():
    return broken(PortableGate)


def errors():
    model, x = broken()
    return {"call": error_of(model, x), "predict": error_of(model.predict_on_batch, x)}


@on_each
def test_the_layer_raises(backend):
    raised = result_on(backend, errors)

    if backend == "jax":
        assert raised["call"] is None
        assert "__array__() was called on traced array" in raised["predict"]
    else:
        assert "Can't call numpy() on Tensor that requires grad" in raised["call"]


@on_each
@names("backend-specific-code", r"cause: Gate.call\(\) hands a tensor of", stage="call")
def test_plugin_names_the_cause(tf_roundtrip, backend):
    tf_roundtrip(broken, formats="keras", load_in=backend)


@on_each
def test_keras_ops_pass(tf_roundtrip, backend):
    tf_roundtrip(fixed, formats="keras", load_in=backend)


@on_each
@names("backend-specific-code", r"cause: Gate.call\(\) hands a tensor of", stage="call")
def test_plugin_fails_the_file_too(tf_roundtrip, backend, tmp_path):
    model, _ = broken()
    model.save(tmp_path / "model.keras")
    options = {"formats": "keras", "custom_objects": {"Gate": Gate}}
    tf_roundtrip(tmp_path / "model.keras", load_in=backend, **options)
