"""After the move to Keras 3, a serving client no longer finds the outputs that it asks for.

Symptom: `serving_default` returns `output_0` and `output_1`, where Keras 2 returned `price` and
`demand`. The numbers are right.

Cause: Keras 2 named a signature's outputs after their layers. Keras 3 goes by what the call
returns, and numbers a list. Keras 2 in turn ignores the keys of a dict.

Fix: return a dict whose keys are also its layers' names. That holds on both.

Source: https://github.com/keras-team/keras/issues/19771
"""

import pytest
import tensorflow as tf

from cases.support import KERAS_3, export, keras

pytestmark = pytest.mark.tf_requires(tf=">=2.3")

NAMES = ["demand", "price"]


def forecast(named_layers, as_dict):
    features = keras.Input((3,), name="features")
    heads = [keras.layers.Dense(1, name=name if named_layers else None)(features) for name in NAMES]
    return keras.Model(features, dict(zip(NAMES, heads)) if as_dict else heads)


def broken():
    return forecast(named_layers=KERAS_3, as_dict=not KERAS_3)


def fixed():
    return forecast(named_layers=True, as_dict=True)


def served_names(model, folder):
    export(model, folder)
    return sorted(tf.saved_model.load(str(folder)).signatures["serving_default"].structured_outputs)


def test_the_signature_has_other_names(tmp_path):
    stems = [name.partition("_")[0] for name in served_names(broken(), tmp_path)]

    assert stems == ["output" if KERAS_3 else "dense"] * 2


def test_the_fixed_model_keeps_them(tmp_path):
    assert served_names(fixed(), tmp_path) == NAMES


def test_plugin_warns_only_of_the_broken_model(tf_roundtrip):
    (warning,) = tf_roundtrip(broken, formats="saved_model").warnings

    assert warning.id == "output-names-lost"
    assert tf_roundtrip(fixed, formats="saved_model").warnings == []
