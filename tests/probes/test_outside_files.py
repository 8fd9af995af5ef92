"""A saved model must hold every file that it needs."""

import zlib

import numpy as np
import pytest
import tensorflow as tf

from cases.support import NATIVE, registered
from pytest_tfcompat.formats import H5
from tests.models import around, keras, mlp, statuses


@pytest.fixture
def file(tmp_path):
    path = tmp_path / "a gain.txt"
    path.write_text("2.5")
    return path


@registered
class Gain(keras.layers.Layer):
    def __init__(self, source, reads=True, **kwargs):
        super().__init__(**kwargs)
        self.source, self.reads = source, reads
        self.gain = float(np.loadtxt(source)) if reads else float(len(source))

    def call(self, x):
        return x * self.gain

    def get_config(self):
        return {"name": self.name, "source": self.source, "reads": self.reads}


@pytest.mark.parametrize("format", sorted({NATIVE, "h5"}))
def test_a_path_in_the_config_fails_and_the_file_stays(tf_roundtrip, file, format):
    report = tf_roundtrip.check(around(Gain(str(file))), formats=[format, "frozen"])

    assert statuses(report) == {format: "failed", "frozen": "passed"}
    assert str(file) in report.failures[0].diagnosis.cause
    assert file.read_text() == "2.5"


@registered
class GainBeside(keras.layers.Layer):
    def __init__(self, start, ending, mode="r", **kwargs):
        super().__init__(**kwargs)
        self.start, self.ending, self.mode = start, ending, mode
        open(start + ending, mode).close()

    def call(self, x):
        return x * 2.0

    def get_config(self):
        return {"name": self.name, "start": self.start, "ending": self.ending, "mode": self.mode}


@pytest.mark.parametrize("ending", [".txt", "a gain.txt"], ids=["prefix", "folder"])
def test_the_start_of_a_path_in_the_config_fails(tf_roundtrip, file, ending):
    layer = GainBeside(str(file)[: -len(ending)], ending)

    (failure,) = tf_roundtrip.check(around(layer), formats=NATIVE).failures

    assert failure.diagnosis.id == "file-left-outside"


def test_a_file_that_the_model_only_writes_is_not_needed(tf_roundtrip, file):
    assert tf_roundtrip(around(GainBeside(str(file), "", mode="a")), formats=NATIVE)


def test_a_text_that_only_happens_to_be_a_path_passes(tf_roundtrip, file):
    assert tf_roundtrip(around(Gain(str(file), reads=False)), formats=NATIVE)


class ReadsGain(tf.Module):
    def __init__(self, source):
        self.source = source

    @tf.function(input_signature=[tf.TensorSpec([None, 4])])
    def __call__(self, x):
        return x * tf.strings.to_number(tf.io.read_file(self.source))


def test_a_path_in_the_graph_fails(tf_roundtrip, file):
    report = tf_roundtrip.check(ReadsGain(str(file)))

    assert [one.diagnosis.id for one in report.failures] == ["file-left-outside"] * 2


@pytest.mark.tf_requires(tf=">=2.1")
def test_an_asset_is_inside_the_saved_model(tf_roundtrip, file):
    assert tf_roundtrip(ReadsGain(tf.saved_model.Asset(str(file))), formats="saved_model")


class HoldsAsset(tf.Module):
    def __init__(self, path):
        self.file, self.gain = tf.saved_model.Asset(path), tf.Variable(2.0)

    @tf.function(input_signature=[tf.TensorSpec([None, 4])])
    def __call__(self, x):
        return x * self.gain * tf.strings.to_number(tf.io.read_file(self.file))


@pytest.mark.tf_requires(tf=">=2.15")
def test_an_asset_travels_with_a_saved_model_and_skips_the_default_freeze(tf_roundtrip, tmp_path):
    (tmp_path / "scale.txt").write_text("3.0")

    report = tf_roundtrip(HoldsAsset(str(tmp_path / "scale.txt")))

    assert [result.status for result in report.results] == ["passed", "skipped"]


class Compressed(H5):
    name = "compressed"

    def save(self, model, folder):
        super().save(model, folder)
        (folder / "model.h5").write_bytes(zlib.compress((folder / "model.h5").read_bytes()))

    def load(self, folder):
        (folder / "plain").mkdir()
        (folder / "plain/model.h5").write_bytes(zlib.decompress((folder / "model.h5").read_bytes()))
        return super().load(folder / "plain")


def test_a_projects_format_may_repack_the_file(tf_roundtrip):
    assert tf_roundtrip(mlp(), formats=Compressed())
