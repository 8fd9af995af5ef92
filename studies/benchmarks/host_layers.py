"""The package that `studies.benchmarks.watching` watches."""

import tensorflow as tf

keras = tf.keras


class Gate(keras.layers.Layer):
    def __init__(self, scale=1.0):
        super().__init__()
        self.scale = scale

    def call(self, x):
        return self.scale * x * tf.sigmoid(x)


class Block(keras.layers.Layer):
    def __init__(self, units, scale=1.0):
        super().__init__()
        self.dense, self.gate = keras.layers.Dense(units), Gate(scale)
        self.norm = keras.layers.LayerNormalization()

    def call(self, x):
        return self.norm(x + self.gate(self.dense(x)))
