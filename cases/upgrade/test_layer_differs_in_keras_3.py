"""A built-in layer computes something else in Keras 3, for a reason with no rule of its own.

Symptom: no error, equal weights and equal settings, but one built-in layer gives other outputs on
the other Keras.

Cause: Keras 3 is a rewrite. Every such difference that the census found has its own cause, so this
case makes one: it changes `Dense` on Keras 3, as a later release might.

Fix: run the model with tf-keras.

Source: docs/keras-3-differences.md.
"""

import pytest

from cases.support import KERAS_3, keras
from cases.upgrade import both_sides
from cases.upgrade.both_sides import WORDS, chain, names, on_both, on_keras_2, signed

pytestmark = on_both
upgrade = both_sides.upgrade
layers = keras.layers


def model_of(activation="hard_sigmoid", **arguments):
    return chain(signed(3, 4), layers.Dense(2, activation=activation, **arguments))


def plain():
    return model_of("tanh")


def changed_by_a_release():
    model, inputs = plain()
    call = model.layers[0].call
    model.layers[0].call = lambda inputs, training=None: call(inputs) + 0.1
    return model, inputs


def with_another_activation():
    return model_of("relu")


def with_another_dtype():
    return model_of(dtype="mixed_float16")


def with_other_weights():
    model, inputs = model_of()
    model.load_weights = lambda path: None
    return model, inputs


def shifted(x):
    return x + (0.1 if KERAS_3 else 0.0)


def with_own_function():
    return model_of(shifted)


def with_own_lambda():
    return chain(signed(3, 4), layers.Lambda(shifted))


def masked(mask_zero=True):
    words = keras.Input((5,), dtype="int32")
    steps = layers.Embedding(5, 3, mask_zero=mask_zero)(words)
    return keras.Model(words, layers.GlobalAveragePooling1D()(layers.Add()([steps, steps]))), WORDS


def unmasked():
    return masked(mask_zero=False)


@on_keras_2
@names("keras-3-differs", match="has the same weights, settings and inputs")
def test_plugin_names_the_layer(upgrade):
    upgrade(plain, changed_by_a_release)


@on_keras_2
def test_plugin_passes_the_layer_as_it_is(upgrade):
    upgrade(plain)


@on_keras_2
@pytest.mark.parametrize(
    ("builder", "other"),
    [
        (plain, with_another_activation),
        (model_of, with_another_dtype),
        (model_of, with_other_weights),
        (with_own_function, with_own_function),
        (with_own_lambda, with_own_lambda),
        (masked, unmasked),
    ],
)
def test_keras_3_is_not_blamed_for_a_change_in_the_model(upgrade, builder, other):
    (failure,) = upgrade(builder, other, raises=False).failures

    assert failure.stage == "compare"
    assert not (failure.diagnosis and failure.diagnosis.id.startswith("keras-3"))
