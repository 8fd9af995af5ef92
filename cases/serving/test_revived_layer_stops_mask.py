"""A Keras 2 SavedModel comes back from `load_model` with other outputs for padded rows.

Symptom: no error. Rows without padding get the same outputs, and the pooling now averages the
padding of the others in.

Cause: `load_model` does not know the custom layer's class, and revives the layer from its traced
call. That stand-in does not pass the mask on.

Fix: register the class, or pass it in `custom_objects`.

Source: https://github.com/keras-team/keras/issues/15510
"""

import numpy as np
import pytest

from cases.support import export, keras, registered

pytestmark = pytest.mark.tf_requires(tf=">=2.3", keras="2")

WORDS = np.array([[4, 2, 7], [5, 0, 0]], "int32")


class Squash(keras.layers.Layer):
    def __init__(self, **kwargs):
        super().__init__(**kwargs)
        self.supports_masking = True

    def call(self, x):
        return x / (1 + abs(x))


@registered
class RegisteredSquash(Squash):
    pass


def averaged(layer):
    words = keras.Input((3,), dtype="int32")
    vectors = layer(keras.layers.Embedding(8, 2, mask_zero=True)(words))
    return keras.Model(words, keras.layers.GlobalAveragePooling1D()(vectors)), WORDS


def broken():
    return averaged(Squash())


def fixed():
    return averaged(RegisteredSquash())


def test_only_the_padded_row_changes(tmp_path):
    model, _ = broken()
    export(model, tmp_path)

    before, after = model(WORDS), keras.models.load_model(str(tmp_path))(WORDS)

    assert np.isclose(before, after).all(axis=1).tolist() == [True, False]


@pytest.mark.tf_known_failure(
    "keras_saved_model", reason="the mask", stage="compare", diagnosis="revived-layer-stops-mask"
)
def test_plugin_names_the_cause_and_passes_the_graph(tf_roundtrip):
    tf_roundtrip(broken, formats=["keras_saved_model", "saved_model"])


def test_plugin_passes_both_fixes(tf_roundtrip):
    tf_roundtrip(fixed, formats="keras_saved_model")
    tf_roundtrip(broken, formats="keras_saved_model", custom_objects={"Squash": Squash})
