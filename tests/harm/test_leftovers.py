"""What a check leaves on the terminal and on the disk, and how its cost grows."""

import os
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cases.support import NATIVE, registered
from pytest_tfcompat import UsageError
from pytest_tfcompat.bundle import tree
from pytest_tfcompat.formats import on_disk
from pytest_tfcompat.subjects.inputs import batches
from pytest_tfcompat.text import printable_lines
from tests.models import around, keras


@registered
class Shouts(keras.layers.Layer):
    def call(self, x):
        return x

    @classmethod
    def from_config(cls, config):
        raise ValueError("\x1b]0;a title\x07 \r\x9b2J")


def test_an_error_text_does_not_steer_the_terminal(tf_roundtrip):
    text = str(tf_roundtrip.check(around(Shouts()), formats=NATIVE))

    assert r"\x1b]0;a title\x07" in text
    assert text.replace("\n", "").isprintable()


@given(st.text())
def test_no_text_of_a_usage_error_steers_the_terminal(text):
    assert str(UsageError(text)).replace("\n", "").isprintable()
    assert printable_lines(printable_lines(text)) == printable_lines(text)


def test_fresh_processes_leave_no_temporary_file(project, monkeypatch, tmp_path):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    project.write("""
        import tempfile
        from pytest_tfcompat.formats import SavedModel

        class Untidy(SavedModel):
            name = "untidy"

            def load(self, folder):
                tempfile.mkdtemp()
                tf.function(lambda x: x + 1 if x > 0 else x)(tf.constant(1))
                return super().load(folder)

        def test_it(tf_roundtrip):
            tf_roundtrip(mlp(), formats=[Untidy()])
    """)

    project.run().assert_outcomes(passed=1)

    assert [
        file.name
        for file in tmp_path.rglob("*")
        if file.name != "__pycache__" and file.suffix != ".pyc"
    ] == []


FAILS_ONCE = """
from pytest_tfcompat.bundle.folder import temporary
with temporary(None, "cpu") as bundle:
    bundle.outlives_check = {kept}
    print(bundle.folder)
"""


def test_outside_pytest_only_the_bundles_of_the_last_runs_stay(tmp_path):
    def run(kept):
        command = [sys.executable, "-c", FAILS_ONCE.format(kept=kept)]
        variables = {**os.environ, "TMPDIR": str(tmp_path)}
        return subprocess.check_output(command, env=variables, text=True).strip()

    bundles = [run(kept=True) for _ in range(5)]
    run(kept=False)
    run(kept=False)

    assert [os.path.isdir(folder) for folder in bundles] == [False, False, True, True, True]
    assert len(list(tmp_path.glob("*/run-*"))) == 3


@given(st.lists(st.tuples(st.integers(0, 5), st.integers(0, 3)), unique=True), st.integers(1, 9))
def test_a_sparse_batch_gets_the_rows_that_a_dense_one_would(places, rows):
    indices, values = np.array(places, np.int64).reshape(-1, 2), np.arange(1, len(places) + 1)
    dense = np.zeros((6, 4), values.dtype)
    dense[tuple(indices.T)] = values

    sparse = batches.resized(tree.Sparse(indices, values, np.array([6, 4])), None, rows, False)

    seen = np.zeros(sparse.shape, values.dtype)
    seen[tuple(sparse.indices.T)] = sparse.values
    np.testing.assert_array_equal(seen, batches.resized(dense, None, rows, False))


@pytest.mark.skipif(sys.platform == "win32", reason="makes links")
def test_a_model_behind_many_links_is_found_once_under_its_own_path(tmp_path):
    for number in range(15):
        (tmp_path / f"v{number}").mkdir()
        (tmp_path / f"v{number}/model.keras").touch()
        for link, step in (("previous", 1), ("teacher", 2)):
            (tmp_path / f"v{number}" / link).symlink_to(f"../v{max(number - step, 0)}")
    (tmp_path / "best.keras").symlink_to("v3/model.keras")

    found = on_disk.models_under(tmp_path, "--tf-models")

    assert found == sorted(tmp_path / f"v{number}/model.keras" for number in range(15))
