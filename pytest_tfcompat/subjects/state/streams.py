"""Copies and restores how far generators and iterators have got: state that is in no variable."""

from __future__ import annotations

import contextlib
import functools
import random
from typing import Any, Callable, Iterable

import numpy as np
import tensorflow as tf

from ... import internals
from ..objects import is_a
from ..variables import Variable

_PYTHON_GENERATORS = (random.Random, np.random.RandomState, np.random.Generator)


class StreamPositions:
    """For the generators of Python and NumPy, and the iterators of datasets, among these values.

    It is one piece of a `Snapshot`.
    """

    def __init__(self, held: Iterable[Any]) -> None:
        #: Each puts one generator or iterator back.
        self.restorers: list[Callable[[], None]] = []
        for value in held:
            if issubclass(type(value), _PYTHON_GENERATORS) and is_generator(value):
                self.restorers.append(functools.partial(move, value, position(value)))
            elif is_iterator(value) and tf.executing_eagerly():
                self._add_iterator(internals.ITERATOR.get(value))

    def _add_iterator(self, resource: tf.Tensor) -> None:
        # An iterator that draws from Python code has no position to copy.
        with contextlib.suppress(tf.errors.OpError):
            serialized = tf.raw_ops.SerializeIterator(resource_handle=resource)
            restore = functools.partial(
                tf.raw_ops.DeserializeIterator, resource_handle=resource, serialized=serialized
            )
            self.restorers.append(restore)


def is_iterator(value: object) -> bool:
    return is_a(value, "OwnedIterator")


def is_generator(value: object) -> bool:
    """Whether it is a random generator of Python, NumPy, TensorFlow or Keras, with a position."""
    if issubclass(type(value), _PYTHON_GENERATORS):
        return not isinstance(value, random.SystemRandom)
    return is_a(value, "Generator", "SeedGenerator")


def position(generator: Any) -> Any:
    """Returns the generator's state, as plain data and arrays."""
    if isinstance(generator, random.Random):
        return generator.getstate()
    if isinstance(generator, np.random.RandomState):
        return generator.get_state()
    if isinstance(generator, np.random.Generator):
        return generator.bit_generator.state
    return Variable(generator.state).read()


def move(generator: Any, state: Any) -> None:
    """Gives the generator a state from `position`."""
    if isinstance(generator, random.Random):
        generator.setstate(state)
    elif isinstance(generator, np.random.RandomState):
        generator.set_state(state)
    elif isinstance(generator, np.random.Generator):
        generator.bit_generator.state = state
    else:
        Variable(generator.state).write(state)
