"""Steps 2 and 3, on Keras 3: build the model anew, load the old weights, and compare."""

import json

import numpy as np
import pytest
import sentiment
from train import LIKED, RELEASE, TEXTS

from pytest_tfcompat import RoundTripError

OLD = RELEASE / "model.keras"


def untrained():
    return sentiment.build(json.loads((RELEASE / "vocabulary.json").read_text()))


def ported():
    model = untrained()
    model.load_weights(OLD)
    return model


def test_the_port_answers_and_trains_as_the_old_model(tf_roundtrip):
    targets = {"score": np.array(LIKED)[:, None]}

    tf_roundtrip.matches(ported, OLD, TEXTS, targets=targets, reference_in="2.15", strict=True)


def test_a_layer_whose_weights_were_left_out_is_named(tf_roundtrip):
    model = ported()
    model.get_layer("gate").set_weights(untrained().get_layer("gate").get_weights())

    with pytest.raises(RoundTripError, match="first layer that differs: gate") as caught:
        tf_roundtrip.matches(model, OLD, reference_in="2.15")

    assert "never loaded, or changed (1 of 14 weights): gate/logits" in str(caught.value)
