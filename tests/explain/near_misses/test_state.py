"""Failures that look like lost state, or like a module's lost variables, and are neither."""

import numpy as np
import tensorflow as tf

from cases.support import NATIVE, keras, registered

from .support import near_to, recent

pytestmark = recent

X = np.ones((3, 2), "float32")


class Halving(tf.Module):
    def __call__(self, x):
        return x / 2


@registered
class Forgetful(keras.layers.Layer):
    """Its module has no variables, and its generator is never drawn from."""

    def __init__(self, **kwargs):
        super().__init__(**kwargs)
        self.halving, self.generator, self.offset = Halving(), np.random.default_rng(0), 0.0

    def call(self, x):
        return self.halving(x) + self.offset


@near_to("call-state-lost", "module-in-layer", "callback-state-lost")
def test_an_attribute_is_lost_beside_a_module_and_a_generator(near_miss):
    model = keras.Sequential([keras.Input((2,)), Forgetful()])
    model.layers[0].offset = 1.0

    near_miss(model, NATIVE, "compare", "offset", X)
