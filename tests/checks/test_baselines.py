"""Bundles kept in git: made, checked, replaced whole, and read by later releases."""

import re
import shutil
from pathlib import Path

import pytest

from cases.support import KERAS_3
from pytest_tfcompat import RoundTripError, UsageError
from pytest_tfcompat.cli import main
from tests.models import keras

STORED = Path(__file__).parents[1] / "stored"
TESTS = """
    GAIN = {gain}

    class Gain(keras.layers.Layer):
        def call(self, x):
            return x * GAIN

    def model():
        return keras.Sequential([keras.layers.InputLayer((4,)), keras.layers.Dense(2), Gain()])

    @pytest.mark.parametrize("name", ["Größe/1", "größe/1"])
    def test_names(tf_roundtrip, name):
        tf_roundtrip.baseline(mlp, formats="frozen")
        tf_roundtrip.baseline(mlp, formats="frozen", name="again")

    def test_gain(tf_roundtrip):
        tf_roundtrip.baseline(model, formats=["h5", "saved_model"], custom_objects={objects})
"""
FILE = "my modèles/test_it.py"


def write(project, gain=2.0, objects='{"Gain": Gain}'):
    return project.write(TESTS.format(gain=gain, objects=objects), FILE)


def contents(folder):
    return {file: file.read_bytes() for file in folder.rglob("*") if file.is_file()}


def test_the_life_of_a_baseline(project):
    root = write(project).parent / "__tfcompat__"
    project.run("--tf-update-baselines").assert_outcomes(passed=3)
    stored = contents(root)
    assert len(list(root.glob("test_it/*"))) == 5
    assert not any(str(project.path).encode() in data for data in stored.values())

    # The update cannot load its own file, so the old baseline must stay.
    write(project, objects=None)
    project.run("--tf-replace-baselines", "-k", "gain").assert_outcomes(failed=1)
    assert contents(root) == stored

    write(project, gain=2.01)
    shutil.copytree(root / "test_it/test_gain", root / "test_gone/test_gain")
    shutil.move(str(root.parent), str(project.path / "moved"))
    run = project.run()
    run.assert_outcomes(passed=2, failed=1)
    run.stdout.fnmatch_lines(["*code: the output differs*", "*[[]code-changed[]]*"])
    run.stdout.fnmatch_lines(["*saved_model: ok*"])
    unused = re.findall(r"baseline whose test.*?\):\s+(.*)", run.stdout.str())
    assert unused == ["moved/__tfcompat__/test_gone/test_gain"]


def test_a_missing_baseline_says_how_to_make_it(tf_roundtrip):
    with pytest.raises(UsageError, match=r"no baseline at .*--tf-update-baselines"):
        tf_roundtrip.baseline(regressor)


def regressor(activation="tanh"):
    features = keras.Input((4,))
    hidden = keras.layers.Dense(3, activation, name="hidden")(features)
    return keras.Model(features, keras.layers.Dense(2, name="head")(hidden))


def regressor_with_operator():
    features = keras.Input((4,))
    return keras.Model(features, keras.layers.Dense(2, name="head")(features) * 2.0)


@pytest.mark.tf_requires(tf=">=2.15")
class TestMadeOn215:
    """`stored/` has bundles of each format version from TensorFlow 2.15.1. Never remake them."""

    @pytest.fixture
    def baseline(self, tf_roundtrip, monkeypatch):
        def check(name, subject, **options):
            claim = "pytest_tfcompat.plugin.baseline_folders.claim"
            monkeypatch.setattr(claim, lambda *arguments: (STORED / name, "test"))
            return tf_roundtrip.baseline(subject, **options)

        return check

    @pytest.mark.parametrize(
        ("name", "warnings"), [("bundle-1", ["baseline-outdated"]), ("bundle-2", [])]
    )
    def test_sound_files_and_unchanged_code_pass(self, baseline, name, warnings):
        report = baseline(name, regressor, formats=["h5", "saved_model", "frozen", "tflite"])

        assert [result.status for result in report.results] == ["passed"] * 5
        # Keras 3 serves the output layer `head` as `output_0`.
        renamed = ["serving-names-changed"] * KERAS_3
        assert [warning.id for warning in report.warnings] == [*warnings, *renamed]

    @pytest.mark.parametrize("name", ["bundle-1", "bundle-2"])
    def test_changed_code_fails_though_the_old_file_passes(self, baseline, name):
        with pytest.raises(RoundTripError) as caught:
            baseline(name, regressor("softsign"), formats="saved_model")

        (failure,) = caught.value.report.failures
        assert (failure.format, failure.diagnosis.id) == ("code", "code-changed")
        assert "first layer that differs: hidden (Dense)" in failure.message

    @pytest.mark.tf_known_failure(
        "h5",
        reason="Keras 3 has no TFOpLambda",
        diagnosis="keras-2-file",
        match=r"saved with TensorFlow 2\.15\.1, Keras 2\.15\.0; loaded with TensorFlow .*, Keras 3",
        keras=">=3",
    )
    def test_a_file_that_keras_3_cannot_read_names_both_versions(self, baseline):
        baseline("bundle-1-operator", regressor_with_operator)

    @pytest.mark.parametrize("name", ["bundle-1", "bundle-2"])
    def test_the_command_verifies_it_without_the_tests(self, name):
        assert main(["verify", str(STORED / name)]) == 0
