"""How the time to explain a failure grows with the number of layers before the one at fault."""

from __future__ import annotations

import time
from dataclasses import replace

import tensorflow as tf

from pytest_tfcompat.checks import roundtrip
from pytest_tfcompat.pipeline.request import parse
from studies import pages

keras = tf.keras
_FEW, _MANY = 50, 500


@keras.utils.register_keras_serializable("benchmarks")
class Forgetful(keras.layers.Layer):
    def __init__(self, factor=1.0, **kwargs):
        super().__init__(**kwargs)
        self.factor = factor

    def call(self, x):
        return x * self.factor

    def get_config(self):
        return {"name": self.name}


class EagerOnly(keras.layers.Layer):
    def call(self, x):
        return x if tf.executing_eagerly() else -x


class Unconvertible(keras.layers.Layer):
    def call(self, x):
        return tf.math.lgamma(tf.abs(x) + 1)


_FAULTS = {
    "keras": lambda: Forgetful(3.0, name="last"),
    "saved_model": lambda: EagerOnly(name="last"),
    "frozen": lambda: EagerOnly(name="last"),
    "tflite": lambda: Unconvertible(name="last"),
    "onnx": lambda: Unconvertible(name="last"),
}


def seconds(format: str, count: int) -> float:
    """Of the whole check, which must name the last layer."""
    # Orthogonal kernels keep the signal alive at any depth.
    layers = (
        keras.layers.Dense(4, "tanh", kernel_initializer="orthogonal") for _ in range(count - 1)
    )
    model = keras.Sequential([keras.Input((4,)), *layers, _FAULTS[format]()])
    start = time.perf_counter()
    (failure,) = roundtrip.check(model, None, replace(parse(formats=format), explain=900)).failures
    assert failure.diagnosis, failure.message
    assert ": last (" in failure.message, failure.message
    return time.perf_counter() - start


def main() -> None:
    rows = []
    for format in _FAULTS:
        seconds(format, 2)  # The first check pays for imports.
        few, many = seconds(format, _FEW), seconds(format, _MANY)
        rows.append([f"`{format}`", f"{few:.1f} s", f"{many:.1f} s", f"{many / few:.1f}"])
        print(*rows[-1], flush=True)
    table = pages.table(["Format", f"{_FEW} layers", f"{_MANY} layers", "Ratio"], rows)
    pages.write("diagnosis-time.md", table)


if __name__ == "__main__":
    # The fresh process imports the layers by this module's real name.
    from studies.benchmarks import explaining

    explaining.main()
