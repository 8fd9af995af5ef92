"""On JAX, attention needs values that are as wide as its keys.

Symptom: `MultiHeadAttention` with a `value_dim` other than its `key_dim` raises "cannot reshape
array".

Cause: the layer calls JAX's `dot_product_attention`, which gives its result the query's shape.

Fix: call the layer with `return_attention_scores=True`, which makes Keras compute it by itself.

Source: `MultiHeadAttention._compute_attention` in Keras 3.16.
"""

from cases.backends.other_side import error_of, from_tensorflow, names, needs, result_on, signed
from cases.support import keras

pytestmark = [*from_tensorflow, needs("jax")]
STEPS = signed(3, 5, 4)


def attention():
    return keras.layers.MultiHeadAttention(num_heads=2, key_dim=3, value_dim=5)


def broken():
    steps = keras.Input(STEPS.shape[1:])
    return keras.Model(steps, attention()(steps, steps)), STEPS


def fixed():
    steps = keras.Input(STEPS.shape[1:])
    attended, _ = attention()(steps, steps, return_attention_scores=True)
    return keras.Model(steps, attended), STEPS


def error():
    return error_of(attention(), STEPS, STEPS)


def test_the_call_raises():
    assert error() is None
    assert "cannot reshape array" in result_on("jax", error)


@names("other-backend", "cause: Keras's MultiHeadAttention raises on JAX", stage="call")
def test_plugin_names_the_layer(tf_roundtrip):
    tf_roundtrip(broken, formats="keras", load_in="jax")


def test_with_its_scores_it_passes(tf_roundtrip):
    tf_roundtrip(fixed, formats="keras", load_in="jax")
