"""A stateful LSTM that is saved in the middle of a series comes back at its start.

Symptom: no error. The loaded model forecasts otherwise, until the whole series is fed to it again.

Cause: the states are variables and not weights. The file lacks them, so they start at zero. The
plugin warns of that, and fails if it is given `targets`, since training must then resume.

Fix: keep the states in weights that are not trained, and give them to the LSTM as its initial
state.

Source: https://github.com/keras-team/keras/issues/4379
"""

import numpy as np
import pytest
import tensorflow as tf

from cases.support import keras, registered

pytestmark = pytest.mark.tf_requires(tf=">=2.15", keras="!=3.3.*,!=3.8.*")

WEEK = np.linspace(-2, 2, 12, dtype="float32").reshape(3, 4, 1)
TARGETS = np.array([[0.5, -1], [1, 0], [-0.5, 1]], "float32")


@registered
class RememberingLSTM(keras.layers.Layer):
    def __init__(self, **kwargs):
        super().__init__(**kwargs)
        self.lstm = keras.layers.LSTM(2, return_state=True)

    def build(self, input_shape):
        self.lstm.build(tuple(input_shape))
        shape = self.compute_output_shape(input_shape)
        self.h = self.add_weight(name="h", shape=shape, initializer="zeros", trainable=False)
        self.c = self.add_weight(name="c", shape=shape, initializer="zeros", trainable=False)

    def compute_output_shape(self, input_shape):
        return (input_shape[0], 2)

    def call(self, week):
        states = [tf.convert_to_tensor(self.h), tf.convert_to_tensor(self.c)]
        forecast, h, c = self.lstm(week, initial_state=states)
        self.h.assign(h)
        self.c.assign(c)
        return forecast


def after_one_week(recurrent):
    model = keras.Sequential([keras.Input((4, 1), batch_size=3), recurrent])
    model.compile(keras.optimizers.SGD(0.05), "mean_squared_error")
    model(WEEK)
    return model


def broken():
    return after_one_week(keras.layers.LSTM(2, stateful=True))


def fixed():
    return after_one_week(RememberingLSTM())


@pytest.mark.parametrize(("build", "weeks_behind"), [(broken, 1), (fixed, 0)])
def test_the_loaded_model_is_a_week_behind(tmp_path, build, weeks_behind):
    model = build()
    model.save(str(tmp_path / "model.keras"))
    second_week = model(WEEK)

    loaded = keras.models.load_model(str(tmp_path / "model.keras"))

    for _ in range(weeks_behind):
        assert not np.array_equal(loaded(WEEK), second_week)
    np.testing.assert_array_equal(loaded(WEEK), second_week)


@pytest.mark.tf_known_failure(reason="states are no weights", match="will start from zero")
def test_plugin_names_the_cause(tf_roundtrip):
    tf_roundtrip(broken, WEEK, targets=TARGETS, formats="keras")


def test_plugin_passes_the_states_in_weights(tf_roundtrip):
    report = tf_roundtrip(fixed, WEEK, targets=TARGETS, formats="keras")

    assert [warning.id for warning in report.warnings] == ["one-batch-size"]
