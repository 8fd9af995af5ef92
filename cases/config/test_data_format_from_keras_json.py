"""A model works on the machine that trained it, and gives other numbers on any other.

Symptom: no error. The same file, with the same TensorFlow, answers differently.

Cause: the training machine's `keras.json` says `channels_first`. A layer asks Keras for that
setting and does not store the answer, so elsewhere it works on other axes. Loading in a new process
on the same machine does not show it.

Fix: keep the data format in the layer's config.

Source: `_IMAGE_DATA_FORMAT` in Keras's backend/config.py, which is read from `keras.json`.
"""

import json
import os

import numpy as np
import pytest
import tensorflow as tf

from cases.support import in_new_process, keras, registered

pytestmark = pytest.mark.tf_requires(tf=">=2.13")

IMAGES = np.arange(24, dtype="float32").reshape(2, 3, 2, 2) ** 2


@registered
class Brightest(keras.layers.Layer):
    def __init__(self, **kwargs):
        super().__init__(**kwargs)
        self.data_format = keras.backend.image_data_format()

    def call(self, images):
        channels = 1 if self.data_format == "channels_first" else 3
        return images - tf.reduce_max(images, channels, keepdims=True)


@registered
class BrightestWithFormat(Brightest):
    def __init__(self, data_format=None, **kwargs):
        super().__init__(**kwargs)
        self.data_format = data_format or self.data_format

    def get_config(self):
        return {**super().get_config(), "data_format": self.data_format}


def around(layer):
    return keras.Sequential([keras.Input((3, 2, 2)), layer])


@pytest.fixture(autouse=True)
def training_machine(tmp_path_factory, monkeypatch):
    """Keras read its file when it was imported, so this process gets the setting by hand."""
    home = tmp_path_factory.getbasetemp() / "keras-home"
    home.mkdir(exist_ok=True)
    (home / "keras.json").write_text(json.dumps({"image_data_format": "channels_first"}))
    monkeypatch.setenv("KERAS_HOME", str(home))
    keras.backend.set_image_data_format("channels_first")
    yield
    keras.backend.set_image_data_format("channels_last")


def print_sums(*files):
    print(*(float(np.sum(keras.models.load_model(file)(IMAGES))) for file in files))


def test_another_machine_gives_other_numbers(tmp_path):
    models = {"broken": around(Brightest()), "fixed": around(BrightestWithFormat())}
    for name, model in models.items():
        model.save(str(tmp_path / f"{name}.keras"))
    files = [tmp_path / f"{name}.keras" for name in models]

    run = in_new_process(print_sums, *files, env={**os.environ, "KERAS_HOME": str(tmp_path)})

    here = float(np.sum(models["broken"](IMAGES)))
    assert [float(total) == here for total in run.stdout.split()] == [False, True]


@pytest.mark.tf_known_failure(
    reason="keras.json", match="'channels_first' in keras.json", diagnosis="global-not-saved"
)
def test_plugin_names_the_cause(tf_roundtrip):
    tf_roundtrip(around(Brightest()), IMAGES, formats="keras")


def test_plugin_passes_the_stored_format(tf_roundtrip):
    assert tf_roundtrip(around(BrightestWithFormat()), IMAGES, formats="keras").warnings == []
