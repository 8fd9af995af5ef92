"""Keras 3 resizes uint8 images to uint8.

Symptom: `Resizing` returns uint8 instead of float32 after the upgrade, and each pixel loses its
fraction.

Cause: Keras 2's image layers return floats. In Keras 3, `Resizing` and `UpSampling2D` cast back to
the input's dtype, and `RandomBrightness` and `RandomContrast` do not cast outside training.

Fix: cast the images to float32 first.

Source: `Resizing.call` of Keras 2.15, and `Resizing._transform_images` of Keras 3.16.
"""

import pytest

from cases.support import KERAS_3, keras
from cases.upgrade import both_sides
from cases.upgrade.both_sides import chain, names, on_both, on_keras_2, signed

pytestmark = on_both
upgrade = both_sides.upgrade
layers = keras.layers

IMAGES = (signed(3, 5, 4, 1) * 40 % 256).astype("uint8")
KINDS = {
    "Resizing": lambda: layers.Resizing(3, 3),
    "UpSampling2D": lambda: layers.UpSampling2D(interpolation="bilinear"),
    "RandomBrightness": lambda: layers.RandomBrightness(0.2),
    "RandomContrast": lambda: layers.RandomContrast(0.2),
}


def broken():
    return chain(IMAGES, KINDS["Resizing"]())


def fixed():
    images = keras.Input(IMAGES.shape[1:], dtype="uint8")
    return keras.Model(images, KINDS["Resizing"]()(keras.ops.cast(images, "float32"))), IMAGES


@pytest.mark.parametrize("kind", KINDS)
def test_integers_stay_integers_until_the_fix(kind):
    layer = KINDS[kind]()

    assert layer(IMAGES, training=False).dtype == ("uint8" if KERAS_3 else "float32")
    assert layer(IMAGES.astype("float32"), training=False).dtype == "float32"


@on_keras_2
@names("keras-3-integer-images", match="uint8 in Keras 3")
def test_plugin_names_the_cause(upgrade):
    upgrade(broken)


@on_keras_2
def test_the_fix_gives_the_numbers_of_keras_2(upgrade):
    upgrade(broken, fixed)
