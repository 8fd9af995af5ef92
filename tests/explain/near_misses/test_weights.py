"""Weights that are lost, misplaced or do not fit, and failures that only look so."""

import tensorflow as tf

from cases.support import keras, registered
from cases.training.test_tied_weights_come_back_untied import Emphasis
from cases.weights import test_stale_normalization as statistics
from cases.weights import test_vocabulary_not_saved as trips
from tests.models import FEATURES, around

from .support import near_to, on_keras_3, recent

pytestmark = recent
layers = keras.layers


class SkipsLoading(layers.Dense):
    def load_own_variables(self, store):
        pass


@registered
class HoldsByProperty(layers.Layer):
    def __init__(self, **kwargs):
        super().__init__(**kwargs)
        self.head = SkipsLoading(2, name="head")

    @property
    def head(self):
        return self._head

    @head.setter
    def head(self, layer):
        self._head = layer

    def build(self, shape):
        self.head.build(shape)

    def call(self, x):
        return self.head(x)


@near_to("reserved-attribute", "sublayer-not-built", "untracked-variable", "attribute-not-saved")
def test_a_sublayer_in_a_private_attribute_skips_its_weights(near_miss):
    near_miss(around(HoldsByProperty()), "keras", "compare", "head.*has other values")


@registered
class HoldsInList(layers.Layer):
    def __init__(self, **kwargs):
        super().__init__(**kwargs)
        self.steps = [layers.Dense(4, trainable=False), SkipsLoading(2, name="head")]

    def call(self, x):
        return self.steps[1](self.steps[0](x))


@near_to("nested-container", "reserved-attribute", "weights-swapped")
def test_a_sublayer_in_a_flat_list_skips_its_weights(near_miss):
    near_miss(around(HoldsInList()), "keras", "compare", "head.*has other values")


class Renamed(keras.Model):
    def __init__(self, attribute):
        super().__init__()
        self.attribute, self.steps = attribute, [layers.ReLU()]
        setattr(self, attribute, layers.Dense(2, name="head"))

    def call(self, x):
        return getattr(self, self.attribute)(self.steps[0](x))


def with_top():
    return Renamed("top")


@on_keras_3
@near_to("checkpoint-skips-container")
def test_an_attribute_beside_a_list_is_renamed_since_the_checkpoint(near_miss):
    near_miss(Renamed("head"), "checkpoint", "compare", "head", FEATURES, rebuild=with_top)


@registered
class Tied(layers.Layer):
    """The tie and the bare variable come back as they were, and `power` does not."""

    def __init__(self, power=1.0, **kwargs):
        super().__init__(**kwargs)
        self.power, self.offset = power, tf.Variable(2.0, trainable=False)
        self.first, self.second = Emphasis(), Emphasis()

    def build(self, shape):
        self.first.build(shape)
        self.second.factors = self.first.factors

    def call(self, x):
        return (tf.abs(self.second(self.first(x))) + self.offset) ** self.power

    def get_config(self):
        return {"name": self.name}


@near_to("weights-untied", "untracked-variable")
def test_an_argument_is_dropped_beside_a_tie_and_a_bare_variable(near_miss):
    near_miss(around(Tied(2.0), shape=(3,)), "keras", "compare", "'power' was 2.0", nudge=False)


@registered
class Widens(layers.Layer):
    """Its config forgets both arguments."""

    def __init__(self, units=2, gated=False, **kwargs):
        super().__init__(**kwargs)
        self.units, self.gated = units, gated
        self.dense = layers.Dense(units)

    def build(self, shape):
        self.dense.build(shape)
        if self.gated:
            self.gate = self.add_weight(name="gate", shape=(), initializer="ones")

    def call(self, x):
        return self.dense(x) * self.gate if self.gated else self.dense(x)

    def get_config(self):
        return {"name": self.name}


@near_to("sublayer-not-built", "rebuilt-differently")
def test_a_dropped_argument_changes_the_number_of_weights(near_miss):
    model = around(Widens(gated=True))

    near_miss(model, "keras", "load", "expected 0 variables", experiments=True)


@near_to("weights-swapped")
def test_a_dropped_argument_changes_a_shape_beside_a_frozen_layer(near_miss):
    model = around(layers.Dense(4, trainable=False), Widens(units=3))

    near_miss(model, "h5", "load", "(?i)shape", experiments=True)


@near_to("duplicate-weight-name")
def test_a_layer_has_the_name_of_a_group_that_h5_needs(near_miss):
    model = around(layers.Dense(2, name="top_level_model_weights"))

    near_miss(model, "h5", "save", "name already exists")


def inverted():
    return statistics.unadapted(invert=True)


@near_to("stale-normalization")
def test_a_normalization_is_rebuilt_with_another_setting(near_miss):
    options = {"rebuild": inverted, "experiments": True}

    near_miss(statistics.broken, "weights", "compare", "'invert' was False", **options)


def listed_backwards():
    return trips.fare_model(layers.StringLookup(vocabulary=["faro", "rome", "oslo"]))


@near_to("vocabulary-not-saved")
def test_a_given_vocabulary_is_rebuilt_in_another_order(near_miss):
    near_miss(trips.fixed, "weights", "compare", "StringLookup", rebuild=listed_backwards)


def adapted_elsewhere():
    return trips.adapted_to(["bern", "riga", "oslo"])


@near_to("vocabulary-order")
def test_a_vocabulary_is_adapted_to_other_words(near_miss):
    near_miss(trips.broken, "weights", "compare", "StringLookup", rebuild=adapted_elsewhere)
