"""A quantised model with a custom block cannot be loaded.

Symptom: `load_model` raises `ValueError: Layer 'inner' expected 2 variables, but received 3`.

Cause: `quantize("int8")` changes the dtype policy of the block's `Dense`, and gives it a scale. The
block's constructor makes a float `Dense` anew, since no config holds that policy.

Fix: put the sublayer's policy into the block's config, and make the sublayer with it.

Source: https://github.com/keras-team/keras/issues/21378
"""

import pytest

from cases.support import keras, registered

pytestmark = pytest.mark.tf_requires(keras=">=3")


@registered
class Block(keras.layers.Layer):
    def __init__(self, policy=None, **kwargs):
        super().__init__(**kwargs)
        self.inner = keras.layers.Dense(2, dtype=policy, name="inner")

    def build(self, shape):
        self.inner.build(shape)

    def call(self, rows):
        return keras.ops.tanh(self.inner(rows))


@registered
class BlockWithPolicy(Block):
    def get_config(self):
        return dict(super().get_config(), policy=self.inner.dtype_policy.name)


def quantised(block):
    model = keras.Sequential([keras.Input((3,)), block])
    model.quantize("int8")
    return model


def broken():
    return quantised(Block())


def fixed():
    return quantised(BlockWithPolicy())


def test_the_int8_weights_do_not_fit_the_float_layer(tmp_path):
    model = broken()
    model.save(tmp_path / "model.keras")

    with pytest.raises(ValueError, match="expected 2 variables, but received 3"):
        keras.models.load_model(tmp_path / "model.keras")


@pytest.mark.tf_known_failure(
    "keras", reason="the policy is lost", stage="load", diagnosis="attribute-not-saved"
)
def test_plugin_names_the_cause(tf_roundtrip):
    tf_roundtrip(broken, formats=["keras"])


def test_plugin_passes_the_fixed_model(tf_roundtrip):
    tf_roundtrip(fixed, formats=["keras"])
