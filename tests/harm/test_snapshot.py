"""What a check does to a model is undone, whole."""

import numpy as np
import pytest
import tensorflow as tf

from cases.support import NATIVE, registered
from pytest_tfcompat.subjects.state.snapshot import Snapshot
from pytest_tfcompat.subjects.variables import Variable
from tests.models import around, keras

IDS = np.arange(1, 13).reshape(4, 3)


@registered
class Remembers(keras.layers.Layer):
    """Notes the ids that it is trained on, in a table and in an array."""

    def __init__(self, **kwargs):
        super().__init__(**kwargs)
        self.table = tf.lookup.experimental.DenseHashTable(tf.int64, tf.float32, 0.0, -1, -2)
        self.counts = [np.zeros(3)]

    def call(self, ids, training=None):
        if training is True:
            flat = tf.reshape(ids, [-1])
            self.table.insert(flat, tf.ones_like(flat, tf.float32))
            self.counts[0] += 1
        known = tf.reshape(self.table.lookup(tf.reshape(ids, [-1])), [-1, 3])
        return known + tf.cast(ids, tf.float32)

    def compute_output_shape(self, shape):
        return shape


def remembering():
    layer = Remembers()
    return around(layer, keras.layers.Dense(1), shape=(3,), dtype="int64"), layer


@pytest.mark.tf_requires(tf=">=2.15")
def test_a_table_that_training_writes_fails_no_format(tf_roundtrip):
    model, layer = remembering()

    tf_roundtrip(model, IDS, formats=[NATIVE, "saved_model"])

    assert int(layer.table.size()) == 0


@pytest.mark.tf_requires(tf=">=2.15")
def test_a_training_step_leaves_tables_and_arrays_as_they_were(tf_train_step):
    model, layer = remembering()
    model.compile("sgd", "mse")

    tf_train_step.check(model, IDS, np.ones((4, 1), "float32"))

    assert int(layer.table.size()) == 0
    assert layer.counts[0].tolist() == [0, 0, 0]


@pytest.mark.parametrize("interrupt", [KeyboardInterrupt, TimeoutError])
@pytest.mark.parametrize("at", range(3))
def test_an_interrupt_does_not_cut_a_restore_short(interrupt, at):
    module = tf.Module()
    module.held, module.note = [tf.Variable(1.0) for _ in range(3)], "before"
    writes = []

    class Interrupted(Variable):
        def write(self, value):
            writes.append(self)
            if len(writes) == at + 1:
                raise interrupt
            super().write(value)

    snapshot = Snapshot([module], map(Interrupted, module.held))
    module.note = "after"
    for variable in module.held:
        variable.assign(2.0)

    with pytest.raises(interrupt):
        snapshot.restore()

    assert [variable.numpy() for variable in module.held] == [1.0, 1.0, 1.0]
    assert module.note == "before"
