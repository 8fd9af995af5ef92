"""A failure's bundle of format version 2 holds three probes' observations in one file."""

from collections import namedtuple

import numpy as np

from pytest_tfcompat.bundle import migrations
from pytest_tfcompat.bundle.folder import Bundle

Part = namedtuple("Part", "name kind arguments derived assigned is_model")
Layer = namedtuple("Layer", "part sublayers")
Settings = namedtuple("Settings", "model compiled_in")


def test_each_probe_finds_its_observation_among_the_traits(tmp_path):
    dropout = Layer(Part("drop", "Dropout", {"rate": "0.5"}, {}, {}, False), [])
    model = Layer(Part("model", "Functional", {}, {}, {}, True), [dropout])
    weights, call = {"kernel": (True, np.zeros(0))}, {"loss": np.float32(2)}
    bundle = Bundle(tmp_path)
    bundle.write("traits", {"settings": Settings(model, []), "weights": weights, "call": call})

    settings = migrations.read_observation(bundle, "settings")

    assert [(layer["key"], layer["sublayers"]) for layer in settings["layers"]] == [
        ("", ["/0"]),
        ("/0", []),
    ]
    assert settings["settings"]["/0"]["arguments"] == {"rate": "0.5"}
    assert migrations.read_observation(bundle, "trainable_weights")["kernel"][0] is True
    assert migrations.read_observation(bundle, "training_mode") == {
        "single_layer": None,
        "call": call,
    }
    assert not migrations.has_observation(bundle, "gradients")
