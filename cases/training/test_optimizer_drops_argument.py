"""An optimizer that is rebuilt from its config updates by another rule.

Symptom: none while loading. Training resumes with the default of an argument that was set.

Cause: `get_config()` leaves the argument out. No output of the model depends on it, so a check of
the outputs passes. Recommenders' `ClippyAdagrad` loses `use_standard_accumulator_update`.

Fix: return it from `get_config()`.
"""

import pytest
import tensorflow as tf

from cases.support import keras

pytestmark = pytest.mark.tf_requires(tf=">=2.11")


class Broken(keras.optimizers.SGD):
    def __init__(self, only_sign=False, **kwargs):
        super().__init__(**kwargs)
        self.only_sign = only_sign

    def update_step(self, gradient, *others):
        super().update_step(tf.sign(gradient) if self.only_sign else gradient, *others)


class Fixed(Broken):
    def get_config(self):
        return {**super().get_config(), "only_sign": self.only_sign}


def test_the_argument_is_back_at_its_default():
    assert Broken.from_config(Broken(only_sign=True).get_config()).only_sign is False


def test_plugin_names_the_argument(tf_roundtrip):
    (failure,) = tf_roundtrip.check(Broken(only_sign=True)).failures

    assert failure.diagnosis.id == "config-drops-argument"
    assert "'only_sign'" in failure.diagnosis.cause


def test_the_fixed_optimizer_passes(tf_roundtrip):
    tf_roundtrip(Fixed(only_sign=True))
