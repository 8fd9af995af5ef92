"""Histogram equalisation rounds its clip limit down on PyTorch.

Symptom: no error, but `ContrastLimitedAdaptiveHistogramEqualization` returns other pixels.

Cause: the layer casts its limit, `clip_limit` times a tile's pixels over 256, to the dtype of its
histograms. Only on PyTorch are those integers.

Fix: choose a `clip_limit` that makes that limit a whole number.

Source: `_clahe` of that layer, and `one_hot` of the PyTorch backend, in Keras 3.16.
"""

import numpy as np

from cases.backends.other_side import chain, from_tensorflow, names, needs, result_on, signed
from cases.support import keras

pytestmark = [*from_tensorflow, needs("torch")]
#: Each image is one tile of 256 pixels.
IMAGES = np.round(128 + 5 * signed(3, 16, 16, 1))


def broken(clip_limit=4.5):
    equalise = keras.layers.ContrastLimitedAdaptiveHistogramEqualization
    return chain(IMAGES, equalise(clip_limit=clip_limit, tile_grid_size=(1, 1)))


def fixed():
    return broken(clip_limit=4.0)


def effect_of_the_fraction():
    with_fraction, whole = (model(images) for model, images in (broken(), fixed()))
    return keras.ops.max(keras.ops.abs(with_fraction - whole))


def test_the_fraction_is_lost():
    assert effect_of_the_fraction() > 1
    assert result_on("torch", effect_of_the_fraction) == 0


@names("other-backend", r"Equalization\) has the same weights and inputs", stage="compare")
def test_plugin_names_the_layer(tf_roundtrip):
    tf_roundtrip(broken, formats="keras", load_in="torch")


def test_a_whole_limit_passes(tf_roundtrip):
    tf_roundtrip(fixed, formats="keras", load_in="torch")
