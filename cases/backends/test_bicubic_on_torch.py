"""Bicubic resizing gives other pixels on PyTorch.

Symptom: no error, but `Resizing` and `UpSampling2D` with `interpolation="bicubic"` return other
values.

Cause: the cubic kernel has the parameter -0.5 on TensorFlow, and -0.75 on PyTorch.

Fix: use `"lanczos3"` or `"bilinear"`, which agree.

Source: `resize` in Keras 3.16's backends, which calls each library's own function.
"""

import numpy as np
import pytest

from cases.backends.other_side import chain, from_tensorflow, names, needs, result_on, signed
from cases.support import keras

pytestmark = [*from_tensorflow, needs("torch")]


def broken(interpolation="bicubic"):
    return chain(signed(3, 6, 6, 1), keras.layers.Resizing(9, 9, interpolation))


def fixed():
    return broken("lanczos3")


def undershoot():
    """What one bright column adds to a new pixel that is 1.25 columns away from it."""
    image = np.zeros((1, 8, 8, 1), "float32")
    image[:, :, 4] = 1
    return keras.layers.UpSampling2D(interpolation="bicubic")(image)[0, 8, 6, 0]


def kernel(parameter, distance=1.25):
    return parameter * (distance - 1) * (distance - 2) ** 2


def test_the_kernel_is_another():
    assert float(undershoot()) == pytest.approx(kernel(-0.5))
    assert result_on("torch", undershoot) == pytest.approx(kernel(-0.75))


@names("other-backend", r"\(Resizing\) has the same weights and inputs", stage="compare")
def test_plugin_names_the_layer(tf_roundtrip):
    tf_roundtrip(broken, formats="keras", load_in="torch")


def test_lanczos_passes(tf_roundtrip):
    tf_roundtrip(fixed, formats="keras", load_in="torch")
