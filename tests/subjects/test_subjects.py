"""Every kind of subject, and inputs and outputs in every form."""

import collections
import functools

import numpy as np
import pytest
import tensorflow as tf

from cases.support import NATIVE, registered
from pytest_tfcompat import SessionModel, assert_roundtrip
from tests.models import (
    DEFAULT_FORMATS,
    FEATURES,
    GRAPH_FORMATS,
    KERAS_FORMATS,
    Affine,
    Subclassed,
    around,
    keras,
    mlp,
    statuses,
)

v1 = tf.compat.v1
Pair = collections.namedtuple("Pair", "left right")


def test_a_functional_model_survives_every_format(tf_roundtrip):
    report = tf_roundtrip(mlp(), formats=KERAS_FORMATS + GRAPH_FORMATS)

    assert statuses(report) == dict.fromkeys(KERAS_FORMATS + GRAPH_FORMATS, "passed")
    assert report.warnings == []


def test_the_default_formats_are_the_native_file_and_two_graphs():
    assert [result.format for result in assert_roundtrip(mlp()).results] == DEFAULT_FORMATS


@pytest.mark.tf_requires(tf=">=2.3")
def test_a_sequential_model_built_by_a_call_takes_another_batch(tf_roundtrip):
    model = keras.Sequential([keras.layers.Dense(3), keras.layers.Dense(1)])
    model(np.zeros((8, 4), "float32"))

    assert tf_roundtrip(model, FEATURES.astype("float64"))


@pytest.mark.tf_requires(tf=">=2.13")
def test_an_unbuilt_subclassed_model_is_built_by_its_inputs(tf_roundtrip):
    assert tf_roundtrip(Subclassed(), FEATURES, formats=[NATIVE, "weights", *GRAPH_FORMATS])


def dense_layer():
    return keras.layers.Dense(3), FEATURES


def test_a_single_layer_is_saved_inside_a_model(tf_roundtrip):
    assert tf_roundtrip(dense_layer, formats=[*DEFAULT_FORMATS, "weights"])


def test_a_module_needs_no_builder_when_its_class_takes_no_arguments(tf_roundtrip):
    assert tf_roundtrip(Affine(), formats=["checkpoint", *GRAPH_FORMATS])


def test_a_partial_is_a_builder(tf_roundtrip):
    assert tf_roundtrip(functools.partial(mlp, units=7), formats="weights")


def test_a_function_gets_a_tuple_spread_with_its_python_arguments(tf_roundtrip):
    gain = tf.Variable(3.0)

    @tf.function
    def blend(x, y, negate):
        return {"sum": (-x if negate else x) * gain + y, "parts": Pair(x, [y, x - y])}

    assert tf_roundtrip(blend, (FEATURES, FEATURES * 2, True), formats=GRAPH_FORMATS)


class TwoMethods(tf.Module):
    def __init__(self):
        super().__init__()
        self.offset = tf.Variable(1.0)

    @tf.function(input_signature=[tf.TensorSpec((None,))])
    def encode(self, x):
        return x + self.offset

    def decode(self, x):
        return x - self.offset


def test_method_chooses_what_is_called(tf_roundtrip):
    assert tf_roundtrip(TwoMethods(), formats=["saved_model", "frozen", "checkpoint"])

    (failure,) = tf_roundtrip.check(TwoMethods(), FEATURES[0], method="decode").failures
    assert (failure.format, failure.diagnosis.id) == ("saved_model", "missing-trace")


class Autoencoder(Subclassed):
    @tf.function(input_signature=[tf.TensorSpec((None, 4))])
    def encode(self, x):
        return self.hidden(x)


@pytest.mark.tf_requires(tf=">=2.3")
def test_method_works_on_a_keras_model(tf_roundtrip):
    model = Autoencoder()
    model(FEATURES)

    assert tf_roundtrip(model, method="encode", formats=["saved_model", "frozen"])


def session_model():
    with tf.Graph().as_default():
        x = v1.placeholder(tf.float32, (None, 4), name="x")
        kernel = v1.get_variable("kernel", (4, 2), use_resource=False)
        bias = v1.get_variable("bias", (2,), initializer=v1.zeros_initializer(), use_resource=True)
        tf.identity(x @ kernel + bias, name="y")
        session = v1.Session()
        session.run(v1.global_variables_initializer())
    return SessionModel(session, {"x": "x"}, {"y": "y:0"})


def test_a_session_survives_and_its_graph_gains_no_op(tf_roundtrip):
    model = session_model()
    graph = model.session.graph
    graph.finalize()
    kernel = model.session.run("kernel:0")

    assert tf_roundtrip(model, formats=["checkpoint", *GRAPH_FORMATS])
    np.testing.assert_array_equal(model.session.run("kernel:0"), kernel)


def test_a_session_is_restored_into_its_builders_graph(tf_roundtrip):
    assert tf_roundtrip(session_model, {"x": FEATURES}, formats="checkpoint")


@pytest.mark.tf_requires(keras="<3")
def test_a_keras_model_in_graph_mode(tf_roundtrip):
    with tf.Graph().as_default():
        assert tf_roundtrip(mlp(), formats=["h5", "weights", "saved_model", "frozen"])


def two_inputs():
    left, right = keras.Input((4,), name="left"), keras.Input((1,), name="right")
    joined = keras.layers.Concatenate()([left, right])
    return keras.Model(
        [left, right], [keras.layers.Dense(2)(joined), keras.layers.Dense(1)(joined)]
    )


@pytest.mark.parametrize(
    "inputs",
    [
        {"right": np.arange(3), "left": FEATURES.astype("float64")},
        (FEATURES.tolist(), [[0.5], [1.5], [2.5]]),
    ],
    ids=["by name, other dtypes and ranks", "tuple of lists"],
)
def test_inputs_are_taken_as_keras_takes_them(tf_roundtrip, inputs):
    assert tf_roundtrip(two_inputs(), inputs)


def test_a_dataset_gives_its_first_batch(tf_roundtrip):
    dataset = tf.data.Dataset.from_tensor_slices((FEATURES, np.zeros(3))).batch(2)

    assert tf_roundtrip(mlp(), dataset, formats="frozen")


class Mixed(tf.Module):
    @tf.function(
        input_signature=[
            tf.TensorSpec((None,), tf.string),
            tf.RaggedTensorSpec((None, None), tf.float32),
            tf.SparseTensorSpec((None, 5), tf.float32),
        ]
    )
    def __call__(self, words, ragged, sparse):
        return {
            "words": words + b"\xff\x00",
            "ragged": ragged * 2,
            "sparse": sparse,
            "total": tf.reduce_sum(ragged, 1),
        }


@pytest.mark.tf_requires(tf=">=2.3")
@pytest.mark.parametrize("generated", [False, True])
def test_strings_ragged_and_sparse_tensors(tf_roundtrip, generated):
    inputs = (
        ["é", "a\x00"],
        tf.ragged.constant([[1.5, 2.0], []]),
        tf.sparse.from_dense(np.eye(2, 5, dtype="float32")),
    )

    report = tf_roundtrip(Mixed(), None if generated else inputs, allow="composite-tensor")

    assert statuses(report) == {"saved_model": "passed", "frozen": "passed"}
    assert report.warnings == []


@pytest.mark.tf_requires(tf=">=2.15")
def test_bfloat16(tf_roundtrip):
    assert tf_roundtrip(
        around(keras.layers.Dense(3, dtype="mixed_bfloat16")), formats=[NATIVE, "saved_model"]
    )


@registered
class Tagger(keras.Model):
    def __init__(self, **kwargs):
        super().__init__(**kwargs)
        self.words = keras.layers.Embedding(50, 2)
        self.kinds = keras.layers.Embedding(3, 2)

    def call(self, x):
        if tf.executing_eagerly():
            RECEIVED.append({name: value.numpy() for name, value in x.items()})
        return self.words(x["word"]) + self.kinds(x["kind"]) + x["weight"][..., None]


RECEIVED = []


@pytest.mark.tf_requires(tf=">=2.6")
def test_generated_ids_fill_each_embeddings_own_range(tf_roundtrip):
    model = Tagger()
    model({name: tf.zeros((4, 9)) for name in ("word", "kind", "weight")})

    tf_roundtrip(model, formats="frozen")

    words, kinds, weights = (
        np.concatenate([x[name] for x in RECEIVED]) for name in ("word", "kind", "weight")
    )
    assert 25 < words.max() < 50
    assert set(kinds.ravel()) == {0, 1, 2}
    assert (weights != weights.round()).any()


@pytest.mark.tf_requires(tf=">=2.6")
def test_generated_words_come_from_the_vocabulary(tf_roundtrip):
    lookup = keras.layers.StringLookup(vocabulary=["fir", "oak", "yew"])
    model = around(lookup, keras.layers.Embedding(4, 2), shape=(2,), dtype="string")

    report = tf_roundtrip(model)

    assert report.warnings == []
    assert statuses(report)["frozen"] == "skipped"
    assert "lookup table" in report.results[-1].message


@pytest.mark.tf_requires(tf=">=2.6")
def test_a_free_axis_is_generated_long_and_stays_free(tf_roundtrip):
    model = around(
        keras.layers.Conv1D(2, 9, strides=2), keras.layers.GlobalMaxPooling1D(), shape=(None, 2)
    )

    assert tf_roundtrip(model, formats=GRAPH_FORMATS).warnings == []


def test_a_model_of_tf_keras_loads_with_tf_keras(tf_roundtrip):
    tf_keras = pytest.importorskip("tf_keras")
    model = tf_keras.Sequential([tf_keras.layers.Dense(2, input_shape=(4,))])

    assert tf_roundtrip(model, formats=["keras", "h5", "weights", "saved_model", "frozen"])


@pytest.mark.tf_requires(tf=">=2.6")
@pytest.mark.parametrize(
    ("kind", "dtype", "vocabularies"),
    [("StringLookup", "string", (["a", "b"], ["c"])), ("IntegerLookup", "int64", ([5, 7], [9]))],
)
def test_each_of_two_lookups_that_reject_unknown_words_gets_its_own(
    tf_roundtrip, kind, dtype, vocabularies
):
    words = [keras.Input((1,), dtype=dtype) for _ in vocabularies]
    lookups = [getattr(keras.layers, kind)(vocabulary=v, num_oov_indices=0) for v in vocabularies]
    model = keras.Model(words, [lookup(one) for lookup, one in zip(lookups, words)])

    assert tf_roundtrip(model, formats="saved_model").ok
