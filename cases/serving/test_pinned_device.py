"""A model that was trained on a GPU loads in Python, and not in a server without one.

Symptom: the server stops with `Cannot assign a device for operation ...: was explicitly assigned
to /device:GPU:0`.

Cause: the graph keeps the `tf.device` scopes of training. Python's loader moves such ops to a
device that exists, and a server's session does not.

Fix: export with `clear_devices=True`.

Source: https://github.com/tensorflow/serving/issues/977
"""

import pytest
import tensorflow as tf

from cases.serving.session_exports import FEATURES, export_graph, predict, weighted

pytestmark = pytest.mark.tf_requires(tf=">=2.15")


def on_gpu(features):
    with tf.device("/GPU:0"):
        return weighted(features)


def broken(folder):
    return export_graph(folder / "export", on_gpu)


def fixed(folder):
    return export_graph(folder / "export", on_gpu, clear_devices=True)


def test_python_runs_it_and_a_plain_session_does_not(tmp_path):
    folder = broken(tmp_path)
    loaded = tf.saved_model.load(str(folder))
    assert loaded.signatures["serving_default"](x=tf.constant(FEATURES))["y"].shape == (2, 2)

    with pytest.raises(tf.errors.InvalidArgumentError, match="Cannot assign a device"):
        predict(folder)


@pytest.mark.tf_known_failure("saved_model", reason="GPU:0", diagnosis="pinned-device")
def test_plugin_names_the_cause(tf_roundtrip, tmp_path):
    tf_roundtrip(broken(tmp_path), formats="saved_model")


def test_plugin_passes_the_export_without_devices(tf_roundtrip, tmp_path):
    tf_roundtrip(fixed(tmp_path), formats="saved_model")
