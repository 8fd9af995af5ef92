"""Lookup layers and `Discretization` return another dtype in Keras 3.

Symptom: a multi-hot encoding is int64 instead of float32 after the upgrade, and a bin's number is
int32 instead of int64.

Cause: Keras 2 encodes in the layer's compute dtype, and Keras 3 in the dtype of its indices.
`Discretization` has another fixed dtype.

Fix: cast the output.

Source: `IndexLookup.call` and `Discretization` in Keras 2.15 and 3.16.
"""

import pytest

from cases.support import KERAS_3, keras
from cases.upgrade import both_sides
from cases.upgrade.both_sides import WORDS, chain, names, on_both, on_keras_2, signed

pytestmark = on_both
upgrade = both_sides.upgrade
layers = keras.layers


def encoded():
    return chain(WORDS, layers.IntegerLookup(vocabulary=[1, 2], output_mode="multi_hot"))


def binned():
    return chain(signed(3, 4), layers.Discretization([-0.5, 0.5]))


def cast(builder, dtype):
    model, inputs = builder()
    return chain(inputs, *model.layers, layers.Lambda(lambda x: keras.ops.cast(x, dtype)))


def encoded_as_floats():
    return cast(encoded, "float32")


def binned_as_int64():
    return cast(binned, "int64")


def test_the_dtypes_change():
    dtypes = [model(inputs).dtype for model, inputs in (encoded(), binned())]

    assert dtypes == (["int64", "int32"] if KERAS_3 else ["float32", "int64"])


@on_keras_2
@names("keras-3-encoding-dtype", match="returns")
@pytest.mark.parametrize("builder", [encoded, binned])
def test_plugin_names_the_cause(upgrade, builder):
    upgrade(builder)


@on_keras_2
@pytest.mark.parametrize(
    ("builder", "fix"), [(encoded, encoded_as_floats), (binned, binned_as_int64)]
)
def test_the_fix_gives_the_numbers_of_keras_2(upgrade, builder, fix):
    upgrade(builder, fix)
