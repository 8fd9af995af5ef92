"""Configs that cannot be written, do not load, or load as something else."""

import dataclasses
import math

import numpy as np
import tensorflow as tf

from cases.config import test_builtin_layer_not_found as builtin
from cases.config import test_config_drops_argument as dropped
from cases.config import test_config_key_misnamed as misnamed
from cases.config import test_settings_object_in_config as settings_object
from cases.config import test_sublayer_built_twice as built_twice
from cases.config import test_sublayer_comes_back_as_dict as sublayer
from cases.config.test_unregistered_class import UnitLength
from cases.support import KERAS_3, keras, registered
from tests.models import FEATURES, around

from .support import near_to, on_keras_2, on_keras_3, recent

pytestmark = recent
layers = keras.layers


@registered
class Limit(layers.Layer):
    """Sound. Its subclasses each get one thing wrong."""

    def __init__(self, limit=0.5, **kwargs):
        super().__init__(**kwargs)
        self.limit = limit

    def call(self, x):
        return tf.minimum(x, self.limit)

    def get_config(self):
        return {**super().get_config(), "limit": self.limit}


@dataclasses.dataclass
class Settings:
    limit: float


@registered
class ReadsSettings(Limit):
    @classmethod
    def from_config(cls, config):
        return cls(Settings(**config).limit)


@near_to("constructor-without-kwargs", "config-key-not-accepted")
def test_a_helper_class_refuses_the_name(near_miss):
    near_miss(around(ReadsSettings()), "keras", "load", "unexpected keyword argument 'name'")


@registered
class ReadsLimitTwice(Limit):
    @classmethod
    def from_config(cls, config):
        return cls(config["limit"], **config)


@near_to("argument-given-twice", "config-key-not-accepted")
def test_from_config_passes_an_argument_twice(near_miss):
    near_miss(around(ReadsLimitTwice()), "keras", "load", "multiple values for argument 'limit'")


@near_to("constructor-without-kwargs", "argument-given-twice", "config-drops-argument")
def test_a_key_is_misnamed(near_miss):
    near_miss(misnamed.broken, "keras", "load", "tau")


@near_to("missing-get-config", "object-in-call")
def test_the_config_holds_an_object(near_miss):
    near_miss(settings_object.broken, "keras", "save", "Bounds")


@registered
class Picks(Limit):
    def call(self, x, index=None):
        return super().call(x)[index, 0]


@on_keras_2
@near_to("object-in-config", "missing-get-config")
def test_a_call_holds_an_object(near_miss):
    x = keras.Input((4,))

    near_miss(keras.Model(x, Picks()(x, index=...)), "keras", "save", "(?i)ellipsis")


@registered
class Labelled(layers.Layer):
    def __init__(self, label=None, **kwargs):
        super().__init__(**kwargs)
        self.label = label
        self.gain = self.add_weight(name="gain", shape=(4,), initializer="ones")

    def call(self, x):
        return x * self.gain

    def get_config(self):
        return {**super().get_config(), "label": self.label.replace(" ", "_")}


@near_to("unnamed-weight", "missing-get-config", "object-in-config")
def test_get_config_trips_over_none(near_miss):
    # Only Keras 2 asks for the config when it writes a SavedModel.
    format = "keras" if KERAS_3 else "saved_model"

    near_miss(around(Labelled()), format, "save", "no attribute 'replace'")


@dataclasses.dataclass
class Library:
    module: object


@registered
class HoldsModule(layers.Layer):
    def __init__(self, axes, library, **kwargs):
        super().__init__(**kwargs)
        self.axes, self.library = axes, library

    def call(self, x):
        return tf.reduce_sum(x, list(self.axes)) * self.library.module.pi

    def get_config(self):
        return {**super().get_config(), "axes": list(self.axes), "library": self.library}


@on_keras_3
@near_to("tracked-list-in-h5")
def test_the_config_holds_a_module_beside_a_list(near_miss):
    model = around(HoldsModule([1], Library(math)))

    near_miss(model, "h5", "save", "cannot pickle 'module'", experiments=True)


@near_to("array-in-config", "unregistered-object")
def test_a_sublayer_comes_back_as_a_dict(near_miss):
    near_miss(sublayer.broken, "keras", "load", "not callable|deserialized properly")


@registered
class Centre(layers.Layer):
    """`source` only records where the means came from."""

    def __init__(self, means, grid, source, **kwargs):
        super().__init__(**kwargs)
        self.means, self.grid, self.source = means, tuple(grid), source

    def call(self, x):
        return tf.reshape(x - tf.convert_to_tensor(self.means), (-1, *self.grid))

    def get_config(self):
        own = {"means": self.means, "grid": self.grid, "source": self.source}
        return {**super().get_config(), **own}


@near_to("sublayer-not-deserialized", "tuple-becomes-list", "file-left-outside")
def test_an_array_comes_back_as_a_dict_beside_a_tuple_and_a_path(near_miss, tmp_path):
    source = tmp_path / "means.npy"
    np.save(source, FEATURES[0])
    model = around(Centre(np.load(source), (2, 2), str(source)))

    near_miss(model, "keras", "load", "array-in-config", isolation="process")


@registered
class Softmax(layers.Layer):
    """Named like Keras's own. It restores its integer keys, and forgets the temperature."""

    def __init__(self, boosts, temperature=1.0, **kwargs):
        super().__init__(**kwargs)
        self.boosts = {int(label): boost for label, boost in boosts.items()}
        self.temperature = temperature

    def call(self, x):
        boosts = [self.boosts.get(label, 0.0) for label in range(4)]
        return tf.nn.softmax(x / self.temperature + boosts)

    def get_config(self):
        return {**super().get_config(), "boosts": dict(self.boosts)}

    @classmethod
    def from_config(cls, config):
        return cls(**config)


@near_to(
    "config-keys-become-strings",
    "from-config-loses-argument",
    "name-shadows-builtin",
    "call-changed",
    "weight-not-restored",
)
def test_get_config_drops_an_argument(near_miss):
    model = around(layers.Dense(4), Softmax({2: 0.5}, temperature=4.0))

    near_miss(model, "keras", "compare", "'temperature' was 4.0 and is 1.0")


@near_to("config-drops-argument", "attribute-not-saved")
def test_from_config_drops_an_argument(near_miss):
    model, inputs = dropped.classifier(dropped.CalibrateAndForgetOnLoad(temperature=4.0))

    near_miss(model, "keras", "compare", "'temperature' was 4.0 and is 1.0", inputs)


@registered
class HalfGate(layers.Layer):
    """Hands its policy on, as it should, and forgets `precision`."""

    def __init__(self, precision="float32", **kwargs):
        super().__init__(**kwargs)
        self.precision = precision
        self.opening = layers.Activation("sigmoid", dtype=self.dtype_policy)

    def call(self, x):
        return tf.multiply(tf.cast(x, self.precision), self.opening(x))

    def get_config(self):
        return {"name": self.name, "dtype": self.dtype_policy.name}


@near_to("global-dtype-policy", "call-changed", "method-fails-on-load")
def test_a_dropped_argument_mixes_float16_with_float32(near_miss):
    model = around(HalfGate("float16", dtype="mixed_float16"))

    near_miss(model, "keras", "load", "float16", experiments=True)


@near_to(
    "registered-at-run-time",
    "builtin-not-found",
    "operator-in-h5",
    "subclassed-model-in-h5",
    "method-fails-on-load",
    "weight-not-restored",
)
def test_a_class_is_not_registered(near_miss):
    model = around(layers.Dense(3, dtype="mixed_bfloat16"), UnitLength())

    near_miss(model, "h5", "load", "Unknown layer: 'UnitLength'")


class Unregistered(keras.Model):
    def call(self, x):
        return 2 * x


@on_keras_3
@near_to("subclassed-model-in-h5")
def test_a_subclassed_model_is_not_registered(near_miss):
    near_miss(Unregistered(), "h5", "load", "Unknown layer: 'Unregistered'", FEATURES)


@near_to("unregistered-object", "operator-in-h5", "registered-at-run-time")
def test_keras_does_not_find_its_own_layer(near_miss):
    near_miss(builtin.broken, "h5", "load", "Unknown layer")


def halve(x):
    return x / 2


@near_to("abbreviation-in-h5", "builtin-not-found")
def test_an_activation_is_not_registered_in_a_model_compiled_with_mse(near_miss):
    model = around(layers.Dense(2, activation=halve))
    model.compile("sgd", "mse")

    near_miss(model, "h5", "load", "halve|Unknown activation")


@on_keras_3  # Keras 2 stores a named function as bytecode too.
@near_to("lambda-in-config")
def test_the_named_function_of_a_lambda_layer_is_not_registered(near_miss):
    near_miss(around(layers.Lambda(halve)), "keras", "load", "halve")


@registered
class Rectifier(layers.Layer):
    """Its constructor takes a style, and from_config() passes the function for that style."""

    def __init__(self, style="gentle", **kwargs):
        super().__init__(**kwargs)
        if not isinstance(style, str):
            raise ValueError(f"Expected a name. Received: style={style}")
        self.style = style

    def call(self, x):
        return keras.activations.softplus(x)

    def get_config(self):
        return {**super().get_config(), "style": self.style}

    @classmethod
    def from_config(cls, config):
        return cls(**{**config, "style": keras.activations.softplus})


@near_to("string-becomes-function")
def test_from_config_turns_a_string_into_a_function(near_miss):
    near_miss(around(Rectifier()), "h5", "load", "Received: style=<function softplus")


@registered
class SkipWithoutFromConfig(built_twice.Skip):
    @classmethod
    def from_config(cls, config):
        return cls(**config)


@on_keras_3
@near_to("sublayer-built-twice")
def test_a_sublayer_reaches_build_as_a_dict(near_miss):
    model = around(SkipWithoutFromConfig(layers.Dense(4)))

    near_miss(model, "keras", "load", "has no attribute 'build'")
