"""A SavedModel as TensorFlow 1 wrote one, and a request to it as a server makes one."""

import numpy as np
import tensorflow as tf

v1 = tf.compat.v1
FEATURES = np.array([[1.0, 2.0], [3.0, 5.0]], "float32")


def export_graph(folder, compute, tags=("serve",), **options):
    """`compute` makes the output from the input. `options` are those of the builder."""
    config = v1.ConfigProto(allow_soft_placement=True)
    with tf.Graph().as_default(), v1.Session(config=config) as session:
        features = v1.placeholder(tf.float32, [None, 2], name="features")
        scores = compute(features)
        session.run(v1.global_variables_initializer())
        signature = v1.saved_model.predict_signature_def({"x": features}, {"y": scores})
        builder = v1.saved_model.Builder(str(folder))
        builder.add_meta_graph_and_variables(
            session, list(tags), {"serving_default": signature}, **options
        )
        builder.save()
    return folder


def weighted(features):
    return features * v1.get_variable("weights", initializer=[1.0, 2.0])


def predict(folder):
    """Loads the file on a machine without a GPU, and asks for the outputs of `FEATURES`."""
    config = v1.ConfigProto(device_count={"GPU": 0})
    with tf.Graph().as_default(), v1.Session(config=config) as session:
        graph = v1.saved_model.load(session, ["serve"], str(folder))
        signature = graph.signature_def["serving_default"]
        return session.run(signature.outputs["y"].name, {signature.inputs["x"].name: FEATURES})
