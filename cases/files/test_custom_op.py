"""A frozen graph from another project does not import.

Symptom: `NotFoundError: Op type not registered 'Swish' in binary running on ...`.

Cause: the project that made the graph had loaded a library with an op of its own. The file holds
only the op's name. This case renames a node, which leaves the same file.

Fix: load that library before the graph, or export the model with TensorFlow's own ops.
"""

import pytest
import tensorflow as tf

pytestmark = pytest.mark.tf_requires(tf=">=2.15")

v1 = tf.compat.v1


def graph_with(op_type, folder):
    with tf.Graph().as_default() as graph:
        tf.sigmoid(v1.placeholder(tf.float32, [None, 3], name="features"), name="scores")
    graph_def = graph.as_graph_def()
    graph_def.node[-1].op = op_type
    (folder / "model.pb").write_bytes(graph_def.SerializeToString())
    return folder / "model.pb"


def broken(folder):
    return graph_with("Swish", folder)


def fixed(folder):
    return graph_with("Sigmoid", folder)


def test_the_graph_does_not_import(tmp_path):
    graph_def = v1.GraphDef.FromString(broken(tmp_path).read_bytes())

    with tf.Graph().as_default(), pytest.raises(tf.errors.NotFoundError, match="'Swish'"):
        tf.import_graph_def(graph_def)


@pytest.mark.tf_known_failure("frozen", reason="Swish", stage="load", diagnosis="custom-op")
def test_plugin_names_the_cause(tf_roundtrip, tmp_path):
    tf_roundtrip(broken(tmp_path))


def test_plugin_passes_the_graph_with_a_built_in_op(tf_roundtrip, tmp_path):
    tf_roundtrip(fixed(tmp_path))
