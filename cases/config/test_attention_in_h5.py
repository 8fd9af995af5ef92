"""A model with Keras's own `Attention` layer does not load from H5.

Symptom: `load_model` raises `Invalid value for argument score_mode. Expected one of {'dot',
'concat'}. Received: score_mode=<function dot at ...>`.

Cause: the H5 loader replaces each text in a config that names a known object with that object, and
in Keras 3.16 "dot" names the function `keras.layers.dot`. Keras 3.8 and earlier load the file.

Fix: save as `.keras`.
"""

import pytest

from cases.support import EARLY_KERAS_3, KERAS_3, NATIVE, keras


def broken():
    words = keras.Input((3, 2))
    return keras.Model(words, keras.layers.Attention()([words, words]))


def test_the_mode_comes_back_as_a_function(tmp_path):
    path = str(tmp_path / "model.h5")
    broken().save(path)

    if KERAS_3 and not EARLY_KERAS_3:
        with pytest.raises(TypeError, match="score_mode=<function dot"):
            keras.models.load_model(path)
    else:
        assert keras.models.load_model(path).layers[-1].name.startswith("attention")


@pytest.mark.tf_known_failure(
    "h5",
    reason="dot is a function",
    stage="load",
    diagnosis="string-becomes-function",
    keras=">=3.9",
)
def test_plugin_names_the_cause_and_passes_the_native_file(tf_roundtrip):
    tf_roundtrip(broken, formats=["h5", NATIVE])
