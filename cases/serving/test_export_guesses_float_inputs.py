"""Keras 3 cannot export a subclassed model that takes ids.

Symptom: `model.export` raises `TypeError: Value passed to parameter 'indices' has DataType float32
not in list of allowed values`, though the model was only ever called with integers.

Cause: Keras remembers the shapes of a subclassed model's first call, and not its dtypes. The export
takes the inputs to be floats.

Fix: put the model behind a `keras.Input` with the right dtype, or pass `input_signature`.
"""

import numpy as np
import pytest
import tensorflow as tf

from cases.support import keras
from pytest_tfcompat.formats import SavedModel, TFLite

pytestmark = pytest.mark.tf_requires(keras=">=3.13")

IDS = np.array([[0, 3], [2, 1]], "int32")


class Ratings(keras.Model):
    def build(self, shape):
        self.by_item = self.add_weight(shape=(4,))

    def call(self, ids):
        return tf.gather(self.by_item, ids)


def broken():
    model = Ratings()
    model(IDS)
    return model, IDS


def fixed():
    ids = keras.Input((2,), dtype="int32")
    return keras.Model(ids, broken()[0](ids)), IDS


def test_the_export_traces_it_with_floats(tmp_path):
    with pytest.raises(TypeError, match="'indices' has DataType float32"):
        broken()[0].export(str(tmp_path / "model.tflite"), format="litert")


@pytest.mark.tf_known_failure(reason="floats", stage="save", diagnosis="export-guesses-floats")
@pytest.mark.tf_formats("saved_model", TFLite(route="export"))
def test_plugin_names_the_cause(tf_roundtrip):
    tf_roundtrip(broken)


def test_plugin_passes_both_fixes(tf_roundtrip):
    tf_roundtrip(fixed, formats=["saved_model", TFLite(route="export")])
    tf_roundtrip(broken, formats=SavedModel(input_signature=[tf.TensorSpec([None, 2], "int32")]))
