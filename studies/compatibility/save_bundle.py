"""Saves one small model in each whole-model format of this TensorFlow, as a bundle."""

from __future__ import annotations

import sys
from pathlib import Path

import tensorflow as tf

from pytest_tfcompat import versions
from pytest_tfcompat.checks import baseline
from pytest_tfcompat.pipeline import request

if __name__ == "__main__":
    tf.compat.v1.enable_v2_behavior()
    layers = tf.keras.layers
    x = image = tf.keras.Input((8, 8, 1))
    for layer in (layers.Conv2D(2, 3), layers.BatchNormalization(), layers.Flatten()):
        x = layer(x)
    model = tf.keras.Model(image, layers.Dense(3, "softmax")(x))
    formats = ["h5", "saved_model", "frozen"]
    formats += ["keras"] * versions.has_keras_archive()
    formats += ["tflite"] * versions.has_tflite_signatures()
    folder = Path(sys.argv[1])
    asked = request.parse(formats=formats)
    report = baseline.write(folder, "compatibility", model, None, asked, folder.parent)
    sys.exit(0 if report else str(report))
