"""Finds the embeddings and lookups, or "readers", that receive each input unchanged.

It calls the model with zeros, then "marks" inputs by changing them to ones, and sees which readers
receive the ones. That works for subclassed models too.
"""

from __future__ import annotations

import itertools
from collections import defaultdict
from typing import TYPE_CHECKING, Callable, Container, List, Tuple

import numpy as np
import tensorflow as tf

from ...bundle import tree
from ...bundle.tree import Tree
from ...errors import blame
from .. import layers, tensors, tracing
from ..base import Subject
from ..objects import is_a

if TYPE_CHECKING:
    import keras

#: The base classes of the layers that have a vocabulary.
LOOKUPS = ("IndexLookup", "TextVectorization")
_READERS = ("Embedding", "CategoryEncoding", *LOOKUPS)

#: Each value that a reader received in one call, as the reader's `id` and the value.
Received = List[Tuple[int, object]]
#: Calls the model with ones in the inputs at these indices, and zeros in the others.
Probe = Callable[[Container[int]], Received]


def by_input(
    subject: Subject, count: int, marked_inputs: Callable[[Container[int]], Tree]
) -> list[list[keras.Layer]]:
    """Returns the readers of each of the model's `count` inputs.

    `marked_inputs(indices)` makes inputs with ones at those indices, and zeros at the others.
    """
    readers = {id(layer): layer for layer in subject.layers() if is_a(layer, *_READERS)}
    if not readers:
        return [[] for _ in range(count)]

    def probe(marked: Container[int]) -> Received:
        return _received_in_call(subject, list(readers.values()), marked_inputs(marked))

    unmarked = probe(())
    changes_by_input = _in_groups(probe, count, unmarked)
    received_anyway = set(unmarked)
    readers_by_input = []
    for index in range(count):
        received = changes_by_input[index] if changes_by_input else probe([index])
        readers_by_input.append(_readers_of_marker(readers, set(received) - received_anyway))
    return readers_by_input


def _received_in_call(subject: Subject, readers: list[keras.Layer], inputs: Tree) -> Received:
    received: Received = []

    def record(layer: keras.Layer, call: Callable[..., Tree], args: Tree, kwargs: Tree) -> Tree:
        layer_inputs = args[:1] or kwargs.get("inputs", ())
        for _, leaf in tree.leaves(tensors.to_plain(layer_inputs)):
            values = np.ravel(getattr(leaf, "values", leaf)).tolist()
            received.extend((id(layer), value) for value in values)
        rejects_unknown_words = getattr(layer, "num_oov_indices", None) == 0
        if rejects_unknown_words and len(args) == 1:
            args = (_with_known_words(layer, args[0]),)
        return call(*args, **kwargs)

    # A lookup layer may reject the marker value, but `record` has noted it by then.
    with blame.ignoring_model_errors(), layers.intercepting(readers, record), tracing.eagerly():
        subject.invoke(subject.arguments(inputs))
    return received


def _with_known_words(lookup: keras.Layer, given: Tree) -> Tree:
    """Fills a lookup's input with a word from its vocabulary.

    A lookup that rejected the marker would end the call, and so hide the readers after it.
    """
    if not isinstance(given, tf.Tensor) or lookup.invert:
        return given
    vocabulary = lookup.get_vocabulary()
    if not vocabulary:
        return given
    return tf.fill(tf.shape(given), tf.constant(vocabulary[-1], given.dtype))


def _in_groups(probe: Probe, count: int, unmarked: Received) -> list[Received] | None:
    """Finds the values that each input changes, in few calls: 11 are enough for 462 inputs.

    Each input is marked in its own half of the calls, so the calls in which a value changes
    identify its input. Returns None if one call for each input is as cheap, or is needed because a
    value is seen to depend on several inputs or a call stops early.
    """
    call_count = 2
    while len(_marking_patterns(call_count)) < count:
        call_count += 1
    if count <= call_count:
        return None

    input_by_pattern = dict(zip(_marking_patterns(call_count), range(count)))
    calls = []
    for call_index in range(call_count):
        marked = {index for pattern, index in input_by_pattern.items() if call_index in pattern}
        calls.append(probe(marked))
    if any(_reader_ids(received) != _reader_ids(unmarked) for received in calls):
        return None

    changes_by_input: list[Received] = [[] for _ in range(count)]
    for before, *after in zip(unmarked, *calls):
        pattern = tuple(call_index for call_index, value in enumerate(after) if value != before)
        if not pattern:
            continue
        new_values = {after[call_index] for call_index in pattern}
        if pattern not in input_by_pattern or len(new_values) != 1:
            return None
        changes_by_input[input_by_pattern[pattern]].append(after[pattern[0]])
    return changes_by_input


def _marking_patterns(call_count: int) -> list[tuple[int, ...]]:
    """Returns each way to choose about half of the calls, in which to mark one input."""
    # Mark each input in an odd number of calls. The difference of two inputs then changes in an
    # even number, and so is not taken for a single input.
    marked_calls = call_count // 2
    if marked_calls % 2 == 0:
        marked_calls += 1
    return list(itertools.combinations(range(call_count), marked_calls))


def _reader_ids(received: Received) -> list[int]:
    return [reader_id for reader_id, _ in received]


def _readers_of_marker(
    readers: dict[int, keras.Layer], new_values: set[tuple[int, object]]
) -> list[keras.Layer]:
    """Returns the readers for which the marker was the only new value."""
    values_by_reader = defaultdict(set)
    for reader_id, value in new_values:
        values_by_reader[reader_id].add(value)
    marked = []
    for reader_id, layer in readers.items():
        if values_by_reader.get(reader_id) in ({1}, {b"1"}):
            marked.append(layer)
    # Prefer lookups: an embedding behind one may have received the id 1 by chance.
    lookups = [layer for layer in marked if is_a(layer, *LOOKUPS)]
    return lookups or marked
