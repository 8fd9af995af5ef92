"""Small models that survive every format, for the weight mutants to damage."""

from __future__ import annotations

from typing import Any, Callable

import numpy as np
import tensorflow as tf

keras = tf.keras


class TwoLayers(tf.Module):
    def __init__(self) -> None:
        super().__init__()
        self.bias = tf.Variable(tf.zeros(4))
        self.first = tf.Variable(tf.random.normal((4, 4)))
        self.second = tf.Variable(tf.random.normal((4, 4)))

    @property
    def weights(self) -> list[tf.Variable]:
        return [self.first, self.bias, self.second]

    @tf.function(input_signature=[tf.TensorSpec((None, 4))])
    def __call__(self, x: tf.Tensor) -> tf.Tensor:
        return tf.tanh(x @ self.first + self.bias) @ self.second


def dense() -> Any:
    layers = keras.layers
    stack = [layers.Dense(4, activation="tanh"), layers.BatchNormalization(), layers.Dense(4)]
    return keras.Sequential([keras.Input((4,)), *stack])


def conv() -> Any:
    stack = [keras.layers.Conv2D(3, 2, activation="relu"), keras.layers.Conv2D(3, 2)]
    return keras.Sequential([keras.Input((5, 5, 3)), *stack])


def recurrent() -> Any:
    # Unrolled, because TFLite cannot loop over a free batch size.
    stack = [keras.layers.Embedding(6, 3), keras.layers.GRU(3, unroll=True)]
    return keras.Sequential([keras.Input((3,), dtype="int32"), *stack])


def attention() -> Any:
    inputs = keras.Input((3, 4))
    return keras.Model(inputs, keras.layers.MultiHeadAttention(2, 3)(inputs, inputs))


MODELS: dict[str, Callable[[], Any]] = {
    "attention": attention,
    "conv": conv,
    "dense": dense,
    "module": TwoLayers,
    "recurrent": recurrent,
}


def build(name: str, seed: int = 0) -> Any:
    keras.utils.set_random_seed(seed)
    return MODELS[name]()


def batch(name: str) -> tf.Tensor:
    random = np.random.RandomState(0)
    if name == "recurrent":
        return tf.constant(random.randint(6, size=(8, 3)), "int32")
    shape = {"attention": (3, 4), "conv": (5, 5, 3)}.get(name, (4,))
    return tf.constant(random.rand(8, *shape), "float32")
