"""The guards against a false pass."""

import contextlib
import random

import numpy as np
import pytest
import tensorflow as tf

from cases.support import NATIVE, NATIVE_FILE, registered
from pytest_tfcompat import Format, UsageError
from tests.models import FEATURES, Exported, LosesWeight, Untraced, around, keras, mlp, statuses


def test_a_lost_bias_shows_only_because_it_was_nudged(tf_roundtrip):
    loses_bias = LosesWeight(index=1, value=0.0)

    assert not tf_roundtrip.check(mlp(), formats=loses_bias)
    assert tf_roundtrip.check(mlp(), formats=loses_bias, nudge=False)


@pytest.mark.tf_requires(tf=">=2.1")
def test_an_untrained_deep_net_shows_a_weight_lost_in_its_first_layer(tf_roundtrip):
    blocks = [
        layer
        for _ in range(12)
        for layer in (
            keras.layers.DepthwiseConv2D(3, padding="same"),
            keras.layers.BatchNormalization(),
            keras.layers.ReLU(),
        )
    ]
    model = around(
        *blocks, keras.layers.GlobalAveragePooling2D(), keras.layers.Dense(3), shape=(8, 8, 16)
    )
    model.trainable = False

    report = tf_roundtrip.check(model, formats=["frozen", LosesWeight(index=1, value=0.0)])

    assert statuses(report) == {"frozen": "passed", "exported": "failed"}


@registered
class Fragile(keras.layers.Layer):
    def build(self, shape):
        self.decay = self.add_weight(
            name="decay", shape=(4,), initializer=keras.initializers.Constant(0.99)
        )
        self.unit = self.add_weight(name="unit", shape=(), initializer="ones")

    def call(self, x):
        return x * tf.sqrt(1 - self.decay) + tf.sqrt(-tf.abs(self.unit - 1))


def test_nudging_backs_off_where_it_makes_nan_and_says_what_it_could_not_move(tf_roundtrip):
    report = tf_roundtrip.check(
        around(Fragile(name="fragile")), formats=["frozen", LosesWeight(0, 0.99)]
    )

    assert statuses(report) == {"frozen": "passed", "exported": "failed"}
    (warning,) = report.warnings
    assert warning.id == "not-nudged"
    assert "unit" in warning
    assert "decay" not in warning


def test_a_check_adds_no_trace_that_would_repair_a_module(tf_roundtrip):
    module = Untraced()
    module(tf.constant(FEATURES))

    for _ in range(2):
        report = tf_roundtrip.check(module, FEATURES, formats=["frozen", "saved_model"])

        assert statuses(report) == {"frozen": "passed", "saved_model": "failed"}
        assert "with another batch size" in report.failures[0].message
    traces = module.__call__._list_all_concrete_functions_for_serialization()
    assert {tuple(trace.inputs[0].shape) for trace in traces} == {FEATURES.shape}


@registered
class SeededProjection(keras.layers.Layer):
    def build(self, shape):
        self.matrix = np.random.rand(4, 2).astype("float32") + random.random()

    def call(self, x):
        return tf.matmul(x, self.matrix)


# As training scripts do. The loading process must not end up with these seeds.
np.random.seed(0)
random.seed(0)


def test_the_fresh_process_has_other_seeds_than_the_module_sets(tf_roundtrip):
    np.random.seed(0)
    random.seed(0)

    (failure,) = tf_roundtrip.check(around(SeededProjection()), formats=NATIVE).failures

    assert failure.diagnosis.id == "attribute-not-saved"


class Drifts(Exported):
    def change(self, outputs):
        self.calls = getattr(self, "calls", -1) + 1
        return outputs + np.float32(self.calls)


class FirstThreeRows(Exported):
    def change(self, outputs):
        return outputs[np.arange(len(outputs)) % 3]


@pytest.mark.parametrize(
    ("format", "when"),
    [(Drifts(), "on a second call"), (FirstThreeRows(), "with another batch size")],
)
def test_one_good_call_is_not_enough(tf_roundtrip, format, when):
    (failure,) = tf_roundtrip.check(mlp(), FEATURES, formats=format).failures

    assert when in failure.message


@pytest.mark.tf_requires(tf=">=2.3")
def test_recurrent_state_starts_at_zero_and_is_given_back(tf_roundtrip):
    gru = keras.layers.GRU(3, stateful=True)
    model = around(gru, shape=(2, 2), batch_size=3)
    model(FEATURES.reshape(3, 2, 2))
    state = gru.states[0].numpy()

    report = tf_roundtrip(model)

    assert statuses(report) == {NATIVE: "passed", "saved_model": "passed", "frozen": "skipped"}
    assert [warning.id for warning in report.warnings] == ["one-batch-size", "state-not-saved"]
    np.testing.assert_array_equal(gru.states[0].numpy(), state)


@registered
class SpareWeight(keras.layers.Layer):
    def build(self, shape):
        self.spare = self.add_weight(name="spare", shape=(2,), initializer="zeros")

    def call(self, x):
        return x * 2


class ForgetsSpare(Format):
    name = "forgets"

    def save(self, model, folder):
        model.save(str(folder / NATIVE_FILE))

    def load(self, folder):
        model = keras.models.load_model(str(folder / NATIVE_FILE))
        model.set_weights([np.zeros(2)])
        return model


def test_a_weight_that_no_output_reads_is_still_compared(tf_roundtrip):
    (failure,) = tf_roundtrip.check(around(SpareWeight()), formats=ForgetsSpare()).failures

    assert "spare" in failure.message


@registered
class Noisy(keras.layers.Layer):
    def call(self, x):
        return x + tf.random.normal(tf.shape(x))


def sampler():
    x = keras.Input((4,))
    mean = keras.layers.Dense(2, name="mean")(x)
    return keras.Model(x, [mean, Noisy(name="sample")(mean)])


class Memoised(Exported):
    def change(self, outputs):
        return [outputs[0], np.zeros_like(outputs[1])]


class WrongMean(Exported):
    def change(self, outputs):
        return [outputs[0] + 1, outputs[1]]


class SeldomFlips(tf.Module):
    @tf.function(input_signature=[tf.TensorSpec([None, 4])])
    def __call__(self, x):
        return tf.cond(tf.random.uniform(()) < 0.25, lambda: -x, lambda: x)


def test_two_draws_that_agree_by_chance_do_not_fail_a_random_model(tf_roundtrip):
    # The first two calls agree five times in eight. Now and then so do all, and the check passes.
    for _ in range(5):
        with contextlib.suppress(UsageError):
            assert tf_roundtrip.check(SeldomFlips(), formats="saved_model").ok

    tf_roundtrip(SeldomFlips(), formats="saved_model", random_outputs=True)


def test_random_outputs_must_be_declared(tf_roundtrip):
    with pytest.raises(UsageError, match=r'random_outputs=\["1"\]'):
        tf_roundtrip.check(sampler())


@pytest.mark.parametrize("declared", [True, "sample", [1]])
def test_random_outputs_must_still_vary_and_the_others_still_count(tf_roundtrip, declared):
    report = tf_roundtrip.check(
        sampler(), formats=[Exported(), Memoised(), WrongMean()], random_outputs=declared
    )

    assert [result.status for result in report.results] == ["passed", "failed", "failed"]
    assert "same values on every call" in report.failures[0].message


def test_an_original_of_only_nan_is_refused(tf_roundtrip):
    with pytest.raises(UsageError, match="only NaN"):
        tf_roundtrip.check(tf.function(lambda x: x * np.nan), FEATURES)


def test_an_original_that_ignores_its_inputs_is_a_warning_that_can_be_allowed(tf_roundtrip):
    constant = tf.function(lambda x: tf.ones_like(x))

    assert [
        warning.id for warning in tf_roundtrip(constant, FEATURES, formats="frozen").warnings
    ] == ["ignores-inputs"]
    assert tf_roundtrip(constant, FEATURES, formats="frozen", allow="ignores_inputs").warnings == []


GLOBAL_BIAS = tf.Variable(tf.zeros(4))


@registered
class ReadsInC(keras.layers.Layer):
    """Hands bare variables straight to an op, which no Python code sees."""

    def __init__(self, own=True, **kwargs):
        super().__init__(**kwargs)
        self.own = own
        # In a tuple inside an attribute that no Keras tracks.
        vars(self)["held"] = (tf.Variable(tf.zeros(4), trainable=False),)

    def call(self, x):
        return tf.raw_ops.AddV2(x=x, y=self.held[0] if self.own else GLOBAL_BIAS)

    def get_config(self):
        return {"own": self.own}


@pytest.mark.tf_requires(tf=">=2.2")
@pytest.mark.parametrize("own", [True, False])
def test_a_variable_that_only_an_op_reads_is_nudged_too(tf_roundtrip, own):
    (failure,) = tf_roundtrip.check(around(ReadsInC(own)), formats=NATIVE).failures

    assert failure.stage == "compare"
    assert not GLOBAL_BIAS.numpy().any()


@pytest.mark.tf_requires(tf=">=2.6")
def test_statistics_that_the_call_does_not_read_are_left_alone(tf_roundtrip):
    normalization = keras.layers.Normalization()
    normalization.adapt(FEATURES)

    assert tf_roundtrip(around(normalization), formats=NATIVE)
