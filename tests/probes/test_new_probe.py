"""What `Probe` does for a subclass that defines no more than a new probe has to."""

import numpy as np
import pytest

from cases.support import NATIVE, keras, registered
from pytest_tfcompat.probes import table
from pytest_tfcompat.probes.base import Probe
from tests.models import FEATURES, around

pytestmark = pytest.mark.tf_requires(tf=">=2.15")


@registered
class Notes(keras.layers.Layer):
    def call(self, x):
        return x + 0


class NoteProbe(Probe):
    title = "the note"

    def applies(self, subject):
        return subject.is_keras

    def observe(self, subject, inputs):
        layer = subject.model.layers[-1]
        note = getattr(layer, "note", 0.0)
        layer.note = -1.0  # The base class must undo this.
        return {"last": np.array([note])}


class AnswerProbe(Probe):
    title = "the answer"

    def observe(self, subject, inputs):
        return subject.call(inputs)


@pytest.fixture(autouse=True)
def _with_the_probes(monkeypatch):
    listed = table.probes
    added = [NoteProbe("note"), AnswerProbe("answer")]
    monkeypatch.setattr(table, "probes", lambda allow: [*listed(allow), *added])


def test_it_passes_what_survives_and_leaves_the_model_alone(tf_roundtrip):
    model = around(Notes())

    assert tf_roundtrip(model, FEATURES, formats=[NATIVE, "saved_model"], isolation="none")
    assert not hasattr(model.layers[-1], "note")


def test_a_difference_is_worded_by_its_title_and_explained(tf_roundtrip):
    model = around(Notes())
    model.layers[-1].note = 2.0

    (failure,) = tf_roundtrip.check(model, FEATURES, formats=NATIVE, isolation="none").failures

    assert "the note 'last' differs after loading" in failure.message
    assert (failure.diagnosis.id, failure.diagnosis.proved) == ("attribute-not-saved", True)


@registered
class CountsItsCalls(keras.layers.Layer):
    def build(self, shape):
        self.calls = self.add_weight(name="calls", shape=(), initializer="ones", trainable=False)

    def call(self, x):
        return x * self.calls.assign_add(1.0)


def test_both_sides_are_observed_in_the_state_that_was_saved(tf_roundtrip):
    steps = keras.Input((4, 1), batch_size=3)
    model = keras.Model(steps, CountsItsCalls()(keras.layers.SimpleRNN(2, stateful=True)(steps)))

    assert tf_roundtrip(model, FEATURES[..., None], formats=NATIVE, isolation="none")
