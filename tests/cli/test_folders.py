"""`check`, `upgrade` and `--tf-models`, on a project's folder of saved models."""

import json
import subprocess
import sys

import numpy as np
import pytest
import tensorflow as tf

from cases.support import keras
from pytest_tfcompat.cli import main
from pytest_tfcompat.isolation import interpreter
from tests.files import ROWS, write_doubling_graph, write_module

pytestmark = pytest.mark.tf_requires(tf=">=2.15")

OVERRIDES = """
[[tool.tfcompat.overrides]]
match = "models/no_*.pb"
inputs = "rows.npy"

[[tool.tfcompat.overrides]]
match = "models/best.h5"
known = { h5 = "only-weights" }

[[tool.tfcompat.overrides]]
match = "models/old"
skip = "retired"
"""
WRITE_KERAS_2_FILES = """
import tensorflow as tf
layers = tf.keras.layers
def save(name, layer):
    tf.keras.Sequential([tf.keras.Input((4, 4, 1)), layer]).save(name)
save("plain.h5", layers.Dense(3))
save("gated.h5", layers.Dense(3, activation="hard_sigmoid"))
save("depthwise.h5", layers.DepthwiseConv2D(2))
open("empty.h5", "w").close()
model = tf.keras.Sequential([tf.keras.Input((4,), 2), layers.Dense(3, activation="hard_sigmoid")])
model.save("../two_rows.h5")
"""


@pytest.fixture
def run(capsys, monkeypatch, project):
    """Runs a command in the project's folder, and returns its exit code and its output."""
    monkeypatch.chdir(project.path)

    def run(*arguments):
        code = main([str(argument) for argument in arguments])
        captured = capsys.readouterr()
        return code, captured.out + captured.err

    return run


@pytest.fixture
def models(project):
    folder = project.path / "models"
    write_doubling_graph(folder / "double.pb")
    write_doubling_graph(folder / "no_shape.pb", shape=None)
    write_doubling_graph(folder / "old" / "no_shape.pb", shape=None)
    keras.Sequential([keras.Input((4,)), keras.layers.Dense(2)]).save_weights(
        folder / "best.weights.h5"
    )
    (folder / "best.weights.h5").rename(folder / "best.h5")
    np.save(project.path / "rows.npy", ROWS)
    return folder


def outcomes(report):
    return {test["id"]: test["outcome"] for test in json.loads(report.read_text())["tests"]}


def test_check_tells_failed_from_not_checked_and_names_flags(run, models):
    code, output = run("check", "models", "--jobs=1")

    assert code == 1
    assert "1 ok, 1 failed, 2 not checked" in output
    assert "pass --inputs=FILE.npz" in output
    assert run("check", "models/no_shape.pb")[0] == 2
    assert run("check", "models/no_shape.pb", "--inputs=rows.npy")[0] == 0


def test_the_command_and_pytest_agree_from_any_folder(project, models):
    (project.path / "pyproject.toml").write_text(OVERRIDES)
    command = [
        sys.executable,
        "-m",
        "pytest_tfcompat",
        "check",
        ".",
        "--jobs=2",
        "--report=../a.json",
    ]

    done = subprocess.run(command, cwd=models, capture_output=True, text=True, timeout=300)
    tests = project.run("--tf-models=models", "--tf-report=b.json")

    assert done.returncode == 0, done.stdout + done.stderr
    assert "[4/4]" in done.stderr
    tests.assert_outcomes(passed=2, xfailed=1, skipped=1)
    assert outcomes(project.path / "a.json") == outcomes(project.path / "b.json")
    assert outcomes(project.path / "a.json")["models::best.h5"] == "xfailed"


@pytest.mark.parametrize(
    ("match", "known", "message"),
    [
        ("double.pb", 'frozen = "load"', "but it passed"),
        ("best.h5", 'h5 = "keras-2-file"', "the diagnosis is 'only-weights'"),
    ],
)
def test_a_known_failure_is_strict(run, project, models, match, known, message):
    entry = f'[[tool.tfcompat.overrides]]\nmatch = "models/{match}"\nknown = {{ {known} }}'
    (project.path / "pyproject.toml").write_text(entry)

    code, output = run("check", models / match)

    assert code == 1
    assert message in output


def test_a_known_failure_spares_the_files_of_other_formats(run, project, models):
    entry = '[[tool.tfcompat.overrides]]\nmatch = "models"\nknown = { h5 = "only-weights" }'
    (project.path / "pyproject.toml").write_text(entry)

    code, output = run("check", models / "best.h5", models / "double.pb", "--jobs=1")

    assert code == 0
    assert "1 ok, 1 known" in output


def test_a_known_failure_of_a_conversion_leaves_the_baseline_in_force(run, project):
    def write(factor):
        write_module(
            project.path / "model", serving_default=lambda x: factor * tf.math.digamma(x * x + 1)
        )

    entry = 'match = "model"\nformats = ["tflite"]\nknown = { tflite = "save" }'
    (project.path / "pyproject.toml").write_text(f"[[tool.tfcompat.overrides]]\n{entry}")
    write(1.0)
    assert run("check", "model", "--update-baselines")[0] == 0
    write(-9.0)

    code, output = run("check", "model")

    assert code == 1
    assert "differs" in output


def test_a_refused_run_leaves_no_older_report_in_place(run, project, models):
    run("check", models / "double.pb", "--report=r.json")

    assert run("check", "missing", "--report=r.json")[0] == 2
    assert outcomes(project.path / "r.json") == {}


def test_a_recorded_file_must_stay_as_it_was(run, models):
    assert run("check", "models/double.pb", "--update-baselines")[0] == 0
    write_doubling_graph(models / "double.pb", factor=3.0)

    code, output = run("check", "models/double.pb", "--update-baselines")
    assert (code, "code: the output differs" in output) == (1, True)
    code, output = run("check", "models/double.pb", "--replace-baselines")
    assert (code, "replaced a baseline that no longer held" in output) == (0, True)
    assert run("check", "models/double.pb")[0] == 0


def test_compare_writes_its_report_even_if_it_is_refused(run, project, models):
    write_doubling_graph(models / "triple.pb", factor=3.0)
    flag = "--report=report.json"

    assert run("compare", "models/triple.pb", "models/double.pb", flag)[0] == 1
    assert list(outcomes(project.path / "report.json").values()) == ["failed"]
    code, output = run("compare", "models/triple.pb", "models/double.pb", flag, "--max-drop=0.1")
    assert (code, "--max-drop needs --labels" in output) == (2, True)
    assert list(outcomes(project.path / "report.json").values()) == ["error"]
    assert run("compare", "models/triple.pb", "models/double.pb", "--interface-only")[0] == 0


@pytest.fixture(scope="module")
def keras_2_files(tmp_path_factory, other_tensorflow):
    folder = tmp_path_factory.mktemp("keras_2") / "models"
    folder.mkdir()
    python = interpreter.find(other_tensorflow("2.15")).python
    subprocess.run([python, "-c", WRITE_KERAS_2_FILES], cwd=folder, check=True, timeout=300)
    return folder


@pytest.mark.tf_requires(tf=">=2.22", keras=">=3")
def test_upgrade_lists_each_change_with_its_cause(run, keras_2_files):
    code, output = run("upgrade", keras_2_files, "--from=2.15", "--jobs=1")

    assert code == 1
    assert "stops loading: 1, answers differently: 1, broken before: 1, unchanged: 1" in output
    assert output.index("[keras-2-file]") < output.index("[keras-3-hard-sigmoid]")
    assert run("upgrade", keras_2_files / "plain.h5", "--from=2.15")[0] == 0
    assert run("upgrade", keras_2_files / "empty.h5", "--from=2.15")[0] == 2


@pytest.mark.tf_requires(tf=">=2.22", keras=">=3")
def test_load_in_compares_the_answers_with_those_here(tf_roundtrip, keras_2_files):
    options = {"formats": "h5", "load_in": "2.15"}

    (failure,) = tf_roundtrip.check(keras_2_files / "gated.h5", **options).failures
    (warning,) = tf_roundtrip(keras_2_files / "depthwise.h5", **options).warnings

    assert failure.diagnosis.id == "keras-3-hard-sigmoid"
    assert warning.id == "not-compared-here"


@pytest.mark.tf_requires(tf=">=2.22", keras=">=3")
def test_a_warning_that_is_made_a_failure_hides_no_change(run, keras_2_files):
    code, output = run("upgrade", keras_2_files.parent / "two_rows.h5", "--from=2.15", "--strict")

    assert code == 1
    assert "answers differently: 1" in output
