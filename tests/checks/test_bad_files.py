"""A file that is no model gets one line, with the user's path and the cause."""

import errno
import os
import shutil

import pytest
import tensorflow as tf

from cases.support import export
from pytest_tfcompat import UsageError
from pytest_tfcompat.bundle.folder import writing_to
from tests.models import around, keras, mlp

pytestmark = pytest.mark.tf_requires(tf=">=2.15")

POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n"
VARIABLES = "served/variables/variables.data-00000-of-00001"


@pytest.fixture(scope="module")
def sound(tmp_path_factory):
    folder, model = tmp_path_factory.mktemp("sound"), mlp()
    model.save(str(folder / "a.keras"))
    model.save(str(folder / "a.h5"))
    export(model, folder / "served")
    lite = tf.lite.TFLiteConverter.from_saved_model(str(folder / "served")).convert()
    (folder / "a.tflite").write_bytes(lite)
    graph = tf.function(tf.sin).get_concrete_function(tf.TensorSpec([None, 4])).graph
    (folder / "a.pb").write_bytes(graph.as_graph_def().SerializeToString())
    return folder


@pytest.mark.parametrize(
    "name", ["a.keras", "a.h5", "a.tflite", "a.pb", "served/saved_model.pb", VARIABLES]
)
@pytest.mark.parametrize("cause", ["empty", "LFS pointer", "truncated"])
def test_a_damaged_file(tf_roundtrip, sound, tmp_path, name, cause):
    folder = shutil.copytree(sound, tmp_path / "my models")
    whole = (folder / name).read_bytes()
    damaged = {"empty": b"", "LFS pointer": POINTER, "truncated": whole[: len(whole) // 2 + 1]}
    (folder / name).write_bytes(damaged[cause])
    path = folder / name.partition("/")[0]

    (failure,) = tf_roundtrip.check(path).failures

    assert failure.stage == "load"
    assert str(path) in failure.message
    assert ("truncated" if (name, cause) == (VARIABLES, "empty") else cause) in failure.message
    assert "\n" not in failure.message


def test_an_empty_file_that_keeps_a_folder_in_git_is_no_damage(tf_roundtrip, sound, tmp_path):
    folder = shutil.copytree(sound / "served", tmp_path / "served")
    (folder / "variables/.gitkeep").touch()

    assert tf_roundtrip(folder, formats="saved_model")


def test_under_a_folder_no_link_or_text_model_is_passed_over(project):
    project.write("", "models/text/saved_model.pbtxt", prelude="")
    for name in ("a.keras", "latest", "notes.txt"):
        os.symlink("not-fetched", project.path / "models" / name)

    run = project.run("--tf-models=models")

    run.assert_outcomes(failed=3)
    run.stdout.fnmatch_lines(
        [
            "*a.keras is a link to not-fetched*",
            "*latest is a link*",
            "*text is a SavedModel as text*",
        ]
    )


def test_inputs_past_the_limit_are_not_generated(tf_roundtrip):
    with pytest.raises(UsageError, match="4,000,000,000,000 values, and the limit is 268,435,456"):
        tf_roundtrip(around(keras.layers.ReLU(), shape=(100_000, 100_000, 100)))


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs a device that is always full")
def test_a_full_disk_is_told_once_for_a_whole_folder(sound, tmp_path):
    def onto_full_disk(source, target):
        with open("/dev/full", "wb", 0) as full:
            full.write(b"0")

    with pytest.raises(UsageError) as caught, writing_to(tmp_path):
        shutil.copytree(sound, tmp_path / "copy", copy_function=onto_full_disk)

    assert str(caught.value).count(os.strerror(errno.ENOSPC)) == 1
