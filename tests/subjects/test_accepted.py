"""Sound models and inputs of less usual kinds, which must be checked and pass."""

import functools
import sys

import numpy as np
import pytest
import tensorflow as tf

from cases.support import NATIVE, registered
from pytest_tfcompat import Call, UsageError
from tests.models import FEATURES, Affine, Subclassed, around, keras, mlp, statuses


@pytest.mark.parametrize(
    ("build", "spec"),
    [
        (lambda: keras.layers.Conv1D(2, 3), tf.TensorSpec([None, None, 4])),
        (Subclassed, tf.TensorSpec([None, 4])),
        (Affine, tf.TensorSpec([None, 4])),
    ],
    ids=["layer", "subclassed", "module"],
)
def test_a_spec_stands_for_inputs(tf_roundtrip, build, spec):
    assert tf_roundtrip(build(), spec, formats="frozen").warnings == []


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ([tf.TensorSpec([None, 4]), FEATURES], "either values or specs"),
        (tf.TensorSpec(None), "needs a shape"),
        (tf.TensorSpec([None, 9]), "rejects its inputs"),
    ],
)
def test_a_wrong_spec_is_refused(tf_roundtrip, inputs, message):
    with pytest.raises(UsageError, match=message):
        tf_roundtrip(mlp(), inputs)


class HasFunc(Affine):
    func = staticmethod(mlp)


def test_a_model_with_an_attribute_named_func_is_no_builder(tf_roundtrip):
    assert tf_roundtrip(HasFunc(), formats="saved_model")


class Scatters(tf.Module):
    def __init__(self):
        self.left = tf.Variable([9.0, 9.0])

    @tf.function(input_signature=[tf.TensorSpec([None, 4])])
    def __call__(self, x):
        self.left.scatter_sub(tf.IndexedSlices(tf.constant([1.0]), tf.constant([0])))
        return x * self.left[0]


def test_any_write_to_a_variable_skips_the_default_frozen_graph(tf_roundtrip):
    assert statuses(tf_roundtrip(Scatters())) == {"saved_model": "passed", "frozen": "skipped"}


class Estimate:
    def __init__(self, mean):
        self.mean = mean


tf.register_tensor_conversion_function(Estimate, lambda value, *args, **kwargs: value.mean)


class Estimates(Subclassed):
    def call(self, x):
        return Estimate(super().call(x))


@pytest.mark.tf_requires(tf=">=2.15")
def test_an_output_that_only_converts_to_a_tensor(tf_roundtrip):
    assert tf_roundtrip(Estimates, FEATURES, formats="weights")


class Unsupervised(Subclassed):
    def call(self, features):
        return super().call(features["a"])

    def test_step(self, features):
        return {"loss": tf.reduce_mean(self(features) ** 2)}

    def train_step(self, features):
        with tf.GradientTape() as tape:
            logs = self.test_step(features)
        weights = self.trainable_variables
        self.optimizer.apply_gradients(zip(tape.gradient(logs["loss"], weights), weights))
        return logs


@pytest.mark.tf_requires(tf=">=2.15")
def test_a_step_without_targets_gets_a_dict_as_fit_passes_it(tf_train_step):
    model = Unsupervised()
    model({"a": FEATURES})
    model.compile("sgd")
    model.fit({"a": FEATURES}, verbose=0)

    assert tf_train_step(model, {"a": FEATURES})


class ScalesByFrozen(tf.Module):
    """Reads a frozen variable inside a custom gradient, as Keras's int8 layers do."""

    def __init__(self):
        self.scale = tf.Variable(2.0, trainable=False)

    def __call__(self, x):
        return tf.custom_gradient(lambda x: (x * self.scale, lambda upstream: upstream))(x)


def test_a_frozen_variable_inside_a_custom_gradient(tf_roundtrip):
    assert tf_roundtrip(ScalesByFrozen(), FEATURES, formats="checkpoint")


@pytest.mark.tf_requires(keras=">=3.15")
def test_an_int8_keras_model(tf_roundtrip):
    model = around(keras.layers.Dense(3))
    model.quantize("int8")

    assert tf_roundtrip(model, FEATURES)


@pytest.mark.tf_requires(keras=">=3.15")
def test_a_layer_whose_call_takes_no_training(tf_roundtrip):
    rows = {"age": np.array([20.0, 35.0, 50.0], "float32")}
    space = keras.utils.FeatureSpace({"age": "float_normalized"})
    space.adapt(tf.data.Dataset.from_tensor_slices(rows))

    assert tf_roundtrip(space, rows, formats="keras")


class WrapsItsCall(keras.layers.Layer):
    def __init__(self, **kwargs):
        super().__init__(**kwargs)
        real = self.call
        self.call = functools.update_wrapper(lambda x, **options: real(x, **options), real)

    def call(self, x, mask=None):
        return x * 2.0


@pytest.mark.tf_requires(tf="2.15")
def test_a_failed_save_does_not_spoil_the_next_format(tf_roundtrip):
    model = around(keras.layers.Dense(2), WrapsItsCall())

    report = tf_roundtrip.check(model, formats=["saved_model", "frozen"])

    assert statuses(report) == {"saved_model": "failed", "frozen": "passed"}


@pytest.mark.tf_requires(tf=">=2.6")
def test_converting_here_while_loading_in_this_interpreter_by_its_path(tf_roundtrip):
    assert tf_roundtrip(mlp(), formats=["saved_model", "tflite", NATIVE], load_in=sys.executable)


@registered
class GatedDense(keras.layers.Dense):
    """Inherits a way to state its output that knows nothing of the gate."""

    def compute_output_spec(self, x):
        return keras.KerasTensor((*x.shape[:-1], self.units))

    def call(self, x, gate):
        return super().call(x) * gate


@pytest.mark.tf_requires(keras=">=3")
def test_a_layer_that_cannot_state_its_output_is_accepted(tf_roundtrip):
    report = tf_roundtrip(GatedDense(4), Call(FEATURES, gate=FEATURES))

    assert not report.warnings
