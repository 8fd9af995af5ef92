"""Faults that one batch of outputs in inference does not show. Each has a sound twin."""

import numpy as np
import pytest
import tensorflow as tf

from cases.support import NATIVE, registered
from pytest_tfcompat import RoundTripError, UsageError
from pytest_tfcompat.formats import TFLite
from tests.models import FEATURES, Exported, LosesWeight, around, keras, mlp

POSITIVE = np.abs(FEATURES)


@registered
class Forgets(keras.layers.Layer):
    """Its config holds none of its arguments. With the defaults it is sound."""

    def __init__(
        self,
        slope=0.0,
        floor=0.0,
        cap=1e9,
        rate=0.0,
        penalty=0.0,
        masks=False,
        limit=None,
        label="",
        **kwargs,
    ):
        super().__init__(**kwargs)
        self.slope, self.floor, self.cap, self.rate = slope, floor, cap, rate
        self.penalty, self.masks, self.limit, self.label = penalty, masks, limit, label
        self.drop = keras.layers.Dropout(rate)
        constraint = None if limit is None else keras.constraints.MaxNorm(limit)
        self.gain = self.add_weight(
            name="gain", shape=(4,), initializer="ones", constraint=constraint
        )

    def call(self, x, training=False):
        self.add_loss(self.penalty * tf.reduce_sum(x * x))
        y = tf.where(x < 0, self.slope * x, tf.where(tf.equal(x, 0), x + self.floor, x))
        return self.drop(tf.minimum(y, self.cap), training=training) * self.gain

    def compute_mask(self, x, mask=None):
        is_eager = hasattr(x, "numpy") and tf.executing_eagerly()
        return tf.reduce_any(x > 0, -1) if self.masks and is_eager else None

    def get_config(self):
        return {"name": self.name}


def ids(report):
    return [warning.id for warning in report.warnings]


def test_with_nothing_to_lose_there_is_no_warning(tf_roundtrip):
    assert tf_roundtrip(around(Forgets()), POSITIVE).warnings == []


@pytest.mark.parametrize(
    ("argument", "value", "witness"),
    [
        ("slope", 0.5, "on inputs with other signs"),
        ("floor", 0.5, "on inputs padded with zeros"),
        ("cap", 6.0, "on inputs from 0 to 255"),
        ("rate", 0.5, "the output differs after loading, in training"),
        ("penalty", 0.5, "the regularisation loss differs"),
        ("masks", True, "the output's mask differs"),
        ("limit", 9.0, "the constraint of weight"),
    ],
)
def test_a_lost_argument_fails_with_its_witness_and_is_named(
    tf_roundtrip, argument, value, witness
):
    model = around(Forgets(**{argument: value}))

    (failure,) = tf_roundtrip.check(model, POSITIVE, formats=NATIVE).failures

    assert witness in failure.message
    assert ("\n  input: (3, 4) [[" in failure.message) == witness.startswith("on inputs")
    assert repr(argument) in failure.diagnosis.cause


def test_a_lost_argument_that_nothing_reads_warns_and_fails_if_strict(tf_roundtrip):
    model = around(Forgets(label="head", name="last"))

    (warning,) = tf_roundtrip(model, formats=NATIVE).warnings

    lost = "label was <a string of 4 characters> and is ''"
    assert warning == f"after loading, last (Forgets): {lost}  [setting-lost]"
    with pytest.raises(RoundTripError, match=r'allow=\["setting-lost"\]'):
        tf_roundtrip(model, formats=NATIVE, strict=True)
    assert tf_roundtrip(model, formats=NATIVE, strict=True, allow="setting-lost")


def test_the_strict_flag_holds_unless_an_argument_says_otherwise(project):
    project.write(
        """
        def fixed_batch():
            x = keras.Input((4,), batch_size=2)
            return keras.Model(x, keras.layers.Dense(2)(x))

        @pytest.mark.parametrize("strict", [None, False])
        def test_it(tf_roundtrip, strict):
            tf_roundtrip(fixed_batch, formats="frozen", strict=strict)
        """
    )

    run = project.run("--tf-strict")

    run.assert_outcomes(passed=1, failed=1)
    run.stdout.fnmatch_lines(["*strict: *one-batch-size*"])


def test_a_team_that_only_predicts_can_leave_training_out(tf_roundtrip):
    report = tf_roundtrip(around(Forgets(rate=0.5)), formats=NATIVE, allow="training")

    assert set(ids(report)) == {"setting-lost"}


@registered
class Tower(keras.layers.Layer):
    def __init__(self, **kwargs):
        super().__init__(**kwargs)
        self.base = keras.layers.Dense(3)

    def build(self, shape):
        self.base.build(shape)

    def call(self, x):
        return self.base(x)


def test_a_frozen_sublayer_that_thaws_fails(tf_roundtrip):
    model = around(Tower())
    assert tf_roundtrip(model, formats=NATIVE)
    model.layers[-1].base.trainable = False

    (failure,) = tf_roundtrip.check(model, formats=NATIVE).failures

    assert "it was frozen, and is trainable" in failure.message


@registered
class OwnNoise(keras.layers.Layer):
    """Random in training, from a source that no seed reaches."""

    def call(self, x, training=False):
        return x * np.random.default_rng().uniform() if training else x


def test_randomness_that_no_seed_reaches_is_no_witness(tf_roundtrip):
    assert (
        tf_roundtrip(around(OwnNoise(), keras.layers.Dropout(0.5)), formats=NATIVE).warnings == []
    )


def test_such_randomness_makes_no_failure_of_a_harmless_lost_argument(tf_roundtrip):
    model = around(OwnNoise(), Forgets(label="head"))

    assert ids(tf_roundtrip(model, formats=NATIVE)) == ["setting-lost"]


def with_dropout(rate=0.5):
    return around(keras.layers.Dense(4), keras.layers.Dropout(rate))


def without_dropout():
    return with_dropout(0.0)


def test_a_builder_may_make_a_model_for_inference(tf_roundtrip):
    assert tf_roundtrip(with_dropout, formats="weights", rebuild=without_dropout).warnings == []


def test_a_model_that_only_a_variant_wakes_does_not_ignore_its_inputs(tf_roundtrip):
    model = around(keras.layers.ReLU(threshold=2.0))

    assert ids(tf_roundtrip(model, formats=NATIVE)) == []
    assert ids(tf_roundtrip(model, formats=NATIVE, allow="variants")) == ["ignores-inputs"]


class Clips(Exported):
    def change(self, outputs):
        return np.clip(outputs, -50, 50)


def test_a_converted_model_that_differs_only_far_out_fails(tf_roundtrip):
    model = around(keras.layers.Dense(2))

    (failure,) = tf_roundtrip.check(model, formats=Clips()).failures

    assert 'allow=["differs-far-out"]' in failure.message
    assert ids(tf_roundtrip(model, formats=Clips(), allow="differs-far-out")) == []
    assert ids(tf_roundtrip(mlp(), formats=Clips())) == []


class Rectifies(Exported):
    def change(self, outputs):
        return np.maximum(outputs, 0)


class Squeezes(Exported):
    def change(self, outputs):
        return np.squeeze(outputs)


@pytest.mark.parametrize(
    ("format", "witness"), [(Rectifies(), "other signs"), (Squeezes(), "a batch of one row")]
)
def test_a_converted_model_that_differs_near_the_inputs_fails(tf_roundtrip, format, witness):
    model = around(keras.layers.Activation("linear"))

    (failure,) = tf_roundtrip.check(model, formats=format).failures

    assert witness in failure.message


@registered
class PadsToEven(keras.layers.Layer):
    """Looks at the static length, which a graph for any length does not have."""

    def __init__(self, static=True, **kwargs):
        super().__init__(**kwargs)
        self.static = static

    def call(self, x):
        length = int(x.shape.as_list()[1] or 0) if self.static else tf.shape(x)[1]
        return tf.pad(x, [[0, 0], [0, length % 2]])

    def get_config(self):
        return {"name": self.name, "static": self.static}


@pytest.mark.parametrize("static", [True, False])
def test_a_free_axis_is_tried_with_other_lengths(tf_roundtrip, static):
    model = around(PadsToEven(static), shape=(None,))

    report = tf_roundtrip.check(model, FEATURES, formats=["saved_model", "frozen"])

    assert ["longer by one" in one.message for one in report.failures] == [True] * 2 * static


class Tempered(tf.Module):
    def __init__(self):
        self.temperature = 1.0

    @tf.function
    def __call__(self, x):
        return x / self.temperature


def test_the_original_is_the_stale_trace_that_the_users_call_runs(tf_roundtrip):
    module = Tempered()
    module(tf.constant(FEATURES))
    assert tf_roundtrip(module, FEATURES, formats="frozen")
    module.temperature = 0.5

    (failure,) = tf_roundtrip.check(module, FEATURES, formats="frozen").failures

    assert "-1 saved, -2 loaded" in failure.message


def test_a_mask_that_a_graph_cannot_hold_is_a_warning(tf_roundtrip):
    model = around(keras.layers.Embedding(5, 2, mask_zero=True), dtype="int32")

    assert ids(tf_roundtrip(model, formats=[NATIVE, "saved_model"])) == ["mask-lost"]
    assert ids(tf_roundtrip(model, formats=NATIVE)) == []


@registered
class Spare(keras.layers.Layer):
    """Has a weight that no call reads, and that no archive holds."""

    def build(self, shape):
        self.spare = self.add_weight(name="spare", shape=(2,))

    def call(self, x):
        return x * 2.0

    def load_own_variables(self, store):
        pass


@pytest.mark.tf_requires(tf=">=2.15")
def test_weights_can_be_left_out_of_the_comparison(tf_roundtrip):
    (failure,) = tf_roundtrip.check(around(Spare()), formats=NATIVE).failures

    assert 'allow=["weights"]' in failure.message
    assert tf_roundtrip(around(Spare()), formats=NATIVE, allow="weights")


def forgetting(base, key):
    def get_config(self):
        return {name: one for name, one in base.get_config(self).items() if name != key}

    members = {"get_config": get_config, "__module__": __name__}
    return registered(type(f"Lossy{base.__name__}", (base,), members))


LossyHuber = forgetting(keras.losses.Huber, "delta")
LossyBinaryAccuracy = forgetting(keras.metrics.BinaryAccuracy, "threshold")
LossyAdam = forgetting(keras.optimizers.Adam, "beta_1")
LossyDropout = forgetting(keras.layers.Dropout, "seed")


@pytest.mark.tf_requires(tf=">=2.15")
@pytest.mark.parametrize(
    ("argument", "changed", "witness"),
    [
        ("delta", lambda: {"loss": LossyHuber(delta=0.01)}, "weight"),
        ("threshold", lambda: {"metrics": [LossyBinaryAccuracy(threshold=-99)]}, "the metric"),
        ("beta_1", lambda: {"optimizer": LossyAdam(beta_1=0.5)}, "weight"),
    ],
    ids=["loss", "metric", "optimizer"],
)
def test_a_lost_argument_of_compile_fails_and_a_step_shows_its_effect(
    tf_roundtrip, argument, changed, witness
):
    keras.utils.set_random_seed(0)
    model, targets = around(keras.layers.Dense(2, "sigmoid")), np.ones((3, 2))
    sound = {"optimizer": LossyAdam(), "loss": LossyHuber(), "metrics": [LossyBinaryAccuracy()]}
    model.compile(**sound)
    assert tf_roundtrip(model, FEATURES, targets=targets, formats=NATIVE).warnings == []
    model.compile(**{**sound, **changed()})

    (untrained,) = tf_roundtrip.check(model, FEATURES, formats=NATIVE).failures
    (failure,) = tf_roundtrip.check(model, FEATURES, targets=targets, formats=NATIVE).failures

    assert f"{argument} was" in untrained.message
    assert failure.message.startswith(f"keras: {witness}")
    assert failure.diagnosis.cause.endswith(f"leaves out the constructor argument {argument!r}")
    assert tf_roundtrip(model, FEATURES, targets=targets, formats=NATIVE, allow="training")


@pytest.mark.tf_requires(tf=">=2.15")
def test_a_lost_seed_warns(tf_roundtrip):
    (warning,) = tf_roundtrip(around(LossyDropout(0.5, seed=7)), formats=NATIVE).warnings

    assert "seed was 7 and is None" in warning


class LosesSevens(Exported):
    def change(self, outputs):
        return np.where(outputs == 7, np.float32(0), outputs)


def test_further_batches_of_a_dataset_are_tried(tf_roundtrip):
    rows = np.array([0.1, 0.2, 0.3, 0.4, 7.0], "float32").reshape(5, 1)
    model = around(keras.layers.Activation("linear"), shape=(1,))
    dataset = tf.data.Dataset.from_tensor_slices(rows).batch(2)
    assert tf_roundtrip(model, dataset, batches=2, formats=LosesSevens())

    (failure,) = tf_roundtrip.check(model, dataset, batches=20, formats=LosesSevens()).failures

    assert "batch 3" in failure.message
    assert "input: (1, 1) [[7.]]" in failure.message


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"batches": 2}, "needs a dataset"),
        ({"batches": 0}, "whole number from 1"),
        ({"batches": 1.5}, "whole number from 1"),
        ({"strict": "yes"}, "True or False"),
    ],
)
def test_wrong_options_are_refused(tf_roundtrip, options, message):
    with pytest.raises(UsageError, match=message):
        tf_roundtrip(mlp(), FEATURES, **options)


@pytest.mark.tf_requires(tf=">=2.15")
@pytest.mark.parametrize("seed", range(3))
def test_a_lost_bias_in_bfloat16_fails(tf_roundtrip, seed):
    keras.utils.set_random_seed(seed)
    model = around(keras.layers.Dense(16, dtype="mixed_bfloat16"), shape=(64,))

    assert tf_roundtrip.check(model, formats=LosesWeight(1, 0.0)).failures
    assert tf_roundtrip(model, formats=Exported()).warnings == []


@pytest.mark.tf_requires(tf=">=2.15")
@pytest.mark.parametrize(("pixels", "ok"), [(640.0, False), (1.0, True)])
def test_large_columns_hide_no_small_ones_in_int8(tf_roundtrip, pixels, ok):
    keras.utils.set_random_seed(0)
    x = keras.Input((4,))
    boxes, scores = (keras.layers.Dense(size, "sigmoid")(x) for size in (4, 3))
    joined = keras.layers.Concatenate()([keras.layers.Rescaling(pixels)(boxes), scores])
    inputs = np.random.RandomState(0).randn(16, 4)

    report = tf_roundtrip.check(
        keras.Model(x, joined), inputs, formats=TFLite(quantize="int8", rtol=0.02)
    )

    assert report.ok == ok, report


@pytest.mark.tf_requires(tf=">=2.15")
@pytest.mark.parametrize("excludes", [False, True])
def test_a_lost_exclusion_from_weight_decay_shows_in_one_small_step(tf_roundtrip, excludes):
    model = around(keras.layers.Dense(3), keras.layers.LayerNormalization(), keras.layers.Dense(2))
    optimizer = keras.optimizers.AdamW(1e-4, weight_decay=0.004)
    if excludes:
        optimizer.exclude_from_weight_decay(var_names=["gamma"])
    model.compile(optimizer, keras.losses.MeanSquaredError())

    report = tf_roundtrip.check(model, FEATURES, targets=FEATURES[:, :2], formats=NATIVE)

    assert report.ok != excludes, report


@pytest.mark.tf_requires(keras=">=3")
def test_merged_lora_weights_serve_and_do_not_resume(tf_roundtrip):
    model = around(keras.layers.Dense(2))
    model.layers[-1].enable_lora(2)
    model.compile(keras.optimizers.SGD(0.1), keras.losses.MeanSquaredError())

    assert ids(tf_roundtrip(model, FEATURES)) == ["weights-merged"]
    assert tf_roundtrip.check(model, FEATURES, targets=FEATURES[:, :2], formats=NATIVE).failures


@registered
class Backbone(keras.layers.Layer):
    """Makes its own sublayers, so LoRA that is enabled later is in no config."""

    def build(self, shape):
        self.query, self.norm = keras.layers.Dense(4), keras.layers.LayerNormalization()
        self.query.build(shape)
        self.norm.build(shape)

    def call(self, x):
        return self.norm(self.query(x))


@pytest.mark.tf_requires(keras=">=3")
def test_lora_that_does_not_come_back_gives_one_warning(tf_roundtrip):
    model = around(Backbone())
    model.layers[-1].query.enable_lora(2)
    model.layers[-1].norm.trainable = False

    (warning,) = tf_roundtrip(model, FEATURES, formats=NATIVE).warnings

    assert warning.id == "weights-merged"
    assert "`lora_rank` is lost" in warning


@registered
class OptionalBias(keras.layers.Layer):
    def __init__(self, use_bias=True, label="", **kwargs):
        super().__init__(**kwargs)
        self.use_bias, self.label = use_bias, label

    def build(self, shape):
        self.scale = self.add_weight(name="scale", shape=(4,))
        self.bias = self.add_weight(name="bias", shape=(4,)) if self.use_bias else 0.0

    def call(self, x):
        return x * self.scale + self.bias

    def get_config(self):
        return {"name": self.name}


def test_a_lost_argument_is_named_when_the_file_does_not_load(tf_roundtrip):
    model = around(OptionalBias(use_bias=False, name="affine"))

    (failure,) = tf_roundtrip.check(model, formats=NATIVE).failures

    assert failure.stage == "load"
    assert "the config of affine (OptionalBias) leaves out 'use_bias'\n" in failure.message
