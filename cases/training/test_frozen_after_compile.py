"""A model with a layer that was frozen after `compile` comes back with a new optimizer.

Symptom: no error. The original goes on training every layer. The loaded one trains only some, and
its optimizer is at step 0. Scripts for GANs meet this, since they freeze a compiled discriminator.

Cause: training goes by the `trainable` flags as they were when it was traced, and the file by those
at the time of saving. So loading builds the optimizer for fewer variables than were saved, and
skips its state.

Fix: compile again after changing `trainable`, with a new optimizer: the old one keeps its
variables. If the layer was frozen only for another model's sake, thaw it before saving instead.

Source: https://github.com/keras-team/keras/issues/9589
"""

import numpy as np
import pytest

from cases.support import keras

pytestmark = pytest.mark.tf_requires(tf=">=2.15", keras="!=3.3.*,!=3.8.*")

FEATURES = np.linspace(-2, 2, 12, dtype="float32").reshape(3, 4)
TARGETS = np.array([[0.5, -1], [1, 0], [-0.5, 2]], "float32")


def broken():
    trunk = keras.layers.Dense(3, "tanh")
    model = keras.Sequential([keras.Input((4,)), trunk, keras.layers.Dense(2)])
    model.compile(keras.optimizers.Adam(0.05), "mean_squared_error")
    model.fit(FEATURES, TARGETS, verbose=0)
    trunk.trainable = False
    return model


def with_the_old_optimizer():
    model = broken()
    model.compile(model.optimizer, "mean_squared_error")
    return model


def thawed():
    model = broken()
    model.layers[0].trainable = True
    return model


def fixed():
    model = broken()
    model.compile(keras.optimizers.Adam(0.05), "mean_squared_error")
    model.fit(FEATURES, TARGETS, verbose=0)
    return model


def reloaded(model, folder):
    model.save(str(folder / "model.keras"))
    return keras.models.load_model(str(folder / "model.keras"))


def trains_its_trunk(model):
    before = model.get_weights()[0]
    model.fit(FEATURES, TARGETS, verbose=0)
    return not np.array_equal(model.get_weights()[0], before)


def test_only_the_original_trains_the_frozen_layer(tmp_path):
    model = broken()
    loaded = reloaded(model, tmp_path)

    assert trains_its_trunk(model)
    assert not trains_its_trunk(loaded)


@pytest.mark.parametrize(
    ("build", "steps"), [(broken, 0), (with_the_old_optimizer, 0), (thawed, 1), (fixed, 1)]
)
def test_the_step_count_is_lost(tmp_path, build, steps):
    assert reloaded(build(), tmp_path).optimizer.iterations.numpy() == steps


@pytest.mark.tf_known_failure(
    reason="fewer variables", stage="resume", match="frozen after", diagnosis="optimizer-state-lost"
)
def test_plugin_names_the_cause(tf_roundtrip):
    tf_roundtrip(broken, FEATURES, targets=TARGETS, formats="keras")


def test_plugin_passes_the_model_that_is_compiled_again(tf_roundtrip):
    tf_roundtrip(fixed, FEATURES, targets=TARGETS, formats="keras")
