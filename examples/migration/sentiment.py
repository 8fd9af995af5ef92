"""A text classifier whose code runs on Keras 2 and on Keras 3."""

import tensorflow as tf

keras = tf.keras


@keras.utils.register_keras_serializable("sentiment")
class Gate(keras.layers.Layer):
    """Learns how much of each feature to let through."""

    def build(self, shape):
        self.logits = self.add_weight(name="logits", shape=shape[-1:], initializer="zeros")

    def call(self, x):
        return x * tf.sigmoid(self.logits)


def build(vocabulary=None):
    layers = keras.layers
    text = keras.Input((1,), dtype="string", name="text")
    x = layers.TextVectorization(64, output_sequence_length=6, vocabulary=vocabulary, name="words")(
        text
    )
    x = layers.Embedding(64, 8, mask_zero=True, name="embedding")(x)
    x = layers.Bidirectional(layers.LSTM(4), name="recurrent")(x)
    x = layers.BatchNormalization(name="norm")(x)
    x = Gate(name="gate")(x)
    model = keras.Model(text, {"score": layers.Dense(1, "sigmoid", name="score")(x)})
    model.compile("adam", keras.losses.BinaryCrossentropy())
    return model
