"""A layer that wraps another one, and builds it, cannot be loaded.

Symptom: `load_model` raises `ValueError: You cannot add new elements of state (variables or
sub-layers) to a layer that is already built`.

Cause: the wrapped layer's config holds its input shape, so Keras 3 builds it inside the wrapper's
`from_config()`. The wrapper's `build()` then builds it a second time.

Fix: build the sublayer only if it is not built yet.

Source: https://github.com/keras-team/keras/issues/21147
"""

import pytest

from cases.support import keras, registered

pytestmark = pytest.mark.tf_requires(keras=">=3")


@registered
class Skip(keras.layers.Layer):
    def __init__(self, branch, **kwargs):
        super().__init__(**kwargs)
        self.branch = branch

    def build(self, shape):
        self.branch.build(shape)

    def call(self, rows):
        return rows + self.branch(rows)

    def get_config(self):
        return dict(super().get_config(), branch=keras.layers.serialize(self.branch))

    @classmethod
    def from_config(cls, config):
        return cls(**dict(config, branch=keras.layers.deserialize(config["branch"])))


@registered
class SkipThatBuildsOnce(Skip):
    def build(self, shape):
        if not self.branch.built:
            self.branch.build(shape)


def broken():
    return keras.Sequential([keras.Input((3,)), Skip(keras.layers.Dense(3))])


def fixed():
    return keras.Sequential([keras.Input((3,)), SkipThatBuildsOnce(keras.layers.Dense(3))])


def test_the_second_build_is_refused(tmp_path):
    broken().save(tmp_path / "model.keras")

    with pytest.raises(ValueError, match="cannot add new elements of state"):
        keras.models.load_model(tmp_path / "model.keras")


@pytest.mark.tf_known_failure(
    "keras", reason="built twice", stage="load", diagnosis="sublayer-built-twice"
)
def test_plugin_names_the_cause(tf_roundtrip):
    tf_roundtrip(broken, formats=["keras"])


def test_plugin_passes_the_fixed_model(tf_roundtrip):
    tf_roundtrip(fixed, formats=["keras"])
