"""A path as the subject, and `--tf-models`."""

import pytest
import tensorflow as tf

from cases.support import NATIVE, NATIVE_FILE, export
from pytest_tfcompat.formats import Frozen
from tests.models import FEATURES, Affine, mlp, statuses


class Keeps(Frozen):
    def __init__(self, target):
        self.target = str(target)

    def save(self, model, folder):
        super().save(model, folder)
        with open(self.target, "wb") as file:
            file.write((folder / "model.pb").read_bytes())


def test_a_keras_file_is_loaded_and_converted_and_not_changed(tf_roundtrip, tmp_path):
    file = tmp_path / NATIVE_FILE
    mlp().save(str(file))
    before = file.read_bytes()

    report = tf_roundtrip(file)

    assert statuses(report) == dict.fromkeys([NATIVE, "saved_model", "frozen"], "passed")
    assert file.read_bytes() == before


@pytest.mark.parametrize("inputs", [None, FEATURES], ids=["generated", "given"])
def test_a_saved_model_is_frozen_from_its_folder(tf_roundtrip, tmp_path, inputs):
    export(mlp(), tmp_path)

    assert statuses(tf_roundtrip(str(tmp_path), inputs)) == {
        "saved_model": "passed",
        "frozen": "passed",
    }


def test_every_model_in_a_folder_becomes_a_test(project, tf_roundtrip):
    folder = project.path / "my modèles"
    (folder / "old").mkdir(parents=True)
    mlp().save(str(folder / "old" / "a.h5"))
    (folder / "old" / "a.h5").rename(folder / "old" / "A.H5")
    tf.saved_model.save(Affine(), str(folder / "module"))
    tf_roundtrip(mlp, formats=Keeps(folder / "graph.pb"))
    (folder / "cut.h5").write_bytes((folder / "old" / "A.H5").read_bytes()[:900])
    (folder / "notes.txt").write_text("no model")

    run = project.run(f"--tf-models={folder}", "--tf-formats=frozen", "-v")

    run.assert_outcomes(passed=3, failed=1)
    run.stdout.fnmatch_lines(["*::cut.h5 FAILED*", "*cut.h5 is truncated*"])
    run.stdout.fnmatch_lines(["*::old/A.H5  ok: h5, frozen"])
