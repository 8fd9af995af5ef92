"""Layers, models and functions whose call takes several arguments, or returns None."""

import numpy as np
import pytest
import tensorflow as tf

from cases.support import NATIVE, registered
from pytest_tfcompat import Call, UsageError
from tests.models import FEATURES, GRAPH_FORMATS, Exported, keras, mlp

pytestmark = pytest.mark.tf_requires(tf=">=2.15")

STEPS = np.linspace(-1, 1, 24, dtype="float32").reshape(2, 3, 4)
FORMATS = [NATIVE, "weights", "checkpoint", *GRAPH_FORMATS]


def attention():
    return keras.layers.MultiHeadAttention(2, 2)


@registered
class Mixes(keras.layers.Layer):
    """Its config forgets `gain`, which only a call with `boost` uses."""

    def __init__(self, gain=1.0, **kwargs):
        super().__init__(**kwargs)
        self.gain = gain

    def call(self, x, y, boost=False, axes=None):
        mixed = x + y * (self.gain if boost else 1.0)
        return mixed if axes is None else tf.reduce_sum(mixed, list(axes))

    def get_config(self):
        return {"name": self.name}


@registered
class TwoTowers(keras.Model):
    def __init__(self, **kwargs):
        super().__init__(**kwargs)
        self.dense = keras.layers.Dense(2)

    def call(self, left, right, negate=False):
        return self.dense(left) + self.dense(-right if negate else right)

    @tf.function
    def gap(self, left, right):
        return self.dense(left) - self.dense(right)


def test_a_layer_with_tensors_and_constants_among_its_keywords(tf_roundtrip):
    call = Call(STEPS, value=STEPS[::-1], use_causal_mask=True)

    assert tf_roundtrip(attention(), call, formats=FORMATS).warnings == []


@pytest.mark.parametrize("pair", [(STEPS, STEPS), (tf.TensorSpec([None, None, 4]),) * 2])
def test_a_tuple_is_spread_where_the_call_needs_that_many(tf_roundtrip, pair):
    assert tf_roundtrip(attention, pair, formats=[NATIVE, "weights", "saved_model"])


def test_a_tuple_stays_one_argument_where_the_call_takes_one(tf_roundtrip):
    assert tf_roundtrip(keras.layers.Add(), (STEPS, STEPS), formats=NATIVE)


def test_the_constants_choose_what_is_checked(tf_roundtrip):
    plain = Call(STEPS, STEPS, axes=[1, 2])
    assert tf_roundtrip(Mixes(3.0), plain, allow="setting-lost")

    (failure,) = tf_roundtrip.check(Mixes(3.0), Call(STEPS, STEPS, boost=True)).failures

    assert "'gain'" in failure.diagnosis.cause


def test_a_tensor_without_rows(tf_roundtrip):
    assert tf_roundtrip(Mixes(), Call(STEPS, np.float32(2.5)))


def test_a_subclassed_model_with_several_arguments(tf_roundtrip):
    call = Call(FEATURES, right=FEATURES[::-1], negate=True)

    assert tf_roundtrip(TwoTowers, call, formats=["weights", *GRAPH_FORMATS]).warnings == []


@pytest.mark.tf_requires(keras=">=3")
def test_a_method_with_several_arguments(tf_roundtrip):
    model = TwoTowers()
    model(FEATURES, FEATURES)

    assert tf_roundtrip(
        model, Call(FEATURES, right=FEATURES[::-1]), method="gap", formats=GRAPH_FORMATS
    )


class Blends(tf.Module):
    def __init__(self):
        self.share = tf.Variable(0.3)

    @tf.function(input_signature=[tf.TensorSpec([None, 4])] * 2)
    def __call__(self, x, other):
        return x * self.share + other


def test_keywords_meet_an_input_signature(tf_roundtrip):
    assert tf_roundtrip(Blends(), Call(other=FEATURES.astype("float64"), x=FEATURES[::-1]))


def test_a_function_with_a_constant(tf_roundtrip):
    function = tf.function(lambda x, power=1: x**power)

    assert tf_roundtrip(function, Call(FEATURES, power=2))


def test_a_call_with_one_argument_is_that_argument(tf_roundtrip):
    assert tf_roundtrip(mlp(), Call(FEATURES), formats=Exported())


@pytest.mark.slow
def test_a_baseline_keeps_its_call(project):
    project.write(
        """
        from pytest_tfcompat import Call

        def test_it(tf_roundtrip):
            x = np.linspace(-1, 1, 24).reshape(2, 3, 4)
            layer = keras.layers.MultiHeadAttention(2, 2)
            tf_roundtrip.baseline(layer, Call(x, value=x, use_causal_mask=True))
        """
    )

    project.run("--tf-update-baselines").assert_outcomes(passed=1)
    project.run().assert_outcomes(passed=1)


@pytest.mark.parametrize(
    ("call", "options", "message"),
    [
        (Call(FEATURES, FEATURES, typo=1), {}, "rejects its inputs"),
        (Call(FEATURES, FEATURES, negate=print), {}, "inputs: a builtin_function_or_method"),
        (Call(FEATURES, FEATURES), {"targets": FEATURES[:, :2]}, r"as fit\(\) does"),
    ],
)
def test_a_wrong_call_is_refused(tf_roundtrip, call, options, message):
    model = TwoTowers()
    model.compile("sgd", "mse")

    with pytest.raises(UsageError, match=message):
        tf_roundtrip(model, call, **options)


@registered
class NoCache(keras.layers.Layer):
    def __init__(self, as_dict=False, **kwargs):
        super().__init__(**kwargs)
        self.as_dict = as_dict

    def call(self, x):
        return {"cache": None, "out": x * 2.0} if self.as_dict else (x * 2.0, None)


@pytest.mark.parametrize("as_dict", [False, True])
def test_none_among_the_outputs(tf_roundtrip, as_dict):
    assert tf_roundtrip(NoCache(as_dict=as_dict), FEATURES, formats=FORMATS).warnings == []


@registered
class MixesWithoutCache(Mixes):
    def __init__(self, gain=1.0, **kwargs):
        super().__init__(gain, **kwargs)
        self.dense = keras.layers.Dense(2)

    def call(self, x, y, boost=False):
        return self.dense(super().call(x, y, boost)), None


def test_a_layer_that_returns_none_is_checked_and_diagnosed_like_any(tf_roundtrip):
    call = Call(FEATURES, y=FEATURES, boost=True)
    assert tf_roundtrip(MixesWithoutCache(), call).warnings == []

    (failure,) = tf_roundtrip.check(MixesWithoutCache(3.0), call).failures

    assert "'gain'" in failure.message


class TakesAnyName(tf.Module):
    @tf.function
    def shift(self, x, function, layer, call):
        return x + function + layer + call

    @tf.function(input_signature=[tf.TensorSpec([None, 4])])
    def __call__(self, x):
        return self.shift(x, function=1.0, layer=2.0, call=3.0)


def test_a_keyword_may_have_a_name_that_the_plugins_wrappers_use(tf_roundtrip):
    assert tf_roundtrip(TakesAnyName(), FEATURES)


@registered
class Routes(keras.layers.Layer):
    """Its config forgets `gain`."""

    def __init__(self, gain=1.0, **kwargs):
        super().__init__(**kwargs)
        self.gain = gain

    def call(self, x, part=0.0, call=0.0):
        return x * self.gain + part + call

    def get_config(self):
        return {"name": self.name}


def test_a_layer_that_takes_such_keywords_is_still_located(tf_roundtrip):
    inputs = keras.Input((4,))
    model = keras.Model(inputs, Routes(2.0, name="routes")(inputs, part=1.0, call=2.0))

    (failure,) = tf_roundtrip.check(model, FEATURES, formats=NATIVE).failures

    assert "first layer that differs: routes (Routes)" in failure.message
