"""A user's own files that fail, though not for the reason that they resemble."""

import h5py
import numpy as np
import pytest
import tensorflow as tf

from cases.files import test_custom_op, test_written_on_windows
from cases.serving.session_exports import export_graph, v1
from cases.support import keras

from .support import near_to, recent

pytestmark = recent


@near_to("only-weights", "h5-named-keras")
def test_an_h5_file_holds_a_data_set(near_miss, tmp_path):
    with h5py.File(tmp_path / "data.h5", "w") as h5:
        h5["images"] = np.zeros((2, 3))

    near_miss(tmp_path / "data.h5", "h5", "load", "No model config found")


@near_to("windows-groups", "h5-named-keras", "keras-2-file", "other-runtime")
def test_a_group_of_weights_is_misnamed_without_a_backslash(near_miss, tmp_path):
    file = tmp_path / "model.keras"
    keras.Sequential([keras.Input((3,)), keras.layers.Dense(2)]).save(file)
    test_written_on_windows.move_groups(file, "layers/dense", "layers/other")

    near_miss(file, "keras", "load", "expected 2 variables")


@near_to("custom-op")
def test_a_node_of_a_graph_lacks_an_input(near_miss, tmp_path):
    near_miss(test_custom_op.graph_with("AddV2", tmp_path), "frozen", "load", "AddV2")


@near_to("old-opset")
def test_a_recent_opset_has_no_kernel_for_a_dtype(near_miss, tmp_path):
    onnx = pytest.importorskip("onnx")
    from cases.files.test_old_opset import doubling

    onnx.save(doubling(opset=14, dtype="BFLOAT16"), tmp_path / "model.onnx")

    near_miss(tmp_path / "model.onnx", "onnx", "load", r"implementation for Add\(14\)")


@near_to("pinned-device", "unfed-placeholder")
def test_a_signature_reads_a_table_that_nothing_fills(near_miss, tmp_path):
    def compute(features):
        entries = tf.lookup.KeyValueTensorInitializer([0, 1], [2.0, 3.5])
        with tf.device("/CPU:0"):
            return v1.lookup.StaticHashTable(entries, 0.0).lookup(tf.cast(features, tf.int32))

    folder = export_graph(tmp_path / "export", compute)

    near_miss(folder, "saved_model", "call", "Table not initialized")
