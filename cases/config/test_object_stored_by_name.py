"""An object that a layer holds comes back with its default arguments.

Symptom: no error and equal weights, but other predictions. A test that leaves the object at its
defaults passes.

Cause: `get_config()` stores only the name of the object's class. That is enough to make one of the
same class, so loading succeeds.

Fix: store the object with `serialize_keras_object`, which keeps its config too.
"""

import numpy as np
import pytest
import tensorflow as tf

from cases.support import NATIVE, NATIVE_FILE, keras, registered


@registered
class Clip(keras.layers.Layer):
    def __init__(self, limit=1.0, **kwargs):
        super().__init__(**kwargs)
        self.limit = limit

    def call(self, inputs):
        return tf.clip_by_value(inputs, -self.limit, self.limit)

    def get_config(self):
        return dict(super().get_config(), limit=self.limit)


QUANTISERS = {"Clip": Clip}


@registered
class Quantised(keras.layers.Layer):
    def __init__(self, quantiser, **kwargs):
        super().__init__(**kwargs)
        self.quantiser = QUANTISERS[quantiser]() if isinstance(quantiser, str) else quantiser

    def call(self, inputs):
        return self.quantiser(inputs)

    def get_config(self):
        return dict(super().get_config(), quantiser=type(self.quantiser).__name__)


@registered
class QuantisedAndStoredWhole(Quantised):
    def get_config(self):
        quantiser = keras.utils.serialize_keras_object(self.quantiser)
        return dict(super().get_config(), quantiser=quantiser)

    @classmethod
    def from_config(cls, config):
        return cls(**dict(config, quantiser=keras.layers.deserialize(config["quantiser"])))


def model_with(layer):
    features = keras.Input((3,))
    model = keras.Model(features, layer(features))
    return model, np.array([[0.5, -1.0, 2.0], [1.5, 0.25, -3.0]], "float32")


def broken():
    return model_with(Quantised(Clip(limit=2.0)))


def fixed():
    return model_with(QuantisedAndStoredWhole(Clip(limit=2.0)))


def test_the_loaded_model_clips_at_the_default(tmp_path):
    model, features = broken()
    model.save(str(tmp_path / NATIVE_FILE))
    loaded = keras.models.load_model(str(tmp_path / NATIVE_FILE))

    assert (np.max(model(features)), np.max(loaded(features))) == (2.0, 1.0)


@pytest.mark.tf_known_failure(
    NATIVE, reason="the limit is not saved", stage="compare", diagnosis="argument-changed"
)
def test_plugin_names_the_cause(tf_roundtrip):
    tf_roundtrip(broken, formats=[NATIVE])


def test_plugin_prints_the_fix_that_works(tf_roundtrip):
    (failure,) = tf_roundtrip.check(broken, formats=[NATIVE]).failures

    assert "serialize_keras_object" in failure.diagnosis.fix


def test_plugin_passes_the_fixed_model(tf_roundtrip):
    tf_roundtrip(fixed, formats=[NATIVE])
