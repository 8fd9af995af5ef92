"""After a failure, experiments find the cause and the layer, and leave the model alone."""

import enum
import functools
import re

import numpy as np
import pytest
import tensorflow as tf

from cases.support import KERAS_3, NATIVE, keras, registered
from pytest_tfcompat import Diagnosis
from pytest_tfcompat.formats import SavedModel, TFLite
from pytest_tfcompat.subjects import objects
from pytest_tfcompat.subjects.description import values
from tests.models import FEATURES, Scale, Shifted, around, mlp, scaled_model

pytestmark = pytest.mark.tf_requires(tf=">=2.15")


class EagerOnly(keras.layers.Layer):
    def call(self, x):
        return x if tf.executing_eagerly() else -3 * x


class Block(keras.layers.Layer):
    def __init__(self, inner):
        super().__init__()
        self.before, self.inner = keras.layers.Dense(4), inner

    def call(self, x):
        return self.inner(self.before(x)) + x


def nested(culprit):
    inner = around(keras.layers.Dense(4), Block(culprit), keras.layers.Dense(4))
    return around(keras.layers.Dense(4), inner, keras.layers.LayerNormalization(epsilon=0.01))


def test_a_tracing_fault_is_found_inside_nested_models_and_not_blamed_on_options(tf_roundtrip):
    formats = ["saved_model", "frozen", TFLite(quantize="float16", rtol=0.02)]

    report = tf_roundtrip.check(nested(EagerOnly(name="culprit")), formats=formats)

    assert [(one.diagnosis.id, one.diagnosis.proved) for one in report.failures] == [
        ("differs-in-graph", True)
    ] * 3
    for failure in report.failures:
        assert "first layer that differs alone: culprit (EagerOnly)" in failure.message
        assert "tolerance" not in failure.message


def test_experiments_leave_the_model_as_it_was(tf_roundtrip):
    model = nested(EagerOnly())
    model(FEATURES)
    weights = model.get_weights()

    def state():
        parts = (one for one in objects.reachable(model) if objects.is_a(one, "Layer"))
        return [(sorted(vars(one)), len(one._inbound_nodes)) for one in parts]

    before = state()
    (failure,) = tf_roundtrip.check(model, formats="saved_model").failures

    assert "differs alone" in failure.message
    assert state() == before
    np.testing.assert_equal(model.get_weights(), weights)


class Gamma(keras.layers.Layer):
    def call(self, x):
        return tf.math.lgamma(tf.abs(x) + 1)


def test_the_layer_that_cannot_be_converted_is_found_in_a_module(tf_roundtrip):
    class Pipeline(tf.Module):
        def __init__(self):
            self.steps = [keras.layers.Dense(4), Gamma(name="gamma"), keras.layers.Dense(2)]

        @tf.function(input_signature=[tf.TensorSpec([None, 4])])
        def __call__(self, x):
            for step in self.steps:
                x = step(x)
            return x

    (failure,) = tf_roundtrip.check(Pipeline(), formats="tflite").failures

    assert "first layer that fails alone: gamma (Gamma)" in failure.message


class Settings:
    def __init__(self):
        self.gain = 1.0


SETTINGS = Settings()


def offset_by(amount):
    def offset(x):
        return x + amount

    return offset


OFFSET = offset_by(0.0)


@registered
class Shared(keras.layers.Layer):
    slope = 1.0

    def call(self, x):
        return OFFSET(x * SETTINGS.gain * self.slope) + 1e5 * keras.backend.epsilon()


@pytest.mark.parametrize(
    ("holder", "name", "told"),
    [
        (SETTINGS, "gain", "the global SETTINGS.gain"),
        (Shared, "slope", "the class attribute Shared.slope"),
        (OFFSET.__closure__[0], "cell_contents", "the variable amount in the closure"),
    ],
)
def test_state_outside_the_model_is_proved(tf_roundtrip, monkeypatch, holder, name, told):
    monkeypatch.setattr(holder, name, 2.0)

    (failure,) = tf_roundtrip.check(around(Shared()), formats=NATIVE).failures

    assert (failure.diagnosis.id, failure.diagnosis.proved) == ("global-not-saved", True)
    assert told in failure.diagnosis.cause


def test_a_setting_of_keras_is_proved(tf_roundtrip):
    keras.backend.set_epsilon(1e-5)
    try:
        (failure,) = tf_roundtrip.check(around(Shared()), formats=NATIVE).failures
    finally:
        keras.backend.set_epsilon(1e-7)

    assert "Keras's global epsilon was 1e-05" in failure.diagnosis.cause


@registered
class Logged(Scale):
    """Loses two arguments, of which one has no effect."""

    def __init__(self, label="", factor=1.0, **kwargs):
        super().__init__(factor, **kwargs)
        self.label = label


def test_a_difference_without_effect_is_no_cause(tf_roundtrip):
    (failure,) = tf_roundtrip.check(around(Logged("first", 3.0)), formats=NATIVE).failures

    assert failure.diagnosis.cause.endswith("the constructor argument 'factor'")
    assert "proof: this failure goes when Logged is given factor=3.0\n" in failure.message


def test_without_time_a_cause_is_only_possible(project):
    project.write(
        """
        @keras.utils.register_keras_serializable("it")
        class Scale(keras.layers.Layer):
            def __init__(self, factor=1.0, **kwargs):
                super().__init__(**kwargs)
                self.factor = factor

            def call(self, x):
                return x * self.factor

            def get_config(self):
                return {"name": self.name}

        def test_it(tf_roundtrip):
            model = keras.Sequential([keras.Input((4,)), Scale(3.0)])
            (failure,) = tf_roundtrip.check(model, formats="keras").failures
            assert not failure.diagnosis.proved
            assert failure.diagnosis.cause.startswith("possibly Scale.get_config() leaves out")
            assert "gave up after 0.001 s" in failure.message
        """
    )

    project.run("--tf-explain=0.001").assert_outcomes(passed=1)


def test_a_looser_tolerance_is_offered_for_rounding_alone(tf_roundtrip):
    model = mlp()
    formats = [Shifted(5e-5), Shifted(0.5)]

    slight, gross = tf_roundtrip.check(model, 3 * FEATURES, formats=formats, rtol=1e-6).failures
    (explained,) = tf_roundtrip.check(scaled_model(1.00001), formats=NATIVE).failures

    atol = float(re.search(r"smallest tolerance.*atol=(\S+)", slight.message)[1])
    assert tf_roundtrip(model, 3 * FEATURES, formats=Shifted(5e-5), atol=atol)
    assert "smallest tolerance" not in gross.message + explained.message


def test_a_diagnosis_is_made_as_in_earlier_releases():
    assert Diagnosis("id", "cause", "fix").proved is False


@pytest.mark.parametrize(
    "value",
    [
        {1: ("a", [2.5, None]), "b": {b"\xff", 3}},
        np.arange(12, dtype="int16").reshape(3, 4),
        np.float32(0.1),
        re.compile("bias|gamma"),
        tf.float16,
        offset_by,
    ],
    ids=lambda value: type(value).__name__,
)
def test_a_value_comes_back_as_it_was(value):
    back = values.restore(values.keep(value))

    assert type(back) is type(value)
    np.testing.assert_equal(back, value)


@registered
class Backbone(keras.Model):
    """Hands its argument to a layer, as the functional subclasses of keras-hub do."""

    def __init__(self, factor=1.0, **kwargs):
        x = keras.Input((4,))
        super().__init__(x, Scale(factor)(x), **kwargs)
        self.factor = factor

    def get_config(self):
        return {"name": self.name}

    @classmethod
    def from_config(cls, config):
        return cls(**config)


def test_a_models_own_argument_is_a_suspect(tf_roundtrip):
    (failure,) = tf_roundtrip.check(Backbone(3.0), formats=NATIVE).failures

    assert "this failure goes when Backbone is given factor=3.0" in failure.message


DEFAULTS = Settings()


@registered
class Configured(keras.layers.Layer):
    def __init__(self, **kwargs):
        super().__init__(**kwargs)
        self.settings = DEFAULTS

    def call(self, x):
        return x * self.settings.gain


def test_a_trial_does_not_change_an_object_that_models_share(tf_roundtrip):
    layer = Configured()
    layer.settings = Settings()
    layer.settings.gain = 3.0

    (failure,) = tf_roundtrip.check(around(layer), formats=NATIVE, isolation="none").failures

    assert "'gain'" in failure.diagnosis.cause
    assert DEFAULTS.gain == 1.0


@registered
class ByProcess(keras.layers.Layer):
    def call(self, x):
        return x + hash("a word") % 1009


def test_a_fault_that_cannot_be_put_back_does_not_rule_out_another(tf_roundtrip):
    model = around(Scale(3.0), ByProcess())

    (failure,) = tf_roundtrip.check(model, formats=NATIVE).failures

    assert (failure.diagnosis.id, failure.diagnosis.proved) == ("config-drops-argument", False)


def test_rounding_under_a_tight_tolerance_is_not_blamed_on_the_converter(tf_roundtrip):
    model = around(keras.layers.Dense(64, "tanh"), keras.layers.Dense(64))

    (failure,) = tf_roundtrip.check(model, formats="tflite", rtol=1e-9).failures

    assert failure.diagnosis is None
    assert "the default allows this much rounding" in failure.message


class Centred(keras.Model):
    def call(self, x):
        return x - x.numpy().mean()


def test_a_model_whose_own_call_cannot_be_traced_is_told_so(tf_roundtrip):
    (failure,) = tf_roundtrip.check(Centred(), FEATURES, formats="saved_model").failures

    assert failure.diagnosis.id in ("differs-in-graph", "eager-only-call")


class NestedOutputs(keras.Model):
    def call(self, x):
        return {"last": x, "all": (x, 2 * x)}


@pytest.mark.skipif(not KERAS_3, reason="Keras 2 flattens the outputs of its signature")
def test_a_method_that_the_model_only_inherits_is_not_blamed(tf_roundtrip):
    (failure,) = tf_roundtrip.check(NestedOutputs(), FEATURES, formats="saved_model").failures

    assert failure.diagnosis.cause.startswith("the output 'all' is no single tensor")


class DecoratedBuiltin(keras.layers.Layer):
    @functools.wraps(abs)
    def magnitude(self, x):
        return abs(x)

    def __init__(self, factor=1.0, **kwargs):
        super().__init__(**kwargs)
        self.factor = factor

    def call(self, x):
        return self.factor * self.magnitude(x)

    def get_config(self):
        return {"name": self.name}


def test_a_method_that_wraps_a_builtin_does_not_stop_the_diagnosis(tf_roundtrip):
    model = keras.Sequential([keras.Input((4,)), DecoratedBuiltin(3.0)])
    known = {"DecoratedBuiltin": DecoratedBuiltin}

    (failure,) = tf_roundtrip.check(model, formats="keras", custom_objects=known).failures

    assert failure.diagnosis.id == "config-drops-argument"


class Mode(enum.Enum):
    SOFT, HARD = 1, 2


SCALES = {Mode.SOFT: 1.0, Mode.HARD: 2.0}


@registered
class ScalesByMode(keras.layers.Layer):
    def call(self, x):
        return x * SCALES[Mode.SOFT]


@registered
class Tagged(keras.layers.Layer):
    def __init__(self, tags, **kwargs):
        super().__init__(**kwargs)
        self.tags = tags

    def call(self, x):
        return x * (2.0 if self.tags == {1, 2} else 1.0)

    def get_config(self):
        return {**super().get_config(), "tags": sorted(self.tags)}


class NumberedConfig(keras.layers.Layer):
    def call(self, x):
        return x + 0

    def get_config(self):
        return {**super().get_config(), 0: object()}


def cause_of(tf_roundtrip, layer, format=NATIVE):
    (failure,) = tf_roundtrip.check(around(layer), FEATURES, formats=format).failures
    return failure.diagnosis.id, failure.diagnosis.proved


def test_a_dict_whose_keys_have_no_order_is_compared(tf_roundtrip, monkeypatch):
    monkeypatch.setitem(SCALES, Mode.SOFT, 5.0)

    assert cause_of(tf_roundtrip, ScalesByMode()) == ("global-not-saved", True)


def test_a_set_is_told_from_its_sorted_list(tf_roundtrip):
    assert cause_of(tf_roundtrip, Tagged({1, 2})) == ("argument-changed", True)


def test_a_config_key_need_not_be_a_string(tf_roundtrip):
    assert cause_of(tf_roundtrip, NumberedConfig()) == ("object-in-config", True)


class ReadsValues(keras.layers.Layer):
    def call(self, x):
        return x + x.numpy().mean()

    def compute_output_shape(self, shape):
        return shape


class OwnSavedModel(SavedModel):
    pass


@pytest.mark.tf_requires(keras=">=3")
def test_a_subclass_of_a_format_gets_that_formats_causes(tf_roundtrip):
    assert cause_of(tf_roundtrip, ReadsValues(), OwnSavedModel())[0] == "eager-only-call"


def test_a_value_with_countless_paths_is_shown_by_its_type():
    nodes = [[] for _ in range(20)]
    for node in nodes:
        node += nodes

    assert values.describe_value(nodes).text == "<list>"
