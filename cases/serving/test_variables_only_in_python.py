"""A module around a Keras 3 model runs in Python, and not in TensorFlow Serving.

Symptom: `tf.saved_model.load` gives the right answers. A session, as TensorFlow Serving and
`saved_model_cli run` use, raises `FailedPreconditionError: Could not find variable dense/bias`.

Cause: the module tracks Keras's wrappers, and the graph reads the `tf.Variable`s inside them.
Python's loader joins the two. The graph's own restore op, which a server runs, does not.

Fix: write the export with `keras.export.ExportArchive`, or let the module hold the `tf.Variable`s.

Source: https://github.com/keras-team/keras/issues/20095
"""

import numpy as np
import pytest
import tensorflow as tf

from cases.support import keras
from pytest_tfcompat.formats import SavedModel

pytestmark = pytest.mark.tf_requires(keras=">=3")

ROWS = np.linspace(0, 1, 6, dtype="float32").reshape(2, 3)
SPEC = tf.TensorSpec([None, 3], name="rows")


def network():
    return keras.Sequential([keras.Input((3,)), keras.layers.Dense(1)])


class Broken(tf.Module):
    def __init__(self):
        self.network = network()

    @tf.function(input_signature=[SPEC])
    def __call__(self, rows):
        return self.network(rows)


class AlsoListsVariables(Broken):
    def __init__(self):
        super().__init__()
        self.listed = list(self.network.variables)


class Fixed(Broken):
    def __init__(self):
        inner = network()
        self.held = [variable.value for variable in inner.variables]
        self.network = lambda rows: inner(rows)


def run_as_a_server(folder):
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        graph = tf.compat.v1.saved_model.load(session, ["serve"], folder)
        signature = graph.signature_def["serving_default"]
        return session.run(
            signature.outputs["output_0"].name, {signature.inputs["rows"].name: ROWS}
        )


@pytest.mark.parametrize("kind", [Broken, AlsoListsVariables])
def test_python_runs_it_and_a_session_does_not(tmp_path, kind):
    module = kind()
    tf.saved_model.save(module, str(tmp_path))

    np.testing.assert_allclose(tf.saved_model.load(str(tmp_path))(ROWS), module(ROWS))
    with pytest.raises(tf.errors.FailedPreconditionError, match="Could not find variable"):
        run_as_a_server(str(tmp_path))


@pytest.mark.tf_known_failure(
    "saved_model", reason="a server", stage="call", diagnosis="variables-only-in-python"
)
def test_plugin_names_the_cause(tf_roundtrip):
    tf_roundtrip(Broken, formats="saved_model")


def test_plugin_passes_the_fixed_module(tf_roundtrip):
    tf_roundtrip(Fixed, formats="saved_model")


def test_plugin_passes_an_export_archive(tf_roundtrip):
    model = network()
    serve = tf.function(lambda rows: model(rows), input_signature=[SPEC])

    tf_roundtrip(model, formats=SavedModel(signatures=serve), strict=True)
