"""After a check, passed or failed, the caller's world is as it was."""

import random

import numpy as np
import pytest
import tensorflow as tf

from cases.support import NATIVE, TF
from pytest_tfcompat import Format
from tests.models import FEATURES, Scale, around, keras, mlp

TARGETS = np.ones((3, 4), "float32")
#: Before TensorFlow 2.2 no seed reaches the dropout in a training step, so it is not compared.
TRAINING = {"targets": TARGETS, "allow": ["resume-not-checked"] if TF < (2, 2) else []}


class Interrupts(Format):
    name = "interrupts"

    def save(self, model, folder):
        raise KeyboardInterrupt


def trainable(factor):
    model = around(
        keras.layers.Dense(4),
        keras.layers.BatchNormalization(),
        keras.layers.Dropout(0.5),
        Scale(factor),
    )
    model.compile(
        keras.optimizers.Adam(),
        keras.losses.MeanSquaredError(),
        metrics=[keras.metrics.MeanAbsoluteError()],
    )
    return model


def state_of(model):
    optimizer = model.optimizer.variables
    variables = [*model.variables, *(optimizer() if callable(optimizer) else optimizer)]
    variables += [variable for metric in model.metrics for variable in metric.variables]
    return [variable.numpy().tobytes() for variable in variables]


@pytest.mark.parametrize("trained", [False, True], ids=["new", "trained"])
@pytest.mark.parametrize("factor", [1.0, 3.0], ids=["passed", "failed"])
def test_weights_optimizer_and_metrics_are_as_before(tf_roundtrip, factor, trained):
    model = trainable(factor)
    if trained:
        model.train_on_batch(FEATURES, TARGETS)
    before = state_of(model)

    report = tf_roundtrip.check(model, FEATURES, formats=NATIVE, **TRAINING)

    assert report.ok == (factor == 1.0), report
    assert state_of(model) == before
    model.train_on_batch(FEATURES, TARGETS)
    assert model.optimizer.iterations.numpy() == 1 + trained


def test_an_interrupt_gives_the_weights_back(tf_roundtrip):
    model = trainable(1.0)
    before = state_of(model)

    with pytest.raises(KeyboardInterrupt):
        tf_roundtrip(model, formats=["saved_model", Interrupts()])

    assert state_of(model) == before


@pytest.mark.tf_requires(tf=">=2.2")
@pytest.mark.parametrize("trained", [False, True], ids=["new", "trained"])
def test_a_training_check_changes_nothing(tf_train_step, trained):
    model = trainable(1.0)
    if trained:
        model.train_on_batch(FEATURES, TARGETS)
    before = state_of(model)

    tf_train_step(model, FEATURES, TARGETS)

    assert state_of(model) == before
    model.fit(FEATURES, TARGETS, verbose=0)
    assert model.optimizer.iterations.numpy() == 1 + trained


def draws():
    kernel = keras.layers.Dense(2)
    kernel.build((None, 2))
    return (
        random.random(),
        np.random.rand(),
        float(tf.random.uniform(())),
        kernel.get_weights()[0].tolist(),
    )


def seed_everything():
    random.seed(7)
    np.random.seed(7)
    tf.compat.v1.set_random_seed(7)
    getattr(keras.utils, "set_random_seed", random.seed)(7)


@pytest.mark.parametrize("isolation", ["process", "none"])
def test_seeds_go_on_as_if_there_had_been_no_check(tf_roundtrip, isolation):
    seed_everything()
    expected = draws()
    seed_everything()

    tf_roundtrip(trainable_sound, FEATURES, formats=NATIVE, isolation=isolation, **TRAINING)

    assert draws() == expected


def trainable_sound():
    return trainable(1.0)


def sets_globals():
    keras.mixed_precision.set_global_policy("mixed_float16")
    keras.backend.set_epsilon(0.5)
    keras.utils.get_custom_objects()["leaked"] = Scale
    return mlp()


@pytest.mark.tf_requires(tf=">=2.6")
def test_keras_globals_are_as_before(tf_roundtrip):
    def next_number():
        return int(keras.layers.Dense(1).name.partition("_")[2] or 0)

    before = next_number()

    tf_roundtrip(sets_globals, formats=NATIVE)

    assert keras.mixed_precision.global_policy().name == "float32"
    assert keras.backend.epsilon() == 1e-7
    assert "leaked" not in keras.utils.get_custom_objects()
    assert next_number() == before + 1


def test_a_layer_is_not_left_connected_to_the_model_made_for_it(tf_roundtrip):
    layer = keras.layers.Dense(2)
    layer(tf.constant(FEATURES))
    nodes = len(layer._inbound_nodes)

    tf_roundtrip(layer, FEATURES, formats=NATIVE)

    assert len(layer._inbound_nodes) == nodes


class Remembering(tf.Module):
    def __init__(self, table):
        self.table = table
        table.insert(tf.constant([1], tf.int64), [0.5])

    @tf.function(input_signature=[tf.TensorSpec([None, 4])])
    def __call__(self, x):
        self.table.insert(tf.constant([1, 2], tf.int64), [7.0, 8.0])
        return x * 2


@pytest.mark.tf_requires(tf=">=2.15")
@pytest.mark.parametrize(
    ("kind", "reserved_keys"), [("MutableHashTable", ()), ("DenseHashTable", (-1, -2))]
)
def test_a_table_that_calls_write_to_has_its_entries_back(tf_roundtrip, kind, reserved_keys):
    table = getattr(tf.lookup.experimental, kind)(tf.int64, tf.float32, 0.0, *reserved_keys)

    tf_roundtrip(Remembering(table), FEATURES, formats="saved_model")

    assert table.lookup(tf.constant([1, 2], tf.int64)).numpy().tolist() == [0.5, 0.0]
    assert table.size() == 1


class FilledWhenBuilt(keras.layers.Layer):
    def __init__(self, **kwargs):
        super().__init__(**kwargs)
        self.table = tf.lookup.experimental.MutableHashTable(tf.int64, tf.float32, 0.0)

    def build(self, shape):
        self.table.insert(tf.constant([1], tf.int64), [0.5])

    def call(self, x):
        return x * tf.reshape(self.table.lookup(tf.constant(1, tf.int64)), ())


@pytest.mark.tf_requires(tf=">=2.15")
def test_a_layer_that_the_check_builds_keeps_the_entries_of_its_build(tf_roundtrip):
    layer = FilledWhenBuilt()

    tf_roundtrip(layer, FEATURES, formats="saved_model")

    np.testing.assert_array_equal(layer(FEATURES), FEATURES * 0.5)


class Numbering(keras.layers.Layer):
    """Numbers the keys as they come. Its table and its counter must stay in step."""

    def __init__(self, kind, **kwargs):
        super().__init__(**kwargs)
        reserved = {"empty_key": -1, "deleted_key": -2} if kind == "DenseHashTable" else {}
        self.numbers = getattr(tf.lookup.experimental, kind)(tf.int64, tf.int64, -1, **reserved)
        self.count = tf.Variable(0, dtype=tf.int64, trainable=False)
        self.scales = tf.lookup.experimental.MutableHashTable(tf.int64, tf.float32, 0.0)

    def build(self, shape):
        self.scales.insert(tf.constant([1], tf.int64), [0.5])

    def call(self, keys):
        new = tf.unique(keys[self.number_of(keys) < 0]).y
        added = tf.size(new, tf.int64)
        self.numbers.insert(new, self.count + tf.range(added))
        self.count.assign_add(added)
        return tf.cast(self.number_of(keys), tf.float32)

    def number_of(self, keys):
        return tf.ensure_shape(self.numbers.lookup(keys), keys.shape)


@pytest.mark.tf_requires(tf=">=2.15")
@pytest.mark.parametrize("kind", ["MutableHashTable", "DenseHashTable"])
def test_a_layer_that_the_check_builds_keeps_no_entries_of_its_calls(tf_roundtrip, kind):
    layer = Numbering(kind)

    tf_roundtrip(layer, np.array([7, 8, 9]), formats="saved_model")

    assert layer.scales.size() == 1
    assert layer.numbers.size() == 0
    assert layer(np.array([20, 7])).numpy().tolist() == [0, 1]
