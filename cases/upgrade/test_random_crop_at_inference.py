"""`RandomCrop` does nothing outside training in Keras 3.

Symptom: after the upgrade, the layers behind `RandomCrop` get whole images when the model predicts.

Cause: outside training Keras 2 resizes to the crop's size, and Keras 3 returns the input.

Fix: follow it with `Resizing(height, width, crop_to_aspect_ratio=True)`, which leaves a crop as it
is.

Source: `RandomCrop.call` of Keras 2.15, and `RandomCrop.transform_images` of Keras 3.16.
"""

from cases.support import KERAS_3, keras
from cases.upgrade import both_sides
from cases.upgrade.both_sides import chain, names, on_both, on_keras_2, signed

pytestmark = on_both
upgrade = both_sides.upgrade
layers = keras.layers

IMAGES = signed(3, 5, 8, 1)


def broken():
    return chain(IMAGES, layers.RandomCrop(3, 3))


def fixed():
    return chain(IMAGES, layers.RandomCrop(3, 3), layers.Resizing(3, 3, crop_to_aspect_ratio=True))


def test_the_images_keep_their_size():
    images = layers.RandomCrop(3, 3)(IMAGES, training=False)

    assert images.shape[1:3] == ((5, 8) if KERAS_3 else (3, 3))


@on_keras_2
@names("keras-3-random-crop", match="does nothing in Keras 3")
def test_plugin_names_the_cause(upgrade):
    upgrade(broken)


@on_keras_2
def test_the_fix_gives_the_numbers_of_keras_2(upgrade):
    upgrade(broken, fixed)
