"""xdist's workers on loopback sockets, each in its own copy of the project."""

import io
import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from cases.support import NATIVE
from pytest_tfcompat.plugin import remote_bundles
from pytest_tfcompat.report import runs
from pytest_tfcompat.report.matrix import Matrix

#: Serves one controller on a free port, which it prints.
SERVER = """
from execnet.gateway_base import get_execmodel
from execnet.script import socketserver

socketserver.execmodel = get_execmodel("thread")
listener = socketserver.bind_and_listen("127.0.0.1:0", socketserver.execmodel)
print(listener.getsockname()[1], flush=True)
socketserver.exec_from_one_connection(listener)
"""
LIBRARY = """
class Forgets(keras.layers.Layer):
    def __init__(self, limit=1.0, **kwargs):
        super().__init__(**kwargs)
        self.limit = limit

    def call(self, x):
        return x * self.limit

    def get_config(self):
        return {"name": self.name}


keras.utils.get_custom_objects()["Forgets"] = Forgets
"""
TESTS = f"""
import shop

X = np.ones((3, 4), "float32")

def test_sound(tf_roundtrip):
    tf_roundtrip(mlp, formats={NATIVE!r})

def test_broken(tf_roundtrip):
    tf_roundtrip(keras.Sequential([shop.Forgets(0.5)]), X, formats={NATIVE!r})

def test_baseline(tf_roundtrip):
    tf_roundtrip.baseline(mlp, formats={NATIVE!r})

def test_uses_a_class():
    shop.Forgets(0.5)(X)
"""


@pytest.fixture
def start_worker(project, tmp_path):
    """Copies the project as it is now, and returns the worker's `--tx` flag."""
    servers = []

    def start(**variables):
        machine = tmp_path / f"machine {len(servers)}"
        shutil.copytree(project.path, machine / "project")
        (machine / "temp").mkdir()
        variables.update(TMPDIR=str(machine / "temp"), PYTEST_DEBUG_TEMPROOT=str(machine / "temp"))
        server = subprocess.Popen(
            [sys.executable, "-c", SERVER],
            cwd=machine,
            env={**os.environ, "PYTHONPATH": "", **variables},
            stdout=subprocess.PIPE,
        )
        servers.append(server)
        return f"--tx=socket=127.0.0.1:{int(server.stdout.readline())}//chdir=project"

    yield start
    for server in servers:
        server.kill()
        server.communicate()


@pytest.mark.tf_requires(tf=">=2.6")
@pytest.mark.slow
def test_checks_discovery_and_baselines_run_and_a_bundle_comes_back(
    project, start_worker, tmp_path
):
    # The command `verify` cannot import a module of this folder by its name.
    project.write(LIBRARY, "tests/shop.py")
    project.write(TESTS, "tests/test_it.py")
    project.run("--tf-update-baselines", "-k", "baseline").assert_outcomes(passed=1)

    run = project.run("--dist=load", start_worker(), start_worker(), "--tf-discover=shop")

    run.assert_outcomes(passed=3, failed=2)
    run.stdout.fnmatch_lines(["FAILED tfcompat::shop.Forgets*"])
    run.stdout.no_fnmatch_line("baseline *")
    listed = run.stdout.get_lines_after("*= tfcompat bundles from remote workers =*")[0]
    assert Path(listed).name in run.stdout.str().partition("remote workers")[0]
    for machine in tmp_path.glob("machine *"):
        shutil.rmtree(machine)
    verify = [sys.executable, "-m", "pytest_tfcompat", "verify", listed]
    repeated = subprocess.run(verify, capture_output=True, text=True, timeout=200)
    assert (repeated.returncode, "'limit'" in repeated.stdout) == (1, True), repeated
    assert f"shop ({project.path / 'tests/shop.py'})" in repeated.stderr


@pytest.mark.tf_requires(tf=">=2.6")
def test_under_dist_each_a_class_has_the_runs_versions_and_a_time_its_worker(project, start_worker):
    project.write("class Penalty(keras.regularizers.L2): pass", "shop.py")
    project.write(
        f"""
        import shop

        def test_it(tf_roundtrip):
            shop.Penalty(0.5)(np.ones(2, "float32"))
            tf_roundtrip(mlp, formats={NATIVE!r})
        """
    )
    workers = start_worker(), start_worker()

    run = project.run("-v", "--dist=each", *workers, "--tf-discover=shop", "--tf-report=each.json")

    rows = Matrix([runs.read(project.path / "each.json")]).rows
    assert len(rows) == 2
    assert len({column for cells in rows.values() for column in cells}) == 1
    run.stdout.fnmatch_lines_random(["*::test_it on gw0  original *", "*::test_it on gw1  orig*"])


def test_under_dist_each_a_test_has_an_outcome_for_each_worker(project, start_worker):
    project.write("import os\ndef test_it(): os.environ['IS_SOUND'] or os._exit(1)", prelude="")
    workers = start_worker(IS_SOUND="1"), start_worker(IS_SOUND="")

    project.run("--dist=each", *workers, "--tf-report=each.json", "--max-worker-restart=0")

    tests = runs.read(project.path / "each.json").tests
    assert sorted(test.outcome for test in tests) == ["failed", "passed"]


def test_under_dist_each_a_failure_stands_under_the_runtime_that_had_it(project, start_worker):
    pytest.importorskip("jax")
    project.write(
        """
        def test_backend():
            import tensorflow as tf

            assert tf.keras.backend.backend() == "tensorflow"
        """,
        prelude="",
    )
    early = "import os\ndef test_it(): assert os.environ['KERAS_BACKEND'] == 'tensorflow'"
    project.write(early, "test_before_the_import.py", prelude="")
    workers = start_worker(KERAS_BACKEND="tensorflow"), start_worker(KERAS_BACKEND="jax")

    run = project.run("--dist=each", *workers, "--tf-report=each.json")

    run.assert_outcomes(passed=2, failed=2)
    for cells in Matrix([runs.read(project.path / "each.json")]).rows.values():
        outcomes = {column.backend: cell.outcome for column, cell in cells.items()}
        assert outcomes == {"": "passed", "jax": "failed"}


def test_an_archive_holds_empty_folders_and_files_of_any_date(tmp_path):
    (tmp_path / "assets").mkdir()
    (tmp_path / "weights").write_bytes(b"1")
    os.utime(tmp_path / "weights", (1, 1))

    archive = zipfile.ZipFile(io.BytesIO(remote_bundles._archive(tmp_path)))

    assert (archive.namelist(), archive.read("weights")) == (["assets/", "weights"], b"1")


def test_a_large_bundle_is_not_sent(tmp_path):
    with open(tmp_path / "weights", "wb") as sparse:
        sparse.truncate(201 * 10**6)

    assert remote_bundles._archive(tmp_path) is None
