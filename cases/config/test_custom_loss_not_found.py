"""A model of only built-in layers does not load, because of the loss it was compiled with.

Symptom: `load_model` raises `Could not locate function` for a `.keras` file, and `Unknown loss
function` for H5.

Cause: The file holds the name of the loss or metric, not its code, and loading compiles the model
again.

Fix: Register the function. `compile=False` also loads the model, but without its optimizer.

Source: https://github.com/keras-team/keras/issues/5412
"""

import pytest
import tensorflow as tf

from cases.support import NATIVE, NATIVE_FILE, keras, registered


def pinball(targets, outputs):
    error = targets - outputs
    return tf.maximum(0.9 * error, -0.1 * error)


@registered
def quantile_loss(targets, outputs):
    return pinball(targets, outputs)


def model_with(loss):
    features = keras.Input((3,))
    model = keras.Model(features, keras.layers.Dense(1)(features))
    model.compile("sgd", loss)
    return model, tf.constant([[0.5, -1.0, 2.0], [1.5, 0.25, -3.0]])


def broken():
    return model_with(pinball)


def fixed():
    return model_with(quantile_loss)


def test_the_loss_is_not_found(tmp_path):
    path = str(tmp_path / NATIVE_FILE)
    broken()[0].save(path)

    if NATIVE == "keras":
        error, symptom = TypeError, "Could not locate function 'pinball'"
    else:
        error, symptom = ValueError, "Unknown loss function.*pinball"
    with pytest.raises(error, match=symptom):
        keras.models.load_model(path)


def test_loading_without_compiling_drops_the_optimizer(tmp_path):
    path = str(tmp_path / NATIVE_FILE)
    broken()[0].save(path)

    assert getattr(keras.models.load_model(path, compile=False), "optimizer", None) is None


@pytest.mark.tf_known_failure(
    NATIVE, reason="pinball is not registered", stage="load", diagnosis="unregistered-object"
)
def test_plugin_names_the_cause(tf_roundtrip):
    tf_roundtrip(broken, formats=[NATIVE])


@pytest.mark.tf_known_failure("h5", reason="2.1 stores the bare name", match="Unknown", tf="2.1")
def test_plugin_passes_the_fixed_model(tf_roundtrip):
    tf_roundtrip(fixed, formats=[NATIVE])


def test_plugin_passes_the_loss_in_custom_objects(tf_roundtrip):
    tf_roundtrip(broken, formats=[NATIVE], custom_objects={"pinball": pinball})
