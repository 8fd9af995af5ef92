"""Frozen graphs, TFLite and ONNX files that fail or differ."""

import numpy as np
import pytest
import tensorflow as tf

from cases.convert import test_state_in_frozen_graph as state
from cases.convert import test_table_in_frozen_graph as table
from cases.convert import test_tflite_recurrent_free_batch as recurrent
from cases.convert.test_tflite_missing_op import Asinh
from cases.support import keras
from pytest_tfcompat.formats import TFLite
from tests.models import FEATURES, around

from .support import DoublesInGraph, near_to, on_keras_2, recent

pytestmark = recent
layers = keras.layers


@near_to("state-in-frozen-graph", "table-not-initialised")
def test_a_table_is_frozen(near_miss):
    near_miss(table.broken, "frozen", "call", "table-in-frozen-graph", isolation="process")


@near_to("table-in-frozen-graph")
def test_a_variable_that_is_written_to_is_frozen(near_miss):
    near_miss(state.broken, "frozen", "save", "state-in-frozen-graph")


@on_keras_2
@near_to("layer-norm-epsilon-lost")
def test_a_tracing_fault_is_frozen_beside_a_layer_norm(near_miss):
    model = around(layers.LayerNormalization(epsilon=1e-4), DoublesInGraph())

    near_miss(model, "frozen", "compare", "DoublesInGraph", experiments=True)


@near_to("quantisation-error")
def test_a_tracing_fault_is_quantised(near_miss):
    model, format = around(layers.Dense(4), DoublesInGraph()), TFLite(quantize="float16", rtol=0.05)

    near_miss(model, format, "compare", "DoublesInGraph", experiments=True)


class FiniteInGraph(layers.Layer):
    def call(self, x):
        return tf.where(x > 0, x, -np.inf if tf.executing_eagerly() else -1e9)


@near_to("tflite-clamps-infinity", "tflite-keeps-state")
def test_an_infinity_is_lost_in_tracing_behind_a_recurrent_layer(near_miss):
    rnn = layers.SimpleRNN(1, kernel_initializer="ones", unroll=True)
    model = around(rnn, FiniteInGraph(), shape=(1, 4))

    near_miss(model, "tflite", "compare", "-inf", FEATURES[:, None])


@near_to("tflite-missing-op")
def test_a_loop_has_a_tensor_list_of_free_size(near_miss):
    near_miss(recurrent.broken, "tflite", "save", "TensorListReserve")


@near_to("tflite-tensor-list")
def test_an_op_behind_a_recurrent_layer_has_no_kernel(near_miss):
    model = around(layers.SimpleRNN(2), Asinh(), shape=(2, 1), batch_size=1)

    near_miss(model, "tflite", "save", "Asinh")


@near_to("onnx-missing-op")
def test_onnx_asks_for_a_constant(near_miss):
    pytest.importorskip("tf2onnx", reason="needs the onnx extra")
    model = around(layers.Normalization(mean=0.5, variance=4.0))

    near_miss(model, "onnx", "call", "Required inputs")


@near_to("onnx-constant-becomes-input")
def test_onnx_lacks_an_op(near_miss):
    pytest.importorskip("tf2onnx", reason="needs the onnx extra")

    near_miss(around(layers.Activation(tf.math.erfc)), "onnx", "load", "No Op registered")
