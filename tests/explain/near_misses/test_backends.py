"""Failures that look like those on another backend, though Keras never leaves TensorFlow."""

import numpy as np

from cases.support import keras

from .support import near_to, recent

pytestmark = recent


class QuotesJax(keras.layers.Layer):
    def call(self, x):
        if not hasattr(x, "numpy"):
            raise TypeError("ConcretizationTypeError: it needs values")
        return np.abs(x)

    def compute_output_shape(self, shape):
        return shape


@near_to("backend-specific-code", "other-backend")
def test_a_layer_needs_values_in_a_graph_of_tensorflow(near_miss):
    layer = QuotesJax()

    near_miss(layer, "saved_model", "save", "ConcretizationTypeError", np.ones((3, 4), "float32"))
