"""`get_config()` stores one argument under the key of another.

Symptom: no error and equal weights, but other predictions. A test that gives both arguments the
same value passes.

Cause: a line of `get_config()` was copied, and only its key was changed. Loading hands the
constructor the first argument's value for both.

Fix: return each argument under its own name. Test with a different value for each.
"""

import numpy as np
import pytest

from cases.support import NATIVE, NATIVE_FILE, keras, registered


@registered
class Affine(keras.layers.Layer):
    def __init__(self, scale=1.0, offset=1.0, **kwargs):
        super().__init__(**kwargs)
        self.scale = scale
        self.offset = offset

    def call(self, inputs):
        return inputs * self.scale + self.offset

    def get_config(self):
        return dict(super().get_config(), scale=self.scale, offset=self.scale)


@registered
class AffineWithOwnOffset(Affine):
    def get_config(self):
        return dict(super().get_config(), offset=self.offset)


def model_with(layer):
    features = keras.Input((3,))
    model = keras.Model(features, layer(features))
    return model, np.array([[0.5, -1.0, 2.0], [1.5, 0.25, -3.0]], "float32")


def broken():
    return model_with(Affine(scale=2.0, offset=0.5))


def fixed():
    return model_with(AffineWithOwnOffset(scale=2.0, offset=0.5))


@pytest.mark.parametrize(("offset", "error"), [(0.5, 1.5), (2.0, 0.0)])
def test_the_outputs_shift_unless_both_arguments_are_equal(tmp_path, offset, error):
    model, features = model_with(Affine(scale=2.0, offset=offset))
    model.save(str(tmp_path / NATIVE_FILE))
    loaded = keras.models.load_model(str(tmp_path / NATIVE_FILE))

    np.testing.assert_array_equal(loaded(features) - model(features), error)


@pytest.mark.tf_known_failure(
    NATIVE, reason="offset comes back as scale", stage="compare", diagnosis="argument-changed"
)
def test_plugin_names_the_cause(tf_roundtrip):
    tf_roundtrip(broken, formats=[NATIVE])


def test_plugin_passes_the_fixed_model(tf_roundtrip):
    tf_roundtrip(fixed, formats=[NATIVE])
