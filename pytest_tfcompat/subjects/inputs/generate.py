"""Seeded inputs that suit a model: ids inside its embeddings, words from its vocabulary."""

from __future__ import annotations

import functools
import operator
from typing import Any, Container, Iterator

import numpy as np
import tensorflow as tf

from ...bundle import tree
from ...results import UsageError
from .. import tensors
from ..base import Subject
from ..objects import is_a
from ..tensors import Declared
from ..variables import Variable
from . import batches, id_readers
from .id_readers import LOOKUPS

_ROWS = 4
# Long ones first: given an input shorter than its kernel, a convolution can return garbage.
_FREE_LENGTHS = (64, 16, 6, 128, 256)
_MOST_VALUES = 2**28
_VOCABULARY_ROWS, _VOCABULARY_VALUES, _WORDS_IN_A_ROW, _LONG_TEXT = 256, 2**18, 8, 512
_WORDS = ("alpha", "bravo charlie", "delta", "echo foxtrot golf", "hotel")


def candidates(subject: Subject, variables: list[Variable], asked: Any = None) -> Iterator[Any]:
    """Inputs to try in turn, until the model accepts one. `asked` are the user's own specs."""
    example = subject.example() if asked is None else asked
    specs = [spec for _, spec in tree.leaves(example)]
    if example is None or any(getattr(spec, "shape", ()) is None for spec in specs):
        raise UsageError(f"this {subject.kind} does not say what inputs it takes: pass some")
    has_free_axes = any(None in getattr(spec, "shape", ())[1:] for spec in specs)
    # An integer input that reaches no known layer probably indexes a matrix, so keep it in range.
    table_rows = [variable.shape[0] for variable in variables if len(variable.shape) == 2]
    lengths = _FREE_LENGTHS if has_free_axes else _FREE_LENGTHS[:1]
    sizes = {length: sum(_size(spec, length) for spec in specs) for length in lengths}
    if min(sizes.values()) > _MOST_VALUES:
        problem = f"generated inputs would have {min(sizes.values()):,} values"
        raise UsageError(f"{problem}, and the limit is {_MOST_VALUES:,}: pass some")
    for length in (one for one in lengths if sizes[one] <= _MOST_VALUES):
        readers = _id_readers(subject, example, length)
        for id_limit in dict.fromkeys([min(table_rows, default=2), 2]):
            rng = np.random.default_rng(0)
            pools = [_pool(spec, found, id_limit) for spec, found in zip(specs, readers)]
            leaves = [_leaf(spec, length, pool, rng) for spec, pool in zip(specs, pools)]
            yield tree.with_leaves(example, leaves)


def over_vocabulary(subject: Subject, inputs: Any, declared: Any) -> Any:
    """The inputs in more rows, with words from all over each lookup's vocabulary. Else None."""
    has_lookup = any(is_a(layer, *LOOKUPS) for layer in subject.layers())
    given = [leaf for _, leaf in tree.leaves(inputs)]
    if not has_lookup or not all(isinstance(leaf, np.ndarray) for leaf in given):
        return None
    size = batches.batch_size(inputs) or 1
    rows = min(_VOCABULARY_ROWS, _VOCABULARY_VALUES * size // max(sum(map(np.size, given)), 1))
    more = batches.resized(inputs, declared, max(rows, size), remix=False)
    leaves = [leaf for _, leaf in tree.leaves(inputs if more is None else more)]
    specs = tree.map_leaves(lambda one: Declared(tensors.to_tensors(one)), inputs)
    for index, readers in enumerate(_id_readers(subject, specs, 1)):
        lookups = [one for one in readers if is_a(one, *LOOKUPS)]
        if lookups and not getattr(lookups[0], "invert", False) and leaves[index].size:
            leaves[index] = _covering(lookups[0], leaves[index])
    return tree.with_leaves(inputs, leaves)


def _covering(lookup: Any, like: np.ndarray) -> np.ndarray:
    known = _vocabulary(lookup, most=None)
    if not known:
        return like
    if not is_a(lookup, "TextVectorization"):
        picked = np.linspace(0, len(known) - 1, like.size).astype(int)
        return tensors.to_array(np.array(known)[picked]).astype(like.dtype).reshape(like.shape)
    count = min(max(len(known), like.size), like.size * _WORDS_IN_A_ROW)
    words = np.array(known)[np.linspace(0, len(known) - 1, count).astype(int)]
    texts = [" ".join(part) for part in np.array_split(words, max(like.size - 2, 1))]
    # These two show another standardisation, and another length at which texts are cut.
    texts.append(", ".join(words[-_WORDS_IN_A_ROW:]).upper() + "!")
    texts.append(" ".join(np.resize(words, _LONG_TEXT)))
    return tensors.to_array(np.array(texts[: like.size])).reshape(like.shape)


def _id_readers(subject: Subject, example: Any, length: int) -> list[list[Any]]:
    specs = [spec for _, spec in tree.leaves(example)]

    def marked_inputs(marked: Container[int]) -> Any:
        rng = np.random.default_rng(0)
        markers = (_marker(spec, index in marked) for index, spec in enumerate(specs))
        leaves = [_leaf(spec, length, marker, rng) for spec, marker in zip(specs, markers)]
        return tree.with_leaves(example, leaves)

    return id_readers.by_input(subject, len(specs), marked_inputs)


def _marker(spec: Any, marked: bool) -> Any:
    if tree.is_constant(spec):
        return None
    return np.array([str(int(marked)) if spec.dtype == tf.string else int(marked)])


def _pool(spec: Any, readers: list[Any], id_limit: int) -> Any:
    """The values to draw from, or None to draw floats."""
    if tree.is_constant(spec):
        return None
    lookups = [layer for layer in readers if is_a(layer, *LOOKUPS)]
    if lookups:
        known = _vocabulary(lookups[0])
        if is_a(lookups[0], "TextVectorization"):
            phrases = [" ".join(np.roll(known, -start)[:4]) for start in range(len(known))]
            return np.array(phrases or _WORDS)
        if getattr(lookups[0], "invert", False):
            return np.arange(len(known))
        if known:
            return np.array(known)
    if spec.dtype == tf.string:
        return np.array(_WORDS)
    sizes = [getattr(one, "input_dim", None) or getattr(one, "num_tokens", None) for one in readers]
    if any(sizes):
        limit = min(filter(None, sizes))
        # Keep ids within what the input's dtype represents exactly.
        is_half = spec.dtype.size == 2 and spec.dtype.is_floating
        largest = 2**8 if is_half else min(spec.dtype.max, 2**24)
        return np.unique(np.linspace(0, min(limit - 1, largest), 1000).astype(np.int64))
    if spec.dtype.is_bool:
        return np.array([True, True, False])
    if spec.dtype.is_integer:
        return np.arange(256 if spec.dtype == tf.uint8 else min(id_limit, 128))
    return None


def _vocabulary(lookup: Any, most: int | None = 1000) -> list[Any]:
    special = ("", "[UNK]", getattr(lookup, "oov_token", None), getattr(lookup, "mask_token", None))
    stored = lookup.get_vocabulary()[:most]
    words = [word.decode() if isinstance(word, bytes) else word for word in stored]
    return [word for word in words if word not in special]


def _shape(spec: Any, length: int) -> list[int]:
    free = [_ROWS] + [length] * len(spec.shape)
    return [default if size is None else size for size, default in zip(spec.shape, free)]


def _size(spec: Any, length: int) -> int:
    """A sparse input gets a few values in each row, however wide that is."""
    if tree.is_constant(spec) or spec.sparse:
        return 0
    return functools.reduce(operator.mul, _shape(spec, length), 1)


def _leaf(spec: Any, length: int, pool: Any, rng: Any) -> Any:
    if tree.is_constant(spec):
        return spec
    shape = _shape(spec, length)

    def values(size: list[int]) -> np.ndarray:
        if pool is None:
            return np.asarray(rng.uniform(0.05, 1.0, size)).astype(spec.dtype.as_numpy_dtype)
        drawn = tensors.to_array(pool[rng.integers(len(pool), size=size)])
        return drawn if spec.dtype == tf.string else drawn.astype(spec.dtype.as_numpy_dtype)

    if spec.ragged_rank:
        splits, count = [], shape[0]
        for size in spec.shape[1 : spec.ragged_rank + 1]:
            lengths = rng.integers(1, 6, count) if size is None else np.full(count, size)
            splits.append(np.cumsum([0, *lengths]).astype(np.int64))
            count = int(splits[-1][-1])
        return tree.Ragged(values([count, *shape[spec.ragged_rank + 1 :]]), splits)
    if spec.sparse:
        count = shape[0] * min(8, max(1, int(np.prod(shape[1:])) // 2))
        drawn = [np.arange(count) % shape[0], *(rng.integers(one, size=count) for one in shape[1:])]
        indices = np.unique(np.stack(drawn, axis=1), axis=0).astype(np.int64)
        return tree.Sparse(indices, values([len(indices)]), np.array(shape, np.int64))
    return values(shape)
