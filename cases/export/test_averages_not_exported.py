"""An export answers differently from the model that `fit` would have ended with.

Symptom: no error. The served model is noisier and worse than the one that was evaluated.

Cause: with `use_ema=True` the optimizer keeps moving averages of the weights, and only the end of
`fit` puts them into the model. An export from a callback or a loop of one's own gets the raw
weights.

Fix: call `optimizer.finalize_variable_values(model.trainable_variables)` before exporting.

Source: `finalize_variable_values` in Keras's optimizers/base_optimizer.py.
"""

import numpy as np
import pytest

from cases.support import export, keras, load_export

pytestmark = pytest.mark.tf_requires(tf=">=2.13")

DOSE = np.array([[1.0], [2.0]], "float32")


def broken():
    model = keras.Sequential([keras.Input((1,)), keras.layers.Dense(1, kernel_initializer="zeros")])
    model.compile(keras.optimizers.SGD(0.1, use_ema=True, ema_momentum=0.5), "mean_squared_error")
    for _ in range(3):
        model.train_on_batch(DOSE, 3 * DOSE)
    return model


def fixed():
    model = broken()
    model.optimizer.finalize_variable_values(model.trainable_variables)
    return model


def test_the_export_has_other_weights_than_the_averages(tmp_path):
    export(broken(), tmp_path)

    assert np.abs(load_export(tmp_path)(DOSE) - fixed()(DOSE)).min() > 0.1


def test_plugin_warns_and_leaves_the_weights(tf_roundtrip):
    model = broken()

    (warning,) = tf_roundtrip(model, DOSE, formats="keras frozen").warnings

    assert warning.id == "averages-not-exported"
    assert "frozen" in warning.message
    np.testing.assert_array_equal(model(DOSE), broken()(DOSE))


def test_plugin_passes_the_averaged_model(tf_roundtrip):
    assert tf_roundtrip(fixed, DOSE, formats="frozen").warnings == []
