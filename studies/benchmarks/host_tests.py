"""The tests that `studies.benchmarks.watching` times. Each docstring is its row in the table."""

import numpy as np

from .host_layers import Block, Gate, keras

X = np.ones((4, 8), "float32")


def make_and_call():
    """Make a layer and call it once"""
    for scale in range(200):
        Block(8, scale)(X)


def build_and_fit():
    """Build a functional model, fit it and predict"""
    for _ in range(3):
        model = keras.Sequential([keras.Input((8,)), Block(8), Block(8, 2.0)])
        model.compile("adam", "mse")
        model.fit(X, X, verbose=0)
        model.predict(X, verbose=0)


def call_often():
    """Call a tiny layer in a loop"""
    layer = Gate()
    for _ in range(4000):
        layer(X)


ALL = make_and_call, build_and_fit, call_often
