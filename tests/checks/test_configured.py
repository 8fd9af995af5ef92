"""The round trip of objects that a Keras file holds as a config alone."""

import pytest
import tensorflow as tf

keras = tf.keras
pytestmark = pytest.mark.tf_requires(tf=">=2.11")


class Penalty(keras.regularizers.Regularizer):
    """No attribute is named after the argument, so only a call shows that it is lost."""

    def __init__(self, strength=1.0):
        self.penalty = lambda weight: strength * tf.reduce_sum(weight**2)

    def __call__(self, weight):
        return self.penalty(weight)

    def get_config(self):
        return {}


class Steps(keras.optimizers.schedules.LearningRateSchedule):
    def __call__(self, step):
        return 1 / (1 + step)


class Hits(keras.metrics.Mean):
    def __init__(self, threshold=0.5, **kwargs):
        super().__init__(**kwargs)
        self.threshold = threshold

    def update_state(self, true, predicted, sample_weight=None):
        return super().update_state(tf.cast(predicted > self.threshold, "float32"))


class Weighted(keras.losses.Loss):
    """Takes as many classes as it has weights."""

    def __init__(self, by_class=(1.0, 1.0, 1.0), verbose=False, **kwargs):
        super().__init__(**kwargs)
        self.factors, self.verbose = list(by_class), verbose

    def call(self, true, predicted):
        return tf.abs(true - predicted) * self.factors


@pytest.mark.parametrize(
    "make",
    [
        lambda: keras.losses.Huber(0.3),
        lambda: keras.metrics.AUC(num_thresholds=7),
        lambda: keras.optimizers.Adam(keras.optimizers.schedules.CosineDecay(0.1, 50), 0.8),
        lambda: keras.initializers.HeNormal(),
        lambda: keras.initializers.HeNormal(seed=3),
        lambda: keras.regularizers.L1L2(0.1, 0.2),
        lambda: keras.constraints.MaxNorm(0.5),
    ],
)
def test_a_sound_object_passes(tf_roundtrip, make):
    assert tf_roundtrip(make()).warnings == []


@pytest.mark.parametrize(
    ("make", "cause", "text"),
    [
        (lambda: Penalty(0.1), "config-drops-argument", "'strength'"),
        (lambda: Hits(0.9), "config-drops-argument", "'threshold'"),
        (lambda: Weighted([1.0, 5.0, 9.0]), "config-drops-argument", "'by_class'"),
        (Steps, "missing-get-config", "Steps has no get_config()"),
    ],
)
def test_a_broken_object_fails_with_its_cause(tf_roundtrip, make, cause, text):
    (failure,) = tf_roundtrip.check(make()).failures

    assert failure.diagnosis.id == cause
    assert text in failure.diagnosis.cause


def test_a_lost_argument_that_changes_no_answer_only_warns(tf_roundtrip):
    (warning,) = tf_roundtrip(Weighted(verbose=True)).warnings

    assert "verbose was True and is False" in warning


def test_a_metric_keeps_its_state(tf_roundtrip):
    metric = keras.metrics.MeanAbsoluteError()
    metric.update_state(tf.constant([[1.0]]), tf.constant([[4.0]]))

    tf_roundtrip(metric)

    assert float(metric.result()) == 3.0


@pytest.mark.tf_requires(keras="<3")
def test_a_legacy_optimizer_shows_a_lost_hyperparameter(tf_roundtrip):
    class Decaying(keras.optimizers.legacy.SGD):
        def __init__(self, shrink=0.0, **kwargs):
            super().__init__(**kwargs)
            self._set_hyper("shrink", shrink)

    (failure,) = tf_roundtrip.check(Decaying(0.25)).failures

    assert "shrink was 0.25 and is 0" in failure.message
    tf_roundtrip(keras.optimizers.legacy.Adam(lambda: 0.1, beta_1=0.5))
