"""The config of a layer's helper object leaves out an argument.

Symptom: no error, and other predictions. The layer's own config is complete, and equal before and
after loading.

Cause: the layer stores its helper by the helper's `get_config()`, which lacks one of the helper's
constructor arguments.

Fix: return it from the helper's `get_config()`. `--tf-discover` varies a helper's arguments too.
"""

import numpy as np
import pytest

from cases.support import NATIVE, NATIVE_FILE, keras, registered

SAMPLES = np.array([[1.0, 2.0, 3.0], [4.0, 5.0, 6.0]], "float32")


class Window:
    def __init__(self, size, decay=1.0):
        self.size, self.decay = size, decay

    def weights(self):
        return self.decay ** np.arange(self.size, dtype="float32")

    def get_config(self):
        return {"size": self.size}


class WindowWithDecay(Window):
    def get_config(self):
        return {"size": self.size, "decay": self.decay}


@registered
class Windowed(keras.layers.Layer):
    def __init__(self, window, **kwargs):
        super().__init__(**kwargs)
        self.window = window

    def call(self, samples):
        return samples * self.window.weights()

    def get_config(self):
        return dict(super().get_config(), window=self.window.get_config())

    @classmethod
    def from_config(cls, config):
        return cls(**dict(config, window=Window(**config["window"])))


def around(window):
    samples = keras.Input((3,))
    return keras.Model(samples, Windowed(window)(samples))


def test_the_loaded_window_does_not_decay(tmp_path):
    model = around(Window(3, decay=0.5))
    model.save(str(tmp_path / NATIVE_FILE))

    loaded = keras.models.load_model(str(tmp_path / NATIVE_FILE))

    assert loaded.layers[-1].get_config() == model.layers[-1].get_config()
    np.testing.assert_array_equal(model(SAMPLES), SAMPLES * [1.0, 0.5, 0.25])
    np.testing.assert_array_equal(loaded(SAMPLES), SAMPLES)


@pytest.mark.tf_known_failure(reason="no decay", match="decay", diagnosis="attribute-not-saved")
def test_plugin_names_the_cause(tf_roundtrip):
    tf_roundtrip(around(Window(3, decay=0.5)), SAMPLES, formats=NATIVE)


def test_plugin_passes_the_fixed_helper(tf_roundtrip):
    tf_roundtrip(around(WindowWithDecay(3, decay=0.5)), SAMPLES, formats=NATIVE)
