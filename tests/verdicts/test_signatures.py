"""A signature that cannot run fails, and one random output excuses no other."""

import numpy as np
import pytest
import tensorflow as tf

from pytest_tfcompat import RoundTripError, UsageError
from pytest_tfcompat.formats import SavedModel
from tests.models import FEATURES

pytestmark = pytest.mark.tf_requires(tf=">=2.6")
ROWS = [tf.TensorSpec([None, 4], name="x")]


class Encoder(tf.Module):
    def __init__(self, factor=1.0, noise=1.0):
        self.gain, self.factor, self.noise = tf.Variable(1.5), factor, noise

    @tf.function(input_signature=ROWS)
    def __call__(self, x):
        return {"y": x * self.gain}

    @tf.function(input_signature=ROWS)
    def encode(self, x):
        mean = x * self.gain * self.factor
        return {"mean": mean, "sample": x + self.noise * tf.random.normal(tf.shape(x))}

    @tf.function(input_signature=ROWS)
    def in_python(self, x):
        return {"y": tf.numpy_function(np.tanh, [x], tf.float32)}

    @tf.function(input_signature=[tf.TensorSpec([None, 7], name="z")])
    def other_inputs_in_python(self, z):
        return {"y": tf.numpy_function(np.tanh, [z], tf.float32)}

    @tf.function(input_signature=ROWS)
    def looks_up_three_rows(self, x):
        return {"y": x * tf.gather(tf.ones([3, 1]), tf.range(tf.shape(x)[0]))}

    @tf.function(input_signature=[tf.TensorSpec([None, 7], name="z")])
    def never_runs(self, z):
        return {"y": tf.reshape(z, [tf.shape(z)[0] * 7 + 1])}

    @tf.function(input_signature=[tf.TensorSpec([], tf.string, name="tensor")])
    def from_bytes(self, tensor):
        return {"y": tf.io.parse_tensor(tensor, tf.float32)}


def saved(folder, model, **signatures):
    functions = {key: getattr(model, name) for key, name in signatures.items()}
    tf.saved_model.save(model, str(folder), {"serving_default": model.__call__, **functions})
    return folder


@pytest.mark.parametrize(
    ("key", "method"),
    [
        *(("serving_default", "in_python"), ("serving_default", "looks_up_three_rows")),
        *(("explain", "in_python"), ("explain", "other_inputs_in_python")),
        *(("explain", "looks_up_three_rows"), ("explain", "never_runs")),
    ],
)
def test_a_signature_that_raises_on_inputs_that_fit_it_fails(tf_roundtrip, tmp_path, key, method):
    file = saved(tmp_path, Encoder(), **{key: method})

    (failure,) = tf_roundtrip.check(file, FEATURES, formats="saved_model").failures

    assert f"calling {key} failed" in failure.message
    assert 'allow=["serving-not-checked"]' in failure.message


def test_a_default_signature_that_was_not_run_is_an_error(tf_roundtrip, tmp_path):
    file = saved(tmp_path, Encoder(), serving_default="from_bytes")

    with pytest.raises(UsageError, match="serving_default was not run"):
        tf_roundtrip.check(file, FEATURES, formats="saved_model")
    assert tf_roundtrip(file, FEATURES, formats="saved_model", allow="serving-not-checked")


def test_a_further_signature_that_was_not_run_warns_and_stops_a_match(tf_roundtrip, tmp_path):
    file = saved(tmp_path, Encoder(), decode="from_bytes")

    (warning,) = tf_roundtrip(file, FEATURES, formats="saved_model").warnings

    assert warning.startswith("decode was not run")
    with pytest.raises(UsageError, match="decode was not run"):
        tf_roundtrip.matches(file, file)


def test_one_random_output_excuses_no_other(tf_roundtrip, tmp_path):
    def with_encode(name, **arguments):
        return saved(tmp_path / name, Encoder(**arguments), encode="encode")

    old = with_encode("old")

    assert tf_roundtrip.matches(with_encode("same"), old).warnings == []
    with pytest.raises(RoundTripError, match="output 'mean' differs"):
        tf_roundtrip.matches(with_encode("scaled", factor=100.0), old)
    with pytest.raises(RoundTripError, match="and now gives the same values"):
        tf_roundtrip.matches(with_encode("steady", noise=0.0), old)


def test_a_signature_of_ones_own_may_have_a_random_output(tf_roundtrip):
    model = Encoder()
    format = SavedModel(signatures={"serving_default": model.__call__, "encode": model.encode})

    assert tf_roundtrip(model, formats=format).warnings == []
