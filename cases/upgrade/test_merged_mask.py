"""After `Add` or `Concatenate`, Keras 3 masks fewer steps.

Symptom: a model that adds unmasked positions to masked words gives other outputs for padded rows,
with no error.

Cause: Keras 2 masks a step that any input masks. Keras 3 masks one that all inputs mask, so one
input without a mask ends the masking.

Fix: compute the mask yourself, and pass it as `mask=` to the layers that follow.

Source: `compute_mask` in layers/merging/base_merge.py and concatenate.py of Keras 2.15 and 3.16.
"""

import numpy as np
import pytest

from cases.support import KERAS_3, keras
from cases.upgrade import both_sides
from cases.upgrade.both_sides import WORDS, names, on_both, on_keras_2

pytestmark = on_both
upgrade = both_sides.upgrade
layers = keras.layers


def around(merge, passes_mask=False):
    words = keras.Input((5,), dtype="int32")
    merged = merge([layers.Embedding(5, 3, mask_zero=True)(words), layers.Embedding(5, 3)(words)])
    mask = {"mask": keras.ops.not_equal(words, 0)} if passes_mask else {}
    return keras.Model(words, layers.GlobalAveragePooling1D()(merged, **mask)), WORDS


def added():
    return around(layers.Add())


def added_with_mask():
    return around(layers.Add(), passes_mask=True)


def joined():
    return around(layers.Concatenate())


def joined_with_mask():
    return around(layers.Concatenate(), passes_mask=True)


@pytest.mark.parametrize("kind", ["Add", "Concatenate"])
def test_two_masks_are_merged_another_way(kind):
    steps = np.array([[[1.0], [1.0], [0.0]], [[1.0], [0.0], [0.0]]], "float32")

    merged = getattr(layers, kind)()([layers.Masking()(one[None]) for one in steps])

    assert np.array(merged._keras_mask).tolist() == [[True, KERAS_3, False]]


@on_keras_2
@names("keras-3-merged-mask", match="another mask")
@pytest.mark.parametrize("builder", [added, joined])
def test_plugin_names_the_cause(upgrade, builder):
    upgrade(builder)


@on_keras_2
@pytest.mark.parametrize(("builder", "fix"), [(added, added_with_mask), (joined, joined_with_mask)])
def test_the_fix_gives_the_numbers_of_keras_2(upgrade, builder, fix):
    upgrade(builder, fix)
