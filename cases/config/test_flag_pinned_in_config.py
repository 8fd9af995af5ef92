"""`get_config()` returns a constant for a flag.

Symptom: no error, and other predictions, but only for a model that sets the flag. Every test that
leaves it at its default passes.

Cause: the config holds the flag's default in place of its value.

Fix: return the attribute. Test each flag off its default, as `--tf-discover` does unasked.
"""

import numpy as np
import pytest

from cases.support import NATIVE, NATIVE_FILE, keras, registered

SCORES = np.array([[1.0, -2.0], [-3.0, 4.0]], "float32")


@registered
class Signed(keras.layers.Layer):
    def __init__(self, negate=False, **kwargs):
        super().__init__(**kwargs)
        self.negate = negate

    def call(self, scores):
        return -scores if self.negate else scores + 0

    def get_config(self):
        return dict(super().get_config(), negate=False)


@registered
class SignedWithFlag(Signed):
    def get_config(self):
        return dict(super().get_config(), negate=self.negate)


def around(layer):
    scores = keras.Input((2,))
    return keras.Model(scores, layer(scores))


@pytest.mark.parametrize("negate", [False, True])
def test_the_loaded_layer_never_negates(tmp_path, negate):
    around(Signed(negate)).save(str(tmp_path / NATIVE_FILE))

    loaded = keras.models.load_model(str(tmp_path / NATIVE_FILE))

    np.testing.assert_array_equal(loaded(SCORES), SCORES)


@pytest.mark.tf_known_failure(reason="a constant", match="negate", diagnosis="argument-changed")
def test_plugin_names_the_cause(tf_roundtrip):
    tf_roundtrip(around(Signed(negate=True)), SCORES, formats=NATIVE)


def test_plugin_passes_the_fixed_layer(tf_roundtrip):
    tf_roundtrip(around(SignedWithFlag(negate=True)), SCORES, formats=NATIVE)
