"""What `compile` was given, and what a layer keeps in its assets, are compared like arguments."""

import json
import re
from pathlib import Path

import numpy as np
import pytest

from cases.support import keras, registered

pytestmark = pytest.mark.tf_requires(tf=">=2.13")

X = np.linspace(-2, 2, 12, dtype="float32").reshape(3, 4)


@registered
class TwoHeads(keras.Model):
    def __init__(self, **kwargs):
        super().__init__(**kwargs)
        self.heads = [keras.layers.Dense(1), keras.layers.Dense(1)]

    def call(self, x):
        return [head(x) for head in self.heads]


@registered
class DropsLossWeights(TwoHeads):
    def compile_from_config(self, config):
        super().compile_from_config({**config, "loss_weights": None})


def compiled(model_class):
    model = model_class()
    model(X)
    model.compile("sgd", ["mean_squared_error"] * 2, loss_weights=[1.0, 0.25])
    return model


def test_lost_loss_weights_fail_without_a_step(tf_roundtrip):
    (failure,) = tf_roundtrip.check(compiled(DropsLossWeights), X, formats="keras").failures

    assert re.search(r"compile\(\): loss_weights was \[1.*, 0.25\] and is None", failure.message)


def test_kept_loss_weights_pass(tf_roundtrip):
    assert tf_roundtrip(compiled(TwoHeads), X, formats="keras").warnings == []


@registered
class Labelling(keras.layers.Layer):
    """Only `label`, which no check calls, reads the names."""

    def __init__(self, **kwargs):
        super().__init__(**kwargs)
        self.names = None

    def call(self, x):
        return x

    def label(self, index):
        return self.names[index]

    def save_assets(self, folder):
        Path(folder, "names.json").write_text(json.dumps(dict(self.names)))

    def load_assets(self, folder):
        names = json.loads(Path(folder, "names.json").read_text())
        self.names = {int(index): name for index, name in names.items()}


@registered
class LabellingWithoutLoad(Labelling):
    def load_assets(self, folder):
        pass


@pytest.mark.parametrize(("layer_class", "ok"), [(Labelling, True), (LabellingWithoutLoad, False)])
def test_an_asset_that_no_call_reads_is_compared(tf_roundtrip, layer_class, ok):
    layer = layer_class()
    layer.names = {0: "cat", 1: "dog"}

    report = tf_roundtrip.check(keras.Sequential([keras.Input((4,)), layer]), X, formats="keras")

    assert report.ok == ok
    assert ("self.names was" in str(report)) != ok
    assert "cat" not in str(report)


def test_a_model_that_is_compiled_and_unbuilt_passes(tf_roundtrip):
    model = keras.Sequential([keras.layers.Dense(2)])
    model.compile("adam", "mean_squared_error")

    assert tf_roundtrip(model, X, formats="keras").ok
