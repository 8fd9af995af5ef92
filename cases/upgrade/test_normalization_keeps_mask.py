"""In Keras 3, a mask gets past `Normalization` and `Identity`.

Symptom: a model with `Masking` before `Normalization` gives other outputs for padded rows, with no
error.

Cause: Keras 2 drops the mask there, so the later layers were trained on the padding. Keras 3 hands
the mask on.

Fix: follow the layer with `Lambda(lambda x: x + 0)`, which drops the mask.

Source: the constructors of `Normalization` and `Identity` in Keras 2.15 and 3.16.
"""

import numpy as np

from cases.support import KERAS_3, keras
from cases.upgrade import both_sides
from cases.upgrade.both_sides import WORDS, chain, names, on_both, on_keras_2, signed

pytestmark = on_both
upgrade = both_sides.upgrade
layers = keras.layers

STEPS = signed(3, 5, 2) * (WORDS > 0)[..., None]


def around(*middle):
    return chain(STEPS, layers.Masking(), *middle, layers.GlobalAveragePooling1D())


def broken(*more):
    return around(layers.Normalization(mean=0.5, variance=2.0), *more)


def fixed():
    return broken(layers.Lambda(lambda x: x + 0))


def test_the_padding_is_left_out_until_the_fix():
    model, _ = around(layers.Identity())
    mended, _ = around(layers.Identity(), layers.Lambda(lambda x: x + 0))

    counted = STEPS[0, :3] if KERAS_3 else STEPS[0]
    np.testing.assert_allclose(model(STEPS)[0], counted.mean(0), rtol=1e-5)
    np.testing.assert_allclose(mended(STEPS)[0], STEPS[0].mean(0), rtol=1e-5)


@on_keras_2
@names("keras-3-keeps-mask", match="hands its mask on")
def test_plugin_names_the_cause(upgrade):
    upgrade(broken)


@on_keras_2
def test_the_fix_gives_the_numbers_of_keras_2(upgrade):
    upgrade(broken, fixed)
