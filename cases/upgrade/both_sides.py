"""What the cases on Keras 3's other numbers share.

Their plain tests run on Keras 2.15 and on Keras 3.16, and state what each gives. The plugin's
tests make the model on 2.15, and load its weights on 2.22.
"""

import numpy as np
import pytest

from cases.support import TF, keras

on_both = pytest.mark.skipif(
    TF != (2, 15) and TF < (2, 22), reason="compares TensorFlow 2.15 with 2.22"
)
on_keras_2 = pytest.mark.tf_requires(tf="2.15")

#: Zero is padding.
WORDS = np.array([[1, 2, 3, 0, 0], [4, 0, 0, 0, 0], [1, 4, 2, 2, 3]], "int32")


def signed(*shape):
    return np.random.RandomState(0).normal(size=shape).astype("float32")


def chain(inputs, *layers):
    """A model of these layers, with its inputs."""
    start = keras.Input(inputs.shape[1:], dtype=inputs.dtype.name)
    return keras.Sequential([start, *layers]), inputs


def old_hard_sigmoid(x):
    return keras.ops.clip(0.2 * x + 0.5, 0.0, 1.0)


def names(cause, **more):
    """Marks a test whose check must fail with this diagnosis."""
    return pytest.mark.tf_known_failure(reason="Keras 3", stage="compare", diagnosis=cause, **more)


@pytest.fixture
def upgrade(tf_roundtrip, other_tensorflow):
    """Checks a Keras 2 model against what `rebuild` makes on Keras 3, by default the same code."""

    def check(builder, rebuild=None, raises=True, **options):
        run = tf_roundtrip if raises else tf_roundtrip.check
        options.update(rebuild=rebuild or builder, load_in=other_tensorflow("2.22"))
        return run(builder, formats="weights", **options)

    return check
