"""Training that does not resume as it would have gone on."""

import tensorflow as tf

from cases.support import keras, registered
from cases.training import test_optimizer_state_lost as restarted
from tests.models import FEATURES, around

from .support import near_to, on_keras_2, recent

pytestmark = recent
layers = keras.layers
TARGETS = FEATURES[:, :2]


def half_trained(model, optimizer, loss):
    model.compile(optimizer, loss)
    model.train_on_batch(FEATURES, TARGETS)
    return model


@registered
class TwoSteps(layers.Layer):
    def __init__(self, **kwargs):
        super().__init__(**kwargs)
        self.trunk, self.head = layers.Dense(3), layers.Dense(2, kernel_regularizer="l2")

    def call(self, x):
        return self.head(self.trunk(x))


@near_to("optimizer-state-lost", "loss-not-saved")
def test_a_frozen_sublayer_comes_back_thawed(near_miss):
    steps = TwoSteps()
    steps.trunk.trainable = False
    model = half_trained(around(steps), "adam", "mean_squared_error")
    options = {"targets": TARGETS, "experiments": True}

    near_miss(model, "keras", "resume", "trainable-not-saved", FEATURES, **options)


@registered
class WeightedError(keras.losses.Loss):
    """Its config forgets the factor."""

    def __init__(self, factor=1.0, **kwargs):
        super().__init__(**kwargs)
        self.factor = factor

    def call(self, targets, outputs):
        return self.factor * tf.reduce_mean(tf.square(targets - outputs), axis=-1)


@on_keras_2
@near_to("h5-optimizer-unusable", "optimizer-state-lost", "loss-not-saved")
def test_the_loss_drops_an_argument(near_miss):
    optimizer = keras.optimizers.legacy.Adam()
    model = half_trained(around(layers.Dense(2)), optimizer, WeightedError(3.0))

    near_miss(model, "h5", "resume", "factor was 3 and is 1", FEATURES, targets=TARGETS)


@near_to("optimizer-not-revived", "h5-optimizer-unusable")
def test_the_loaded_model_is_compiled_again(near_miss):
    format = restarted.CompiledAgain()

    near_miss(restarted.half_trained, format, "resume", "step count", targets=restarted.SPEND)
