"""Loading in another interpreter, and building one."""

import signal
import subprocess
import sys
import venv
from concurrent.futures import ThreadPoolExecutor

import pytest

from pytest_tfcompat import UsageError
from pytest_tfcompat.isolation import environments, matrix
from tests.models import mlp, scaled_model

needs_uv = pytest.mark.skipif(sys.version_info < (3, 8), reason="uv needs Python 3.8")
PYTHON = "{}.{}".format(*sys.version_info)


def test_an_environment_and_its_executable_both_serve(tf_roundtrip):
    report = tf_roundtrip(mlp, formats="frozen", load_in=[sys.prefix, sys.executable])

    assert [result.load_in for result in report.results] == [sys.prefix, sys.executable]


@pytest.mark.tf_requires(tf="2.22", keras=">=3")
def test_a_matrix_version_needs_only_tensorflow_and_is_named(tf_roundtrip, other_tensorflow):
    report = tf_roundtrip.check(scaled_model(), load_in=other_tensorflow("2.15"))

    (failure,) = report.failures
    assert failure.format == "keras"
    assert "saved with TensorFlow 2.22.0, Keras 3" in failure.message
    assert "loaded with TensorFlow 2.15.1, Keras 2.15.0" in failure.message


def test_an_interpreter_without_tensorflow_is_named(tf_roundtrip, tmp_path):
    venv.create(tmp_path / "my énv")

    with pytest.raises(UsageError, match=r"my énv.*cannot import TensorFlow: ModuleNotFoundError"):
        tf_roundtrip.check(mlp, formats="frozen", load_in=tmp_path / "my énv")


def test_a_program_that_is_no_python_is_named(tf_roundtrip):
    with pytest.raises(UsageError, match="did not start as Python"):
        tf_roundtrip.check(mlp, formats="frozen", load_in="false")


@pytest.mark.parametrize("typed", ["2.6", "2.6.2", "TF 2.6", "tensorflow==2.6.2", " v2.6 "])
def test_a_version_as_people_type_it(typed):
    assert matrix.entry(typed).name == "2.6"


def test_the_releases_leave_no_gap():
    assert matrix.releases() == [f"2.{minor}" for minor in range(6, 23)]


@pytest.mark.parametrize("release", matrix.releases())
def test_a_release_and_the_patch_that_it_stands_for_share_an_environment(release):
    entry = matrix.entry(release)

    assert entry.tensorflow.startswith(f"{release}.")
    assert matrix.entry(entry.tensorflow) == entry


def test_another_patch_has_its_own_environment_and_its_releases_limits():
    release, patch = matrix.entry("2.16"), matrix.entry("2.16.1")

    assert (patch.tensorflow, patch.python) == ("2.16.1", release.python)
    assert patch.requirements[1:] == release.requirements[1:]
    assert environments.folder_for(patch) != environments.folder_for(release)


@pytest.mark.parametrize(("typed", "asked"), [("2.30", "2.30.*"), ("3.0.1", "3.0.1")])
def test_a_release_newer_than_the_table_has_no_limits(typed, asked):
    entry = matrix.entry(typed)

    assert entry.tensorflow == asked
    assert len(entry.requirements) == 1


@pytest.mark.parametrize("typed", ["2.5", "2.3.4", "1.14", "218", "2.18.x", "2.06", "2.18-gpu"])
def test_any_other_version_is_refused_with_those_that_work(typed):
    with pytest.raises(UsageError, match=r"not in the matrix: 1\.15.*any release from 2\.6 on"):
        matrix.entry(typed)


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("TFCOMPAT_CACHE", str(tmp_path / "my caché"))


@needs_uv
def test_an_environment_is_built_once_however_many_ask(cache, capfd):
    entry = matrix.Entry("small", PYTHON, ["packaging"], {})

    with ThreadPoolExecutor(3) as pool:
        (folder,) = set(pool.map(environments.ensure, [entry] * 3))

    assert capfd.readouterr().err.count("tfcompat: building") == 1
    subprocess.run([folder / "bin/python", "-c", "import packaging"], check=True)


@needs_uv
def test_a_failed_build_leaves_nothing(cache):
    entry = matrix.Entry("small", PYTHON, ["packaging<1", "packaging>2"], {})

    with pytest.raises(UsageError, match="uv could not build"):
        environments.ensure(entry)

    assert not environments.folder_for(entry).exists()


KILLED_BUILD = """
import os, signal, sys
from pytest_tfcompat.isolation import environments, matrix

uv = environments._uv
environments._uv = lambda *arguments: (uv(*arguments), os.kill(os.getpid(), signal.SIGKILL))
environments.ensure(matrix.Entry("small", sys.argv[1], ["packaging"], {}))
"""


@needs_uv
def test_a_build_that_was_killed_half_way_is_made_again(cache):
    entry = matrix.Entry("small", PYTHON, ["packaging"], {})
    killed = subprocess.run([sys.executable, "-c", KILLED_BUILD, PYTHON])
    assert killed.returncode == -signal.SIGKILL
    assert environments.folder_for(entry).exists()

    folder = environments.ensure(entry)

    subprocess.run([folder / "bin/python", "-c", "import packaging"], check=True)


def test_weights_are_rebuilt_from_their_config_in_another_interpreter(tf_roundtrip):
    assert tf_roundtrip(mlp(), formats="weights", load_in=sys.executable)


@pytest.mark.tf_requires(tf=">=2.15")
@pytest.mark.slow
def test_tflite_is_not_checked_where_the_interpreter_has_no_signatures(
    tf_roundtrip, other_tensorflow
):
    with pytest.raises(UsageError, match=r"2\.3\.1 cannot call a TFLite model by signature"):
        tf_roundtrip.check(scaled_model(), formats="tflite", load_in=other_tensorflow("2.3"))
