"""A constructor argument that is lost fails, unless nothing reads it after loading."""

import dataclasses
import enum

import numpy as np
import pytest
import tensorflow as tf

from cases.support import NATIVE, registered
from tests.models import FEATURES, around, keras, mlp

pytestmark = pytest.mark.tf_requires(tf=">=2.6")
#: No input that a check makes up is this large, so no call shows a lost cap.
CAP = 1e7


class Forgetful(keras.layers.Layer):
    def __init__(self, cap=1e9, **kwargs):
        super().__init__(**kwargs)
        self.cap = cap

    def get_config(self):
        return {"name": self.name}


@registered
class ReadsInCall(Forgetful):
    def call(self, x):
        return tf.minimum(x, self.cap)


@registered
class ReadsByProperty(Forgetful):
    @property
    def limit(self):
        return self.cap

    def call(self, x):
        return tf.minimum(x, self.limit)


def capped(layer, x):
    return tf.minimum(x, layer.cap)


@registered
class ReadsInAFunction(Forgetful):
    def call(self, x):
        return capped(self, x)


@registered
class ReadsByGetattr(Forgetful):
    def call(self, x):
        return tf.minimum(x, getattr(self, "cap", 0.0))


@registered
class ReadsInAClosure(Forgetful):
    def __init__(self, cap=1e9, **kwargs):
        super().__init__(cap, **kwargs)
        self.limited = lambda x: tf.minimum(x, cap)

    def call(self, x):
        return self.limited(x)


@registered
class PassesItOnInBuild(Forgetful):
    def build(self, shape):
        self.limits = np.full(shape[-1], self.cap, "float32")

    def call(self, x):
        return tf.minimum(x, self.limits)


@registered
class ReadsInAnotherMethod(Forgetful):
    def call(self, x):
        return x + 1.0

    def decode(self, y):
        return tf.minimum(y - 1.0, self.cap)


@registered
class ReadsOnlyToSetUp(Forgetful):
    def build(self, shape):
        self._check()

    def _check(self):
        assert self.cap > 0

    def __repr__(self):
        return f"capped at {self.cap}"

    def call(self, x):
        return x + 1.0


@registered
class ReadsItsChilds(keras.layers.Layer):
    def __init__(self, child, **kwargs):
        super().__init__(**kwargs)
        self.child = child

    def call(self, x):
        return tf.minimum(self.child(x), self.child.cap)

    def get_config(self):
        return {"name": self.name, "child": keras.layers.serialize(self.child)}

    @classmethod
    def from_config(cls, config):
        return cls(keras.layers.deserialize(config["child"]), name=config["name"])


def ids(report):
    return [warning.id for warning in report.warnings]


@pytest.mark.parametrize(
    "kind",
    [
        *(ReadsInCall, ReadsByProperty, ReadsInAFunction, ReadsByGetattr, ReadsInAClosure),
        *(PassesItOnInBuild, ReadsInAnotherMethod),
    ],
)
def test_an_argument_that_later_code_reads_fails_and_is_proved(tf_roundtrip, kind):
    (failure,) = tf_roundtrip.check(around(kind(CAP)), formats=NATIVE).failures

    assert "cap was 10000000 and is 1000000000" in failure.message
    assert 'allow=["setting-lost"]' in failure.message
    assert (failure.diagnosis.id, failure.diagnosis.proved) == ("config-drops-argument", True)


def test_allowing_it_passes_in_silence(tf_roundtrip):
    assert ids(tf_roundtrip(around(ReadsInCall(CAP)), formats=NATIVE, allow="setting-lost")) == []


def test_an_argument_that_only_sets_the_layer_up_warns_unless_its_parent_reads_it(tf_roundtrip):
    assert ids(tf_roundtrip(around(ReadsOnlyToSetUp(CAP)), formats=NATIVE)) == ["setting-lost"]

    model = around(ReadsItsChilds(ReadsOnlyToSetUp(CAP)))
    assert tf_roundtrip.check(model, formats=NATIVE).failures


@registered
class Positions(keras.layers.Layer):
    def __init__(self, longest=500, **kwargs):
        super().__init__(**kwargs)
        self.table = np.sin(np.arange(longest * 4, dtype="float32")).reshape(longest, 4)

    def call(self, x):
        return x + tf.constant(self.table)[: tf.shape(x)[1]]

    def get_config(self):
        return {"name": self.name}


def test_a_table_that_comes_back_shorter_fails_on_short_inputs(tf_roundtrip):
    model = around(Positions(4000), shape=(None, 4))

    (failure,) = tf_roundtrip.check(model, formats=NATIVE).failures

    assert "self.table was 'shape (4000, 4)'" in failure.message


@registered
class BuildsLate(keras.layers.Layer):
    def __init__(self, start="zeros", **kwargs):
        super().__init__(**kwargs)
        self.start = keras.initializers.get(start)

    def build(self, shape):
        self.bias = self.add_weight(name="bias", shape=shape[-1:], initializer=self.start)

    def reset(self):
        self.bias.assign(self.start(self.bias.shape))

    def call(self, x):
        return x + self.bias

    def get_config(self):
        return {"name": self.name}


def test_a_lost_initialiser_never_fails(tf_roundtrip):
    assert ids(tf_roundtrip(around(BuildsLate("ones")), formats=NATIVE)) == ["setting-lost"]


@registered
class StartsAndCaps(keras.layers.Layer):
    def __init__(self, initializer="zeros", limit=1e9, **kwargs):
        super().__init__(**kwargs)
        self.initializer, self.cap = initializer, limit

    def call(self, x):
        return tf.minimum(x, self.cap)

    def get_config(self):
        return {"name": self.name}


def test_a_lost_initialiser_hides_no_other_loss(tf_roundtrip):
    (failure,) = tf_roundtrip.check(around(StartsAndCaps("ones", CAP)), formats=NATIVE).failures

    assert "self.cap was 10000000" in failure.message


@registered
class HoldsColumns(keras.layers.Layer):
    """Like a feature column, each of its columns has an initialiser among its settings."""

    def __init__(self, columns, **kwargs):
        super().__init__(**kwargs)
        self.columns = columns

    def call(self, x):
        return tf.minimum(x, self.columns[-1]["cap"])

    def get_config(self):
        columns = [{"cap": CAP} for _ in self.columns]
        return {"name": self.name, "columns": columns}

    @classmethod
    def from_config(cls, config):
        columns = [{**one, "start": keras.initializers.Zeros()} for one in config.pop("columns")]
        return cls(columns, **config)


def columns_with(*caps):
    return around(HoldsColumns([{"cap": cap, "start": keras.initializers.Ones()} for cap in caps]))


def test_an_initialiser_inside_an_argument_never_fails(tf_roundtrip):
    assert tf_roundtrip(columns_with(CAP, CAP), formats=NATIVE).failures == []


def test_a_long_argument_is_shown_where_it_differs(tf_roundtrip):
    model = columns_with(CAP, CAP, CAP, 7654321)

    (failure,) = tf_roundtrip.check(model, formats=NATIVE).failures

    assert "7654321" in failure.message


@registered
class KeepsOptions(keras.layers.Layer):
    def __init__(self, limit=1e9, **kwargs):
        super().__init__(**kwargs)
        self.options, self.seen = {"limit": limit}, {"batches": 0}

    def call(self, x):
        return tf.minimum(x, self.options["limit"])

    def note(self):
        self.seen["batches"] += 1

    def get_config(self):
        return {"name": self.name}


def test_an_argument_in_a_dict_is_a_setting_and_a_count_in_one_is_not(tf_roundtrip):
    counted = KeepsOptions()
    counted.note()

    assert ids(tf_roundtrip(around(counted), formats=NATIVE)) == []
    assert tf_roundtrip.check(around(KeepsOptions(CAP)), formats=NATIVE).failures


class WrapsHuber(keras.losses.Loss):
    def __init__(self, delta=100.0, **kwargs):
        super().__init__(**kwargs)
        self.inner = keras.losses.Huber(delta)

    def call(self, wanted, got):
        return self.inner(wanted, got)


def test_an_argument_that_a_loss_hands_to_another_is_lost_too(tf_roundtrip):
    assert tf_roundtrip(WrapsHuber())

    (failure,) = tf_roundtrip.check(WrapsHuber(500.0)).failures

    assert "delta=500" in failure.message


class Mode(str, enum.Enum):
    DOUBLE = "double"


@registered
class HasAMode(keras.layers.Layer):
    def __init__(self, mode, **kwargs):
        super().__init__(**kwargs)
        self.mode, self.known = mode, list({"double", "half", "third", "same", "none"})

    def call(self, x):
        return 2.0 * x if self.mode in self.known and self.mode == Mode.DOUBLE else x

    def get_config(self):
        return {"name": self.name, "mode": Mode(self.mode).value}


def test_an_enum_that_loads_as_its_value_and_the_order_of_a_set_are_not_lost(tf_roundtrip):
    assert ids(tf_roundtrip(around(HasAMode(Mode.DOUBLE)), formats=NATIVE)) == []


@registered
class Counts(keras.layers.Layer):
    def __init__(self, calls=0, **kwargs):
        super().__init__(**kwargs)
        self.calls = calls

    def call(self, x):
        self.calls += 1
        return x * 2.0

    def get_config(self):
        return {"name": self.name, "calls": self.calls}


def test_a_stored_argument_that_calls_move_on_is_not_lost(tf_roundtrip):
    assert tf_roundtrip(around(Counts(5)), formats=NATIVE)


@pytest.mark.tf_requires(keras=">=3.4")
def test_a_choice_of_kernel_that_keras_leaves_out_does_not_fail(tf_roundtrip):
    assert tf_roundtrip(around(keras.layers.LSTM(2, use_cudnn=False), shape=(3, 2)), formats=NATIVE)


@registered
class Powered(keras.losses.Loss):
    def __init__(self, power=2.0, **kwargs):
        super().__init__(**kwargs)
        self.power = power

    def call(self, wanted, got):
        return tf.reduce_mean(tf.abs(wanted - got) ** self.power, -1)


def test_a_loss_that_loads_with_another_exponent_fails_without_targets(tf_roundtrip):
    model = mlp()
    model.compile("sgd", Powered(power=1.0))

    (failure,) = tf_roundtrip.check(model, FEATURES, formats=NATIVE).failures

    assert "power was 1 and is 2" in failure.message
    assert failure.diagnosis.id == "config-drops-argument"
    assert ids(tf_roundtrip(model, formats=NATIVE, allow="training")) == ["setting-lost"]


@registered
class LateDrop(keras.optimizers.schedules.LearningRateSchedule):
    def __init__(self, step=1000):
        self.step = step

    def __call__(self, step):
        return tf.where(tf.cast(step, tf.int32) < self.step, 0.1, 0.01)

    def get_config(self):
        return {}


def test_the_step_of_a_check_is_not_taken_for_lost_weights(tf_roundtrip):
    model = mlp()
    model.compile(keras.optimizers.SGD(LateDrop(30_000)), "mean_squared_error")

    report = tf_roundtrip.check(model, FEATURES, targets=FEATURES[:, :2], formats=NATIVE)

    assert "LateDrop(step=30000)" in report.failures[0].message
    assert "has other values" not in report.failures[0].message


@registered
class Coarse(getattr(keras.metrics, "RecallAtPrecision", object)):  # TensorFlow 1.15 lacks it.
    def get_config(self):
        return {"precision": self.precision, "name": self.name}


@pytest.mark.parametrize("lost", [{"num_thresholds": 7}, {"dtype": "float64"}], ids=str)
def test_what_a_metrics_variables_were_made_from_matters(tf_roundtrip, lost):
    model = around(keras.layers.Dense(1, "sigmoid"))
    model.compile("sgd", "binary_crossentropy", metrics=[Coarse(0.5, **lost)])

    assert tf_roundtrip.check(model, formats=NATIVE).failures


class Clipped(keras.regularizers.Regularizer):
    def __init__(self, cap=1e9):
        self.cap = cap

    def __call__(self, weights):
        return tf.minimum(tf.reduce_sum(tf.abs(weights)), self.cap)

    def get_config(self):
        return {}


def test_an_object_that_is_checked_alone_follows_the_same_rule(tf_roundtrip):
    (failure,) = tf_roundtrip.check(Clipped(CAP)).failures

    assert failure.diagnosis.id == "config-drops-argument"
    assert tf_roundtrip(Clipped(CAP), allow="setting-lost")


@pytest.mark.parametrize("precision", ["float64", "mixed_float16"])
def test_metrics_that_keep_their_dtype_pass(tf_roundtrip, precision):
    keras.mixed_precision.set_global_policy(precision)
    try:
        model = around(keras.layers.Dense(1, "sigmoid"))
        model.compile("sgd", "binary_crossentropy", metrics=["accuracy", keras.metrics.AUC()])
        model.train_on_batch(FEATURES, np.ones((len(FEATURES), 1)))
    finally:
        keras.mixed_precision.set_global_policy("float32")

    assert tf_roundtrip.check(model, formats=NATIVE).failures == []


@dataclasses.dataclass
class Unhashable:
    def __call__(self, x):
        return x + 0


unhashable = Unhashable()


@registered
class CallsAnObject(Forgetful):
    def call(self, x):
        return tf.minimum(unhashable(x), self.cap)


def test_code_that_names_an_unhashable_callable_is_read_too(tf_roundtrip):
    (failure,) = tf_roundtrip.check(around(CallsAnObject(CAP)), FEATURES, formats=NATIVE).failures

    assert "'cap'" in failure.message
