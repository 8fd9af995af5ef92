"""Models for both Keras versions. This module is imported where there is no pytest."""

import numpy as np

from cases.support import KERAS_3, keras
from tests.models import around, trained

layers = keras.layers

#: Zero is padding.
WORDS = np.array([[1, 2, 3, 0], [4, 0, 0, 0], [1, 4, 2, 2]], "int32")
STEPS = np.linspace(-1, 2, 24, dtype="float32").reshape(2, 3, 4)
IMAGES = (7 * np.arange(32)).astype("uint8").reshape(2, 4, 4, 1)


def chain(inputs, *steps):
    return trained(around(*steps, shape=inputs.shape[1:], dtype=inputs.dtype.name)), inputs


def with_other_weights(model):
    if KERAS_3:
        model.set_weights([-weight for weight in model.get_weights()])
    return model


def conv_lstm_with_other_weights():
    model, inputs = chain(STEPS[..., None], layers.ConvLSTM1D(1, 1, activation="hard_sigmoid"))
    return with_other_weights(model), inputs


def stateful_with_other_weights():
    steps, state = keras.Input((3, 4), batch_size=2), keras.Input((4,), batch_size=2)
    last = layers.SimpleRNN(4, stateful=True)(steps, initial_state=state)
    return with_other_weights(trained(keras.Model([steps, state], last))), [STEPS, STEPS[:, 0]]


def pooled(middle, masked):
    return chain(
        WORDS, layers.Embedding(5, 4, mask_zero=masked), middle, layers.GlobalAveragePooling1D()
    )


def mask_zero_forgotten():
    return pooled(layers.TimeDistributed(layers.Dense(2)), masked=not KERAS_3)


def mask_zero_added():
    return pooled(layers.Identity(), masked=KERAS_3)


def merged(merge, masked):
    words = keras.Input((4,), dtype="int32")
    both = merge([layers.Embedding(5, 4, mask_zero=masked)(words) for _ in range(2)])
    return trained(keras.Model(words, layers.GlobalAveragePooling1D()(both))), WORDS


def mask_zero_forgotten_before_a_merge():
    return merged(layers.Add(), masked=not KERAS_3)


def maximum_for_multiply():
    return merged(layers.Maximum() if KERAS_3 else layers.Multiply(), masked=True)


def softmax_on_another_axis():
    scores, mask = keras.Input((3, 4)), keras.Input((3, 4), dtype="bool")
    shares = layers.Softmax(axis=1 if KERAS_3 else 2)(scores, mask=mask)
    return keras.Model([scores, mask], shares), [STEPS, np.arange(24).reshape(2, 3, 4) % 5 > 0]


class MaskZeros(layers.Layer):
    """Keras 2's `GroupNormalization` needs a mask for each value."""

    def call(self, x):
        return x + 0.0

    def compute_mask(self, x, mask=None):
        return x != 0


def other_groups():
    norm = layers.GroupNormalization(2 if KERAS_3 else 1)
    return chain(STEPS * (STEPS > -0.9), MaskZeros(), norm)


def other_crop():
    size = 4 if KERAS_3 else 2
    return chain(IMAGES.astype("float32"), layers.RandomCrop(size, size))


def other_size():
    return chain(IMAGES, layers.Resizing(3, 3 if KERAS_3 else 2))


def other_vocabulary():
    words = [1, 2, 3] if KERAS_3 else [3, 2, 1]
    return chain(WORDS, layers.IntegerLookup(vocabulary=words, output_mode="multi_hot"))


def norm_on_another_axis():
    inputs = STEPS.copy()
    inputs[0, 0, 0] = 1e-8
    return chain(inputs, layers.UnitNormalization(axis=1 if KERAS_3 else 2))


def gated():
    """The same code for both, on a built-in layer that Keras 3 changed."""
    return chain(STEPS, layers.Dense(2, activation="hard_sigmoid"))
