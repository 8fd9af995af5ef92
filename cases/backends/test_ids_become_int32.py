"""Lookup and hashing layers return int32 instead of int64.

Symptom: no error and equal ids, but a client that reads int64 gets int32.

Cause: these layers compute with TensorFlow on every backend. Keras then converts the result, and
makes integers 32 bits wide.

Fix: cast the ids to int32, so that every backend returns that.

Source: `IntegerLookup.call` and the backends' `convert_to_tensor` in Keras 3.16.
"""

import numpy as np

from cases.backends.other_side import chain, from_tensorflow, names, needs, result_on
from cases.support import keras

pytestmark = [*from_tensorflow, needs("torch")]
IDS = np.array([[1, 3], [5, 2], [3, 3]], "int32")


def broken():
    return chain(IDS, keras.layers.IntegerLookup(vocabulary=[1, 3, 5]))


def fixed():
    ids = keras.Input((2,), dtype="int32")
    found = keras.layers.IntegerLookup(vocabulary=[1, 3, 5])(ids)
    return keras.Model(ids, keras.ops.cast(found, "int32")), IDS


def dtype_of_ids():
    model, x = broken()
    return keras.ops.dtype(model(x))


def test_the_dtype_changes():
    assert dtype_of_ids() == "int64"
    assert result_on("torch", dtype_of_ids) == "int32"


@names("other-backend", r"Lookup\) returns int64 on TensorFlow and int32", stage="compare")
def test_plugin_names_the_layer(tf_roundtrip):
    tf_roundtrip(broken, formats="keras", load_in="torch")


def test_a_cast_passes(tf_roundtrip):
    tf_roundtrip(fixed, formats="keras", load_in="torch")
