"""A confident wrong answer has a capped loss, and no gradient, on JAX and PyTorch.

Symptom: no error, but `BinaryFocalCrossentropy(from_logits=True)` stops growing at a logit of
about 16, and the model does not learn from such a row.

Cause: the loss takes the sigmoid of the logits. Only on TensorFlow does Keras then find the logits
again. The other backends clip the probability to 1e-7.

Fix: write the loss with `ops.binary_crossentropy(..., from_logits=True)`.

Source: `binary_focal_crossentropy` and the backends' `binary_crossentropy` in Keras 3.16.
"""

import numpy as np
import pytest

from cases.backends.other_side import chain, from_tensorflow, names, on_each, result_on, signed
from cases.support import keras, registered

pytestmark = from_tensorflow
LABELS = np.ones((3, 1), "float32")


@registered
def focal_from_logits(labels, logits):
    probability = keras.ops.sigmoid(logits)
    miss = labels * (1 - probability) + (1 - labels) * probability
    return miss**2 * keras.ops.binary_crossentropy(labels, logits, from_logits=True)


def broken(loss=None):
    confident = keras.layers.Dense(1, bias_initializer=keras.initializers.Constant(-40))
    model, x = chain(signed(3, 4), confident)
    model.compile("sgd", loss or keras.losses.BinaryFocalCrossentropy(from_logits=True))
    return model, x


def fixed():
    return broken(focal_from_logits)


def loss_of_a_miss():
    return keras.losses.BinaryFocalCrossentropy(from_logits=True)(LABELS, -40 * LABELS)


@on_each
def test_the_loss_is_capped(backend):
    assert float(loss_of_a_miss()) == pytest.approx(40)
    assert result_on(backend, loss_of_a_miss) == pytest.approx(-np.log(1e-7))


@on_each
@names("other-backend", "cause: the same weights take another training step", stage="resume")
def test_plugin_shows_the_step(tf_roundtrip, backend):
    tf_roundtrip(broken, targets=LABELS, formats="keras", load_in=backend)


@on_each
def test_a_loss_that_keeps_the_logits_passes(tf_roundtrip, backend):
    tf_roundtrip(fixed, targets=LABELS, formats="keras", load_in=backend)
