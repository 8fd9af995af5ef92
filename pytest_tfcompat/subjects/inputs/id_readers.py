"""Which embeddings and lookups receive each input as it is.

Found by changing inputs from zeros to ones, which works for subclassed models too.
"""

from __future__ import annotations

import itertools
from collections import defaultdict
from typing import Any, Callable, Container, List, Tuple

import numpy as np
import tensorflow as tf

from ...bundle import tree
from ...errors import blame
from .. import layers, tensors, tracing
from ..base import Subject
from ..objects import is_a

LOOKUPS = ("IndexLookup", "TextVectorization")
_READERS = ("Embedding", "CategoryEncoding", *LOOKUPS)

#: Each value that a reader received in one call, with the reader's `id`.
Received = List[Tuple[int, Any]]
#: Calls the model with ones in the inputs at these positions, and zeros in the others.
Probe = Callable[[Container[int]], Received]


def by_input(
    subject: Subject, count: int, marked_inputs: Callable[[Container[int]], Any]
) -> list[list[Any]]:
    readers = {id(layer): layer for layer in subject.layers() if is_a(layer, *_READERS)}
    if not readers:
        return [[] for _ in range(count)]

    def probe(marked: Container[int]) -> Received:
        received: Received = []

        def note(layer: Any, call: Any, *args: Any, **kwargs: Any) -> Any:
            for _, leaf in tree.leaves(tensors.to_plain(args[:1] or kwargs.get("inputs", ()))):
                values = np.ravel(getattr(leaf, "values", leaf)).tolist()
                received.extend((id(layer), value) for value in values)
            if getattr(layer, "num_oov_indices", None) == 0 and len(args) == 1:
                args = (_known_words(layer, args[0]),)
            return call(*args, **kwargs)

        inputs, watched = marked_inputs(marked), list(readers.values())
        # A lookup layer may reject the marker value, but `note` has recorded it by then.
        with blame.ignoring_model_errors(), layers.intercepting(watched, note), tracing.eagerly():
            subject.invoke(subject.arguments(inputs))
        return received

    unmarked = probe(())
    changes = _in_groups(probe, count, unmarked) or (probe([index]) for index in range(count))
    before = set(unmarked)
    return [_got_marker(readers, set(after) - before) for after in changes]


def _known_words(lookup: Any, given: Any) -> Any:
    """For a lookup that would reject the marker, and so hide the readers after it."""
    words = lookup.get_vocabulary() if isinstance(given, tf.Tensor) and not lookup.invert else []
    return tf.fill(tf.shape(given), tf.constant(words[-1], given.dtype)) if words else given


def _in_groups(probe: Probe, count: int, unmarked: Received) -> list[Received] | None:
    """What each input changes, from few calls: 11 are enough for 462 inputs.

    Each input is marked in its own half of the calls, so the calls in which a value changes name
    its input. None if a call for each input is as cheap, or is needed: a value is seen to depend
    on several inputs, or a call stops early.
    """
    turns = next(size for size in itertools.count(2) if len(_halves(size)) >= count)
    if count <= turns:
        return None
    positions = dict(zip(_halves(turns), range(count)))
    groups = ({at for half, at in positions.items() if turn in half} for turn in range(turns))
    calls = [probe(group) for group in groups]
    if any([reader for reader, _ in one] != [reader for reader, _ in unmarked] for one in calls):
        return None
    changes: list[Received] = [[] for _ in range(count)]
    for before, *after in zip(unmarked, *calls):
        changed_in = tuple(turn for turn, one in enumerate(after) if one != before)
        if changed_in in positions and len({after[turn] for turn in changed_in}) == 1:
            changes[positions[changed_in]].append(after[changed_in[0]])
        elif changed_in:
            return None
    return changes


def _halves(size: int) -> list[tuple[int, ...]]:
    # An odd number of calls: the difference of two inputs changes in an even number.
    return list(itertools.combinations(range(size), size // 2 | 1))


def _got_marker(readers: dict[int, Any], new: set[tuple[int, Any]]) -> list[Any]:
    values = defaultdict(set)
    for reader, value in new:
        values[reader].add(value)
    found = [layer for key, layer in readers.items() if values.get(key) in ({1}, {b"1"})]
    # Prefer lookups: an embedding behind one may have received the id 1 by chance.
    return [layer for layer in found if is_a(layer, *LOOKUPS)] or found
