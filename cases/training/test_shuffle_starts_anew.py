"""A run restored from a checkpoint sees its data in the order of the first epoch again.

Symptom: no error. Each restart repeats the batches of epoch 1, 2 and so on.

Cause: a shuffled dataset counts the iterators that were made of it, and reshuffles by that count. A
checkpoint does not hold the count, even if it is given the dataset.

Fix: make one iterator over the repeated dataset, and put that into the checkpoint.

Source: https://github.com/tensorflow/tensorflow/issues/48178
"""

import numpy as np
import pytest
import tensorflow as tf

pytestmark = pytest.mark.tf_requires(tf=">=2.6")

CARDS = np.arange(20, dtype="float32").reshape(2, 10)


class Dealer(tf.Module):
    """Each call deals the cards in a new order, as an epoch does its examples."""

    def __init__(self):
        super().__init__()
        self.stake = tf.Variable(2.0)
        self.orders = tf.data.Dataset.range(10).shuffle(10, seed=7).batch(10)

    def next_order(self):
        return next(iter(self.orders))

    def __call__(self, cards):
        return self.stake * tf.gather(cards, self.next_order(), axis=1)


class DealerWithOneIterator(Dealer):
    def __init__(self):
        super().__init__()
        self.position = iter(self.orders.repeat())

    def next_order(self):
        return next(self.position)


@pytest.mark.parametrize(("build", "goes_on"), [(Dealer, False), (DealerWithOneIterator, True)])
def test_the_first_order_comes_again(tmp_path, build, goes_on):
    dealer, restored = build(), build()
    first_order = dealer.next_order()
    path = tf.train.Checkpoint(dealer=dealer, data=dealer.orders).write(str(tmp_path / "run"))

    tf.train.Checkpoint(dealer=restored, data=restored.orders).restore(path)

    expected = dealer.next_order() if goes_on else first_order
    np.testing.assert_array_equal(restored.next_order(), expected)


@pytest.mark.parametrize("random_outputs", [None, True])
@pytest.mark.tf_known_failure(
    reason="the count is lost", match="orders", diagnosis="call-state-lost"
)
def test_plugin_names_the_cause_even_if_the_order_is_called_random(tf_roundtrip, random_outputs):
    tf_roundtrip(Dealer, CARDS, formats="checkpoint", random_outputs=random_outputs)


def test_plugin_passes_the_one_iterator(tf_roundtrip):
    tf_roundtrip(DealerWithOneIterator, CARDS, formats="checkpoint")
