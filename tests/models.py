"""Small models and formats, at module level so that a fresh process can import them."""

import numpy as np
import tensorflow as tf

from cases.support import NATIVE, NATIVE_FILE, TF, export, load_export, registered
from pytest_tfcompat import Format

keras = tf.keras

FEATURES = np.linspace(-1, 1, 12, dtype="float32").reshape(3, 4)
DEFAULT_FORMATS = [NATIVE, "saved_model", "frozen"]
KERAS_FORMATS = [*dict.fromkeys([NATIVE, "h5"]), "weights", "checkpoint"]
GRAPH_FORMATS = ["saved_model", "frozen", *["tflite"] * (TF >= (2, 6))]


def around(*layers, shape=(4,), **options):
    x = inputs = keras.Input(shape, **options)
    for layer in layers:
        x = layer(x)
    return keras.Model(inputs, x)


def mlp(units=2):
    return around(keras.layers.Dense(5, activation="tanh"), keras.layers.Dense(units))


def trained(model):
    """The same weights in every process and version. Vectors are positive, for variances."""
    rng = np.random.default_rng(0)
    weights = model.get_weights()
    model.set_weights([rng.uniform(0.2, 1, one.shape) - 0.5 * (one.ndim > 1) for one in weights])
    return model


def trained_mlp():
    return trained(mlp())


def attending(masked=True, causal=True):
    ids = keras.Input((6,), dtype="int32")
    x = keras.layers.Embedding(9, 4, mask_zero=masked)(ids)
    x = keras.layers.LSTM(4, return_sequences=True)(x)
    return trained(keras.Model(ids, keras.layers.Attention()([x, x], use_causal_mask=causal)))


@registered
class Scale(keras.layers.Layer):
    """Its config forgets the factor."""

    def __init__(self, factor=1.0, **kwargs):
        super().__init__(**kwargs)
        self.factor = factor

    def call(self, x):
        return x * self.factor

    def get_config(self):
        return {"name": self.name}


def scaled_model(factor=3.0):
    return around(keras.layers.Dense(4), Scale(factor, name="scale"))


@registered
class Subclassed(keras.Model):
    def __init__(self, **kwargs):
        super().__init__(**kwargs)
        self.hidden = keras.layers.Dense(3, activation="tanh")
        self.head = keras.layers.Dense(2)

    def call(self, x):
        return self.head(self.hidden(x))


class Affine(tf.Module):
    def __init__(self):
        super().__init__()
        self.kernel = tf.Variable(tf.ones((4, 2)), name="kernel")

    @tf.function(input_signature=[tf.TensorSpec((None, 4))])
    def __call__(self, x):
        return x @ self.kernel


class Untraced(tf.Module):
    """Without a signature, a saved copy takes only the shapes that it has been called with."""

    def __init__(self):
        super().__init__()
        self.gain = tf.Variable(2.0)

    @tf.function
    def __call__(self, x):
        return x * self.gain


class Exported(Format):
    """A SavedModel whose results go through `change`, which subclasses define."""

    name = "exported"

    def save(self, model, folder):
        export(model, folder / "model")

    def load(self, folder):
        serve = load_export(folder / "model")
        return lambda x: self.change(tf.nest.map_structure(np.array, serve(x)))

    def change(self, outputs):
        return outputs


class Shifted(Exported):
    def __init__(self, by, key=None):
        self.by, self.key = by, key

    def change(self, outputs):
        if self.key is None:
            return outputs + np.float32(self.by)
        return {**outputs, self.key: outputs[self.key] + np.float32(self.by)}


class LosesWeight(Exported):
    """Exports with one weight put back to the value that it was created with."""

    def __init__(self, index, value):
        self.index, self.value = index, value

    def save(self, model, folder):
        weight = model.weights[self.index]
        weight.assign(np.full(weight.shape, self.value, "float32"))
        super().save(model, folder)


def written(model, kind, folder):
    folder.mkdir(exist_ok=True)
    if kind == "live":
        return model
    if kind in ("native", NATIVE):
        model.save(folder / NATIVE_FILE)
        return folder / NATIVE_FILE
    export(model, folder / "export")
    if kind == "saved_model":
        return folder / "export"
    converter = tf.lite.TFLiteConverter.from_saved_model(str(folder / "export"))
    (folder / "model.tflite").write_bytes(converter.convert())
    return folder / "model.tflite"


def statuses(report):
    return {result.format: result.status for result in report.results}


def recurrent(scale=2.0):
    """Keras 3 calls the cells, and Keras 2 does not."""
    model = around(
        keras.layers.Reshape((2, 2), name="steps"),
        keras.layers.Bidirectional(keras.layers.LSTM(1), name="both_ways"),
        keras.layers.BatchNormalization(name="norm"),
        keras.layers.Rescaling(scale),
    )
    model.compile("sgd", "mse")
    return trained(model)
