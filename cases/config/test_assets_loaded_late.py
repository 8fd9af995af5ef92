"""A model with a tokenizer is saved, and loading raises the tokenizer's own error.

Symptom: `load_model` raises whatever the layer raises without its vocabulary, on Keras 3.

Cause: the layer keeps its vocabulary in the file's assets. Keras calls each layer to rebuild the
model, and reads the assets only after that. `compile=False` does not help.

Fix: write a `compute_output_spec` that needs no vocabulary.

Source: `_load_model_from_fileobj` in Keras's saving/saving_lib.py.
"""

import json
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

from cases.support import keras, registered

pytestmark = pytest.mark.tf_requires(keras=">=3")

LETTERS = np.array([[0, 2], [1, 1]], "int32")


@registered
class Tokenizer(keras.layers.Layer):
    def __init__(self, **kwargs):
        super().__init__(**kwargs)
        self.set_vocabulary(None)

    def set_vocabulary(self, tokens):
        self.tokens = tokens

    def call(self, letters):
        if self.tokens is None:
            raise ValueError("no vocabulary")
        return tf.gather(list(self.tokens), letters)

    def save_assets(self, folder):
        Path(folder, "tokens.json").write_text(json.dumps(list(self.tokens)))

    def load_assets(self, folder):
        self.set_vocabulary(json.loads(Path(folder, "tokens.json").read_text()))


@registered
class TokenizerWithSpec(Tokenizer):
    def compute_output_spec(self, letters):
        return keras.KerasTensor(letters.shape, "int32")


def around(tokenizer):
    tokenizer.set_vocabulary([5, 3, 4])
    letters = keras.Input((2,), dtype="int32")
    return keras.Model(letters, keras.layers.Embedding(6, 2)(tokenizer(letters)))


@pytest.mark.parametrize("compile", [True, False])
def test_loading_calls_the_layer_too_early(tmp_path, compile):
    around(Tokenizer()).save(tmp_path / "model.keras")

    with pytest.raises(Exception, match="no vocabulary"):
        keras.models.load_model(tmp_path / "model.keras", compile=compile)


@pytest.mark.tf_known_failure(reason="too early", stage="load", diagnosis="assets-loaded-late")
def test_plugin_names_the_cause(tf_roundtrip):
    tf_roundtrip(around(Tokenizer()), LETTERS, formats="keras")


def test_plugin_passes_the_layer_with_a_spec(tf_roundtrip):
    tf_roundtrip(around(TokenizerWithSpec()), LETTERS, formats="keras")
