"""Named calls, the work that a check leaves out, and what a project's format inherits."""

import json
import re
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

from cases.support import NATIVE, registered
from pytest_tfcompat import Format
from pytest_tfcompat.bundle.observation import NamedCall
from pytest_tfcompat.formats import Weights
from pytest_tfcompat.subjects.original import Original
from tests.models import FEATURES, Subclassed, around, keras, scaled_model


@registered
class Gain(keras.layers.Layer):
    """Its config forgets the gain, which matters only for many rows or a maximum of 100."""

    def __init__(self, gain=1.0, **kwargs):
        super().__init__(**kwargs)
        self.gain = gain

    def call(self, x):
        applies = tf.logical_or(tf.shape(x)[0] > 5, tf.reduce_max(x) == 100)
        return x * tf.where(applies, self.gain, 1.0)

    def get_config(self):
        return {"name": self.name}


def test_the_evidence_is_of_the_call_that_failed(tf_roundtrip):
    model = around(Gain(3.0, name="gain"), keras.layers.Dense(2))

    (failure,) = tf_roundtrip.check(model, np.ones((4, 4)), formats=NATIVE).failures

    assert "differs after loading with another batch size" in failure.message
    assert "first layer that differs: gain (Gain); its attribute 'gain' was 3.0" in failure.message


def test_a_further_call_is_stored_compared_and_replayed(tf_roundtrip, monkeypatch):
    model, planned = around(Gain(3.0, name="gain"), keras.layers.Dense(2)), Original.calls
    assert tf_roundtrip(model, FEATURES, formats=NATIVE, allow="setting-lost")
    large = NamedCall("hundred", FEATURES * 100)
    monkeypatch.setattr(Original, "calls", lambda original: [*planned(original), large])

    (failure,) = tf_roundtrip.check(model, FEATURES, formats=NATIVE).failures

    assert "differs after loading on the call 'hundred'" in failure.message
    assert "first layer that differs: gain (Gain)" in failure.message


def test_a_kept_bundle_has_its_noise_for_another_tensorflow(tf_roundtrip):
    (failure,) = tf_roundtrip.check(scaled_model(), formats=NATIVE).failures
    folder = Path(re.search(r"verify (\S+)", failure.message)[1])

    assert json.loads((folder / "manifest.json").read_text())["noise"][""] > 0


class CallsWeights(Format):
    name = "calls weights"

    def save(self, model, folder):
        (folder / "inner").mkdir()
        Weights().save(model, folder / "inner")

    def load(self, folder):
        return Weights().load(folder / "inner")


def test_a_built_in_format_inside_a_projects_own_still_gets_the_builder(tf_roundtrip):
    assert tf_roundtrip(Subclassed, FEATURES, formats=CallsWeights())


@pytest.mark.tf_requires(tf=">=2.14")
def test_a_format_whose_import_asks_for_another_keras_gets_the_savers(project, monkeypatch):
    monkeypatch.delenv("TF_USE_LEGACY_KERAS", raising=False)
    project.write("keras.Model", "conftest.py")
    project.write(
        """
        import os
        from pytest_tfcompat.formats import H5

        os.environ["TF_USE_LEGACY_KERAS"] = "1"  # As importing transformers does.

        class Own(H5):
            pass

        def test_it(tf_roundtrip):
            tf_roundtrip(mlp(), formats=Own())
        """
    )

    project.run().assert_outcomes(passed=1)
