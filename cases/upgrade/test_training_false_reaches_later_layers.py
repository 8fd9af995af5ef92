"""In Keras 3.16, `training=False` for one layer also holds for the layers after it.

Symptom: in a model that calls a frozen base with `training=False`, the head's dropout drops nothing
in `fit`, and its batch norm learns no statistics. There is no error.

Cause: the argument is stored in a context that the whole call shares, and is not taken back when
that layer returns.

Fix: set `trainable = False` on the base, which keeps its batch norm in inference, and leave the
argument out.

Source: `Layer._resolve_and_populate_arg` and `Functional.call` in Keras 3.16.
"""

import numpy as np
import pytest

from cases.support import KERAS_3, keras
from cases.upgrade.both_sides import on_both, signed

pytestmark = on_both
layers = keras.layers

ROWS = 3 * signed(32, 4)
on_keras_3 = pytest.mark.tf_requires(tf="2.22", keras=">=3")


def with_head(head, **mode):
    start = keras.Input((4,))
    base = keras.Sequential([keras.Input((4,)), layers.BatchNormalization()])
    base.trainable = False
    model = keras.Model(start, head(base(start, **mode)))
    model.compile("sgd", "mse")
    return model


def broken():
    return with_head(layers.BatchNormalization(), training=False)


def fixed():
    return with_head(layers.BatchNormalization())


def test_dropout_is_off_until_the_fix():
    def drops(**mode):
        return (np.array(with_head(layers.Dropout(0.5), **mode)(ROWS, training=True)) == 0).any()

    assert drops(training=False) == (not KERAS_3)
    assert drops()


@on_keras_3
@pytest.mark.tf_known_failure(reason="Keras 3", stage="train", match="the loss differs")
def test_plugin_finds_another_loss(tf_roundtrip, other_tensorflow):
    tf_roundtrip.matches(broken, broken, ROWS, targets=ROWS, reference_in=other_tensorflow("2.15"))


@on_keras_3
def test_the_fix_trains_as_in_keras_2(tf_roundtrip, other_tensorflow):
    tf_roundtrip.matches(fixed, broken, ROWS, targets=ROWS, reference_in=other_tensorflow("2.15"))
