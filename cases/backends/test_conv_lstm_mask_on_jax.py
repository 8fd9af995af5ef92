"""On JAX, a convolutional LSTM lays its mask along the wrong axis.

Symptom: with a mask, `ConvLSTM1D`, `2D` and `3D` raise "Incompatible shapes for broadcasting". If
the batch happens to be as large as the last spatial axis of the output, they give other numbers
without an error.

Cause: the loop of the JAX backend gives each step's mask the shape (batch, 1), whatever the rank of
the state.

Fix: pass `unroll=True`, whose loop expands the mask.

Source: `rnn` in Keras 3.16's JAX backend.
"""

import numpy as np

from cases.backends.other_side import (
    error_of,
    from_tensorflow,
    names,
    needs,
    result_on,
    signed,
)
from cases.support import keras

pytestmark = [*from_tensorflow, needs("jax")]
#: Three rows, of two steps, of three positions. The last step of the first row is padding.
FRAMES = signed(3, 2, 3, 1)
FRAMES[0, 1] = 0


def broken(unroll=False):
    frames = keras.Input(FRAMES.shape[1:])
    mask = keras.ops.any(keras.ops.not_equal(frames, 0), axis=(2, 3))
    layer = keras.layers.ConvLSTM1D(2, 1, bias_initializer="ones", unroll=unroll)
    return keras.Model(frames, layer(frames, mask=mask)), FRAMES


def fixed():
    return broken(unroll=True)


def symptoms():
    layer, mask = keras.layers.ConvLSTM1D(2, 1, bias_initializer="ones"), FRAMES.any(axis=(2, 3))
    padded, short = layer(FRAMES, mask=mask), layer(FRAMES[:, :1])
    return {
        "reads_padding": not np.allclose(padded[0], short[0], atol=1e-5),
        "of_two_rows": error_of(lambda: layer(FRAMES[:2], mask=mask[:2])),
    }


def test_the_mask_is_misread():
    on_jax = result_on("jax", symptoms)

    assert symptoms() == {"reads_padding": False, "of_two_rows": None}
    assert on_jax["reads_padding"]
    assert "Incompatible shapes for broadcasting" in on_jax["of_two_rows"]


@names("other-backend", r"\(ConvLSTM1D\)")
def test_plugin_names_the_layer(tf_roundtrip):
    tf_roundtrip(broken, formats="keras", load_in="jax")


def test_an_unrolled_layer_passes(tf_roundtrip):
    tf_roundtrip(fixed, formats="keras", load_in="jax")
