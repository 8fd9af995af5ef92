"""Suspects in a config's keys, and in how a project's own code reads weights and state."""

import enum
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

from cases.support import KERAS_3, NATIVE, TF, WEIGHTS_FILE, keras, registered
from pytest_tfcompat import Format
from tests.models import FEATURES, Scale, Subclassed, around

pytestmark = pytest.mark.tf_requires(tf=">=2.15")


@registered
class NamedByClass(keras.layers.Layer):
    def call(self, x):
        return 2 * x

    def get_config(self):
        return {"name": "Same"}


@registered
class Pointwise(keras.layers.Conv1D):
    def __init__(self, **kwargs):
        super().__init__(filters=2, kernel_size=1, **kwargs)


@registered
class Widen(keras.layers.Layer):
    def __init__(self, outputs, **kwargs):
        super().__init__(**kwargs)
        self.times = outputs

    def call(self, x):
        return tf.tile(x, [1, self.times])

    def get_config(self):
        return {"name": self.name, "times": self.times}


@registered
class KeepsFactor(keras.layers.Layer):
    factor = 1.0

    def call(self, x):
        return x * self.factor

    def save_assets(self, folder):
        Path(folder, "factor").write_text(str(self.factor))

    def load_assets(self, folder):
        self.factor = float(int(float(Path(folder, "factor").read_text())))


def with_factor(factor):
    layer = KeepsFactor()
    layer.factor = factor
    return around(layer)


class IntoNewModel(Format):
    name = "into_new_model"

    def __init__(self, then_compile=False):
        self.then_compile = then_compile

    def save(self, model, folder):
        model.save_weights(str(folder / WEIGHTS_FILE))

    def load(self, folder):
        model = around(keras.layers.Dense(2)) if self.then_compile else Subclassed()
        model.load_weights(str(folder / WEIGHTS_FILE))
        if self.then_compile:
            model.compile("adam", "mean_squared_error")
        return model


class ByName(Format):
    name = "by_name"

    def save(self, model, folder):
        model.save(str(folder / "model.h5"))

    def load(self, folder):
        model = around(keras.layers.Dense(2, name="second"))
        model.load_weights(str(folder / "model.h5"), by_name=True)
        return model


def twice_under_one_name():
    x = keras.Input((4,))
    return keras.Model(x, NamedByClass(name="b")(NamedByClass(name="a")(x)))


@pytest.mark.parametrize(
    ("build", "format", "told"),
    [
        (twice_under_one_name, NATIVE, "made with name='a', and its get_config() returns 'Same'"),
        (
            lambda: around(keras.layers.Reshape((2, 2)), Pointwise()),
            NATIVE,
            "not given 'filters' and Pointwise is not given 'kernel_size'\n",
        ),
        (lambda: with_factor(2.5), NATIVE, "is 2.0: load_assets() does not restore it"),
        (Subclassed, IntoNewModel(), "has not yet made all of its variables"),
        (lambda: around(Widen(2)), NATIVE, "returns 'times', and its constructor needs 'outputs'"),
        (
            lambda: around(keras.layers.Dense(2, name="first")),
            ByName(),
            "read by layer name, and first (Dense) is now 'second'",
        ),
    ],
    ids=[
        "a name from get_config",
        "two refused arguments",
        "assets",
        "not built",
        "a misnamed key",
        "weights read by name",
    ],
)
def test_the_cause_is_proved(tf_roundtrip, build, format, told):
    (failure,) = tf_roundtrip.check(build(), FEATURES, formats=format).failures

    assert failure.diagnosis.proved
    assert told in failure.message


def test_compiling_after_the_weights_are_read_is_told(tf_roundtrip):
    model = around(keras.layers.Dense(2))
    model.compile("adam", "mean_squared_error")

    (failure,) = tf_roundtrip.check(
        model, FEATURES, targets=np.ones((3, 2)), formats=IntoNewModel(then_compile=True)
    ).failures

    assert failure.diagnosis.cause.startswith("the model is compiled after its weights are read")


class BaseOnly(Format):
    name = "base_only"

    def save(self, model, folder):
        model.layers[-1].save_weights(str(folder / WEIGHTS_FILE))

    def load(self, folder):
        model = compiled_around_base()
        model.layers[-1].load_weights(str(folder / WEIGHTS_FILE))
        return model


def compiled_around_base():
    model = around(around(keras.layers.Dense(2)))
    model.compile("adam", "mean_squared_error")
    return model


def test_slots_that_were_never_saved_are_not_blamed_on_compile(tf_roundtrip):
    model, targets = compiled_around_base(), np.ones((3, 2))

    (failure,) = tf_roundtrip.check(model, FEATURES, targets=targets, formats=BaseOnly()).failures

    assert failure.diagnosis.cause.startswith("saving writes the weights, and not the slots")


@pytest.mark.skipif(not KERAS_3, reason="Keras 2 trains the weights that it was compiled with")
def test_freezing_after_the_optimizer_is_built_is_told(tf_roundtrip):
    model = around(keras.layers.Dense(4, name="base"), keras.layers.Dense(2))
    targets = np.ones((3, 2))
    model.compile("adam", "mean_squared_error")
    model.train_on_batch(FEATURES, targets)
    model.get_layer("base").trainable = False

    (failure,) = tf_roundtrip.check(model, FEATURES, targets=targets, formats=NATIVE).failures

    assert "base (Dense) was frozen after the optimizer was built" in failure.diagnosis.cause
    model.compile("adam", "mean_squared_error")
    assert tf_roundtrip(model, FEATURES, targets=targets, formats=NATIVE)


@pytest.mark.skipif(KERAS_3, reason="Keras 3 does not store the project's function by name alone")
def test_a_function_with_the_name_of_one_of_keras_is_told(tf_roundtrip):
    def relu(x):
        return tf.nn.leaky_relu(x, 0.5)

    model = around(keras.layers.Dense(16, relu))

    (failure,) = tf_roundtrip.check(model, FEATURES, formats="h5").failures

    assert "stored as 'relu', and loads as Keras's own" in failure.diagnosis.cause


class Mode(enum.Enum):
    DOUBLE = 2


@registered
class Holds(keras.layers.Layer):
    def __init__(self, held, store, **kwargs):
        super().__init__(**kwargs)
        is_table = isinstance(held, dict)
        self.held = {int(key): one for key, one in held.items()} if is_table else held
        self.store = store

    def call(self, x):
        return x * (self.held[0] if self.store == "rounded" else 1 + (self.held is Mode.DOUBLE))

    def get_config(self):
        held = {0: 0, 1: 2} if self.store == "rounded" else self.held.value
        return {"name": self.name, "held": held, "store": self.store}


@registered
class Drawn(keras.layers.Layer):
    def build(self, shape):
        self.offset = np.float32(np.random.default_rng().uniform(1, 1000))

    def call(self, x):
        return x + self.offset


def swish(x):
    return x * tf.sigmoid(2 * x)


@pytest.mark.parametrize(
    ("build", "options", "told"),
    [
        (lambda: [Holds({0: 1 / 3, 1: 2.0}, "rounded")], {}, "get_config() returns {0: 0, 1: 2}"),
        (lambda: [Holds(Mode.DOUBLE, "value")], {}, "turn it back into the value that it was"),
        (
            lambda: [keras.layers.Dense(8, swish)],
            {"custom_objects": {"swish": tf.tanh}},
            "custom_objects has another function",
        ),
        (lambda: [Scale(3.0), Drawn()], {}, "also:  the attribute 'offset' of Drawn"),
    ],
    ids=["keys that it converts", "an enum's value", "a wrong custom object", "two faults"],
)
def test_the_advice_fits_what_the_user_has_written(tf_roundtrip, build, options, told):
    (failure,) = tf_roundtrip.check(around(*build()), FEATURES, formats=NATIVE, **options).failures

    assert told in failure.message


@pytest.mark.skipif(not KERAS_3, reason="Keras 2 finds this function")
def test_a_function_of_tensorflows_that_loading_does_not_find_is_told(tf_roundtrip):
    model = around(keras.layers.Dense(2, tf.nn.relu6))

    (failure,) = tf_roundtrip.check(model, formats=NATIVE).failures

    assert failure.diagnosis.fix == "pass it in custom_objects"
    assert tf_roundtrip(model, formats=NATIVE, custom_objects={"relu6": tf.nn.relu6})


@registered
class WithoutRate(object if KERAS_3 or TF < (2, 15) else keras.optimizers.legacy.Optimizer):
    def __init__(self, name="without_rate", **kwargs):
        super().__init__(name, **kwargs)

    def _resource_apply_dense(self, gradient, variable):
        return variable.assign_sub(0.1 * gradient)

    def get_config(self):
        return {"name": self._name}


@pytest.mark.skipif(KERAS_3, reason="every optimizer of Keras 3 has a rate")
def test_an_optimizer_without_a_rate_can_be_checked(tf_roundtrip):
    model = around(keras.layers.Dense(2))
    model.compile(WithoutRate(), "mean_squared_error")

    assert tf_roundtrip(model, FEATURES, targets=np.ones((3, 2)), formats="h5")


@registered
class Masked(keras.layers.Layer):
    def __init__(self, mask=1.0, **kwargs):
        super().__init__(**kwargs)
        self.mask = mask

    def call(self, x):
        return x * self.mask

    def get_config(self):
        return {"name": self.name}


def test_the_fix_for_a_dropped_array_does_not_lead_to_the_next_failure(tf_roundtrip):
    layer = Masked(np.array([0, 1, 1, 0], "float32"))

    (failure,) = tf_roundtrip.check(layer, np.ones((2, 4), "float32"), formats=NATIVE).failures

    assert failure.diagnosis.id == "config-drops-argument"
    assert ".tolist()" in failure.diagnosis.fix
