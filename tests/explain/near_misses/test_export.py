"""SavedModels that cannot be written, do not run, or compute something else."""

import shutil

import numpy as np
import tensorflow as tf

from cases import test_saved_model_add_slot as slots
from cases.export import test_numpy_in_call as numpy_in_call
from cases.export import test_random_layer_in_export as augmented
from cases.export import test_training_default as noisy
from cases.export.test_python_callback import NumpyChanges
from cases.serving import test_export_guesses_float_inputs as ratings
from cases.serving.test_revived_layer_stops_mask import RegisteredSquash, averaged
from cases.support import keras
from pytest_tfcompat.formats import SavedModel
from tests.models import FEATURES, Affine, Scale, around

from .support import DoublesInGraph, near_to, on_keras_2, on_keras_3, recent

pytestmark = recent
layers = keras.layers


@near_to("differs-in-graph", "unknown-size-in-call", "variable-created-in-call")
def test_call_asks_a_tensor_for_its_value(near_miss):
    near_miss(numpy_in_call.broken, "saved_model", "save", "no attribute 'numpy'")


class HandsToNumpy(keras.Model):
    """It also makes a layer in each call, which has no variables, and reads a static size."""

    def call(self, x):
        return layers.ReLU()(tf.reshape(x, (-1, x.shape[1]))) / np.asarray(x).max()


@near_to("eager-only-call", "variable-created-in-call", "unknown-size-in-call")
def test_call_hands_a_tensor_to_numpy(near_miss):
    near_miss(HandsToNumpy(), "saved_model", "save", "to a numpy array", FEATURES)


class NamesAnOp(keras.Model):
    def call(self, x):
        return tf.add(x, 1.0, name="unit price")


@near_to("invalid-scope-name")
def test_an_op_has_a_space_in_its_name(near_miss):
    near_miss(NamesAnOp(), "saved_model", "save", "not a valid (root )?scope name", FEATURES)


@near_to("non-string-key", "untracked-on-export")
def test_an_element_of_a_list_is_replaced(near_miss):
    module = Affine()
    module.spares = [tf.Variable(1.0)]
    module.spares[0] = tf.Variable(2.0)

    near_miss(module, "saved_model", "save", "Unable to save the object", FEATURES)


@near_to("tracked-list-edited", "untracked-on-export")
def test_a_dict_of_variables_has_an_integer_key(near_miss):
    module = Affine()
    module.spares = {1: tf.Variable(1.0)}

    near_miss(module, "saved_model", "save", "Unable to save the object", FEATURES)


@on_keras_3
@near_to("export-guesses-floats")
def test_the_given_signature_has_floats_for_ids(near_miss):
    format = SavedModel(input_signature=[tf.TensorSpec([None, 2], "float32")])

    near_miss(ratings.broken, format, "save", "has DataType float32", experiments=True)


class SumsRows(keras.Model):
    def call(self, rows):
        return tf.reduce_sum(rows, axis=1)


@near_to("export-fixes-shape")
def test_a_model_first_called_on_dense_rows_is_given_ragged_ones(near_miss):
    model, rows = SumsRows(), tf.ragged.constant([[1.0, 2.0, 3.0], [4.0]])
    model(FEATURES)

    near_miss(model, "saved_model", "call", "Ragged", rows)


class CallsPython(tf.Module):
    @tf.function
    def __call__(self, x):
        return tf.numpy_function(np.square, [x], tf.float32)


@near_to("python-callback", "export-fixes-shape")
def test_a_module_with_a_callback_lacks_a_trace(near_miss):
    module = CallsPython()
    module(FEATURES[:1])

    near_miss(module, "saved_model", "call", "Could not find matching", FEATURES)


@near_to("missing-trace", "table-not-initialised")
def test_a_module_with_the_trace_lacks_its_callback(near_miss):
    module = CallsPython()
    module(FEATURES)

    near_miss(module, "saved_model", "call", "pyfunc_", FEATURES, isolation="process")


@on_keras_3
@near_to("cudnn-only-export")
def test_an_lstm_is_exported_with_a_callback(near_miss):
    model = around(layers.LSTM(4, unroll=True), NumpyChanges(), shape=(1, 1))

    near_miss(model, "saved_model", "call", "pyfunc_", isolation="process")


@near_to("variables-only-in-python")
def test_only_the_serving_signature_has_a_callback(near_miss):
    module = Affine()

    @tf.function(input_signature=[tf.TensorSpec((None, 4))])
    def serve(x):
        return tf.numpy_function(np.square, [module(x)], tf.float32)

    near_miss(
        module, SavedModel(signatures=serve), "call", "pyfunc_", FEATURES, isolation="process"
    )


class WithoutVariables(SavedModel):
    def save(self, model, folder):
        super().save(model, folder)
        shutil.rmtree(next(folder.rglob("variables")))


@on_keras_2
@near_to("optimizer-class-not-imported")
def test_a_file_with_optimizer_slots_lacks_its_variables(near_miss):
    near_miss(slots.broken, WithoutVariables(), "load", "variables/variables")


@on_keras_3
@near_to("training-default")
def test_an_augmentation_layer_stays_active(near_miss):
    model, leaves = augmented.leaf_classifier(layers.RandomFlip())

    near_miss(model, "saved_model", "compare", "random-layer-in-export", leaves)


@near_to("random-layer-in-export")
def test_the_models_own_call_defaults_to_training(near_miss):
    near_miss(noisy.broken, "saved_model", "compare", "training-default")


class IgnoresTraining(DoublesInGraph):
    def call(self, x, training=True):
        return super().call(x)


@near_to("training-default", "random-layer-in-export")
def test_a_layer_that_defaults_to_training_has_a_tracing_fault(near_miss):
    near_miss(around(IgnoresTraining()), "saved_model", "compare", "values differ")


@on_keras_2
@near_to("revived-layer-stops-mask")
def test_an_argument_is_dropped_behind_a_layer_that_passes_its_mask(near_miss):
    masked, words = averaged(RegisteredSquash())
    model = keras.Model(masked.input, Scale(3.0)(masked.output))

    near_miss(model, "keras_saved_model", "compare", "'factor' was 3.0", words)
