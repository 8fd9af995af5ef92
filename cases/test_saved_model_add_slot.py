"""A SavedModel loads where it was tested and not in a script that only imports TensorFlow.

Symptom: on TensorFlow 2.6, `tf.saved_model.load` raises `AttributeError: '_UserObject' object has
no attribute 'add_slot'`. It was reported for a file from 2.3, but a file from 2.6 does the same.

Cause: the file holds the optimizer's slots, and only an optimizer class can take them back. That
class is registered when Keras is imported, and 2.6 puts that off until `tf.keras` is first used.
A test that saves and loads in one process has used it, so it can never see this. An optimizer of
`tf.compat.v1.train` has no such class at all, and gives the same error on every version. So
does the file from 2.3 on 2.22, unless tf-keras is installed beside Keras 3.

Fix: save an object that holds no optimizer, such as an uncompiled model on the same layers.
`include_optimizer=False` is not enough on 2.3, which writes the slots anyway. For a file that
exists, use `tf.keras` before loading. That is why `tf.keras.models.load_model` helps, until Keras 3
refuses the format: `File format not supported`.

Source: https://github.com/tensorflow/tensorflow/issues/52091
"""

import json
import subprocess
import sys

import numpy as np
import pytest
import tensorflow as tf

from cases.support import KERAS_3, TF, export, keras, load_export
from pytest_tfcompat import Format

BATCH = np.linspace(-1, 1, 12, dtype="float32").reshape(4, 3)
NO_ADD_SLOT = "'_UserObject' object has no attribute 'add_slot'"


def trained(optimizer):
    features = keras.Input((3,))
    model = keras.Model(features, keras.layers.Dense(1)(features))
    model.compile(optimizer, keras.losses.MeanSquaredError())
    model.fit(BATCH, BATCH[:, :1], verbose=0)
    return model, BATCH


def broken():
    return trained("adam")


def without_slots():
    return trained("sgd")


def fixed():
    model, batch = broken()
    return keras.Model(model.input, model.output), batch


def save_without_optimizer(model, folder):
    model.save(str(folder), save_format="tf", include_optimizer=False)


class Regression(tf.Module):
    """Ported from TensorFlow 1 with its optimizer."""

    def __init__(self, keep_optimizer):
        super().__init__()
        self.slope = tf.Variable([[1.0], [2.0], [3.0]])
        optimizer = tf.compat.v1.train.AdamOptimizer()
        optimizer.apply_gradients([(tf.ones((3, 1)), self.slope)])
        if keep_optimizer:
            self.optimizer = optimizer

    @tf.function(input_signature=[tf.TensorSpec((None, 3))])
    def __call__(self, features):
        return tf.matmul(features, self.slope)


# Not `in_new_process`: importing this module uses `tf.keras`, which hides the failure.
LOADER = """
import json, os, sys
import tensorflow as tf

def outcome(name):
    try:
        tf.compat.v2.saved_model.load(os.path.join(sys.argv[1], name))
    except AttributeError as error:
        return str(error)
    return "loads"

tf.compat.v1.enable_eager_execution()
bare = {name: outcome(name) for name in os.listdir(sys.argv[1])}
tf.keras.Model
print(json.dumps([bare, {name: outcome(name) for name in bare}]))
"""


def test_a_new_process_on_2_6_loads_slots_only_after_it_has_used_keras(tmp_path):
    for build in (broken, without_slots, fixed):
        export(build()[0], tmp_path / build.__name__)
    if not KERAS_3:
        save_without_optimizer(broken()[0], tmp_path / "optimizer_left_out")

    run = subprocess.run(
        [sys.executable, "-c", LOADER, str(tmp_path)], capture_output=True, text=True, timeout=300
    )

    assert run.returncode == 0, run.stderr
    bare, after_keras = json.loads(run.stdout)
    failed = {name: outcome for name, outcome in bare.items() if outcome != "loads"}
    assert failed == ({"broken": NO_ADD_SLOT} if TF == (2, 6) else {})
    assert set(after_keras.values()) == {"loads"}


def test_the_process_that_saved_it_sees_nothing_wrong(tmp_path):
    model, batch = broken()
    export(model, tmp_path)

    outputs = load_export(tmp_path)(tf.constant(batch))

    np.testing.assert_allclose(outputs, model.predict(batch), atol=1e-6)


def test_slots_of_a_v1_optimizer_load_on_no_version(tmp_path):
    tf.saved_model.save(Regression(keep_optimizer=True), str(tmp_path))

    with pytest.raises(AttributeError, match=NO_ADD_SLOT):
        tf.compat.v2.saved_model.load(str(tmp_path))


def test_advice_to_use_load_model_works_until_keras_3(tmp_path):
    model, batch = broken()
    export(model, tmp_path)

    if KERAS_3:
        with pytest.raises(ValueError, match="File format not supported"):
            keras.models.load_model(str(tmp_path))
    else:
        loaded = keras.models.load_model(str(tmp_path))
        np.testing.assert_allclose(loaded.predict(batch), model.predict(batch), atol=1e-6)


known = pytest.mark.tf_known_failure
SLOTS = {
    "reason": "Keras is not imported yet",
    "stage": "load",
    "diagnosis": "optimizer-class-not-imported",
    "match": "add_slot",
}


@known("saved_model", **SLOTS, tf="2.6")
def test_plugin_names_the_cause(tf_roundtrip):
    tf_roundtrip(broken, formats=["saved_model"])


@pytest.mark.parametrize("build", [fixed, without_slots])
def test_plugin_passes_the_fixed_model(tf_roundtrip, build):
    tf_roundtrip(build, formats=["saved_model"])


@known("saved_model", reason="nothing can revive a v1 optimizer", stage="load", match="add_slot")
def test_plugin_catches_the_v1_optimizer(tf_roundtrip):
    tf_roundtrip(Regression(keep_optimizer=True), BATCH, formats=["saved_model"])


def test_plugin_passes_the_module_without_its_optimizer(tf_roundtrip):
    tf_roundtrip(Regression(keep_optimizer=False), BATCH, formats=["saved_model"])


class AfterUsingKeras(Format):
    """`tf.saved_model.load` in a process that has imported this module, and with it Keras."""

    name = "after_using_keras"

    def __init__(self, include_optimizer=True):
        self.include_optimizer = include_optimizer

    def save(self, model, folder):
        model.save(str(folder), save_format="tf", include_optimizer=self.include_optimizer)

    def load(self, folder):
        return load_export(folder)


class LoadModel(AfterUsingKeras):
    name = "load_model"

    def load(self, folder):
        return keras.models.load_model(str(folder))


@pytest.mark.tf_requires(tf="2.3")
class TestSavedOn23:
    """The report itself, which takes two TensorFlows."""

    @pytest.fixture
    def optimizer_left_out(self, tmp_path):
        save_without_optimizer(broken()[0], tmp_path / "model")
        return tmp_path / "model"

    @known("saved_model", **SLOTS)
    def test_plugin_names_the_cause_on_2_6(self, tf_roundtrip, other_tensorflow):
        tf_roundtrip(broken, formats=["saved_model"], load_in=other_tensorflow("2.6"))

    @known("saved_model", **SLOTS)
    def test_plugin_finds_that_leaving_the_optimizer_out_does_not_help(
        self, tf_roundtrip, other_tensorflow, optimizer_left_out
    ):
        on_2_6 = other_tensorflow("2.6")
        tf_roundtrip(optimizer_left_out, BATCH, formats=["saved_model"], load_in=on_2_6)

    def test_plugin_passes_that_file_for_a_server(
        self, tf_roundtrip, other_tensorflow, optimizer_left_out
    ):
        options = {"load_in": other_tensorflow("2.6"), "allow": ["only-in-session"]}
        tf_roundtrip(optimizer_left_out, BATCH, formats=["saved_model"], **options)

    @pytest.mark.parametrize("build", [fixed, without_slots])
    def test_plugin_passes_files_without_slots_on_2_6(self, tf_roundtrip, other_tensorflow, build):
        tf_roundtrip(build, formats=["saved_model"], load_in=other_tensorflow("2.6"))

    @pytest.mark.parametrize(
        ("build", "include_optimizer"), [(broken, True), (broken, False), (without_slots, True)]
    )
    def test_plugin_passes_on_2_6_after_any_use_of_keras(
        self, tf_roundtrip, other_tensorflow, build, include_optimizer
    ):
        route = AfterUsingKeras(include_optimizer)
        tf_roundtrip(build, formats=[route], load_in=other_tensorflow("2.6"))

    @pytest.mark.parametrize("version", ["2.15", "2.22-tf-keras"])
    def test_plugin_passes_on_later_versions(
        self, tf_roundtrip, other_tensorflow, optimizer_left_out, version
    ):
        later = other_tensorflow(version)
        for subject in (broken()[0], optimizer_left_out, without_slots()[0]):
            tf_roundtrip(subject, BATCH, formats=["saved_model"], load_in=later)

    @known("saved_model", **{**SLOTS, "reason": "Keras 3 has no such class"})
    def test_plugin_finds_it_again_on_2_22_without_tf_keras(self, tf_roundtrip, other_tensorflow):
        tf_roundtrip(broken, formats=["saved_model"], load_in=other_tensorflow("2.22"))

    @pytest.mark.parametrize("version", ["2.6", "2.15"])
    def test_plugin_passes_load_model_on_keras_2(self, tf_roundtrip, other_tensorflow, version):
        tf_roundtrip(broken, formats=[LoadModel()], load_in=other_tensorflow(version))

    @known("load_model", reason="no SavedModel", stage="load", match="File format not supported")
    def test_plugin_finds_that_keras_3_refuses_load_model(self, tf_roundtrip, other_tensorflow):
        tf_roundtrip(broken, formats=[LoadModel()], load_in=other_tensorflow("2.22"))
