"""Generates seeded inputs that suit a model: ids within its embeddings, words that it knows."""

from __future__ import annotations

import functools
import itertools
import operator
import time
from typing import TYPE_CHECKING, Any, Container, Iterator, NamedTuple

import numpy as np
import tensorflow as tf

from ... import spelling
from ...bundle import tree
from ...bundle.ports import tensors_of
from ...bundle.tree import Tree
from ...results import UsageError
from .. import graphs, tensors
from ..base import Subject
from ..objects import is_a
from ..tensors import Declared
from ..variables import Variable
from . import batches, describe_inputs, encoded, id_readers
from .id_readers import LOOKUPS

if TYPE_CHECKING:
    import keras

#: The size of a free batch axis.
_ROWS = 4
#: The sizes to try for the other free axes. A long one comes first, since a convolution can return
#: garbage for an input that is shorter than its kernel.
_FREE_LENGTHS = (64, 16, 6, 128, 256)
_MOST_VALUES = 2**28
#: If none of those will do, these are tried, as for sound. Each can cost 16 times the one before,
#: so they stop at that many values, or once a try has taken that many seconds.
_LONG_LENGTHS = (512, 2048, 8192, 32768, 131072)
_MOST_LONG_VALUES = 2**22
_SLOW_SECONDS = 1.0
#: The strings for an input that reaches no lookup.
_WORDS = ("alpha", "bravo charlie", "delta", "echo foxtrot golf", "hotel")

# The limits of the inputs that `over_vocabulary` makes.
_MOST_VOCABULARY_ROWS = 256
_MOST_VOCABULARY_VALUES = 2**18
_WORDS_PER_TEXT = 8
_WORDS_IN_LONG_TEXT = 512


def candidates(subject: Subject, variables: list[Variable], asked: Tree = None) -> Iterator[Tree]:
    """Yields inputs to try in turn, until the model accepts one. `asked` are the user's specs."""
    example = subject.to_generate() if asked is None else asked
    specs = [spec for _, spec in tree.leaves(example)]
    strings = [spec for spec in tensors_of(example) if spec.dtype == tf.string]
    parsed = encoded.strings_for(subject.graph_def()) if strings else None
    if parsed:
        for spec in strings:
            spec.shape = parsed.shape if spec.shape is None else spec.shape
    _refuse_without_shapes(subject, example)

    choices = _choices(subject, example, variables, parsed)
    start = time.monotonic()
    lengths = _lengths_to_try(specs)
    if _has_only_free_steps(subject, specs):
        lengths.sort()
    for length in lengths:
        if length in _LONG_LENGTHS and time.monotonic() - start > _SLOW_SECONDS:
            return
        start = time.monotonic()
        readers_by_input = _id_readers(subject, example, length)
        for choice in choices:
            rng = np.random.default_rng(0)
            leaves = []
            for spec, readers in zip(specs, readers_by_input):
                pool = _pool(spec, readers, choice)
                leaves.append(_generate_leaf(spec, length, pool, rng, choice.rows))
            yield tree.with_leaves(example, leaves)


class _Choice(NamedTuple):
    """One way to settle what a model does not say about its inputs, apart from their lengths."""

    rows: int
    #: The strings that its graph parses. None stands for words.
    strings: np.ndarray | None
    #: The value of each scalar float. None stands for a random one.
    scalar: float | None
    id_limit: int


def _choices(
    subject: Subject, example: Tree, variables: list[Variable], parsed: encoded.Strings | None
) -> list[_Choice]:
    """The likeliest comes first."""
    specs = tensors_of(example)
    rows = [_ROWS]
    if subject.is_flat and any(spec.shape[:1] == (None,) for spec in specs):
        rows.append(1)  # A converter may leave the batch axis free, and fix it further in.
    strings = [parsed.pool, None] if parsed else [None]

    scalars: list[float | None] = [None]
    graph_def = subject.graph_def() if any(map(_is_scalar_float, specs)) else None
    if graph_def and graphs.draws_randomly(graph_def):
        # A TF1 graph takes its dropout as the share to keep, or to drop. The wrong one gives NaN.
        scalars = [1.0, 0.0, None]
    combinations = itertools.product(rows, strings, scalars, _id_limits(variables))
    return [_Choice(*combination) for combination in combinations]


def _is_scalar_float(spec: Declared) -> bool:
    return spec.shape == () and spec.dtype.is_floating


def _refuse_without_shapes(subject: Subject, example: Tree) -> None:
    if example is None:
        problem = f"this {subject.kind} does not say what inputs it takes"
        raise UsageError(f"{problem}: {spelling.to_give_inputs()}")
    if any(spec.shape is None for spec in tensors_of(example)):
        problem = f"this {subject.kind} does not say what inputs it takes"
        declared = f"it declares only {describe_inputs(subject)}"
        raise UsageError(f"{problem}: {spelling.to_give_inputs()}\n  {declared}")


def _id_limits(variables: list[Variable]) -> list[int]:
    """Returns the upper bounds to try for an integer input that reaches no known layer.

    Such an input probably indexes a matrix, so the first bound keeps it within all of them.
    """
    matrix_rows = [variable.shape[0] for variable in variables if len(variable.shape) == 2]
    fewest_rows = min(matrix_rows, default=2)
    if fewest_rows == 2:
        return [2]
    return [fewest_rows, 2]


def _lengths_to_try(specs: list[Declared]) -> list[int]:
    """Returns the sizes for the free axes with which the inputs do not get too large."""
    has_free_axes = any(None in getattr(spec, "shape", ())[1:] for spec in specs)
    lengths = _FREE_LENGTHS if has_free_axes else _FREE_LENGTHS[:1]
    value_counts = {}
    for length in lengths:
        value_counts[length] = sum(_count_values(spec, length) for spec in specs)
    fewest_values = min(value_counts.values())
    if fewest_values > _MOST_VALUES:
        problem = f"generated inputs would have {fewest_values:,} values"
        raise UsageError(
            f"{problem}, and the limit is {_MOST_VALUES:,}: {spelling.to_give_inputs()}"
        )
    lengths_to_try = [length for length in lengths if value_counts[length] <= _MOST_VALUES]
    for length in _LONG_LENGTHS if has_free_axes else ():
        if sum(_count_values(spec, length) for spec in specs) <= _MOST_LONG_VALUES:
            lengths_to_try.append(length)
    return lengths_to_try


def _has_only_free_steps(subject: Subject, specs: list[Declared]) -> bool:
    """Whether it is a single recurrent layer, of whose inputs only the rows and steps are free.

    No kernel spans its steps, and each is an eager call of its cell. So few steps are tried first.
    """
    if not is_a(subject.model, "RNN", "Bidirectional"):
        return False
    return not any(None in (getattr(spec, "shape", None) or ())[2:] for spec in specs)


def over_vocabulary(subject: Subject, inputs: Tree, declared: Tree) -> Tree:
    """Returns the inputs in more rows, with words from all over each lookup's vocabulary.

    Returns None if the model has no lookup, or if any input is not a dense array.
    """
    has_lookup = any(is_a(layer, *LOOKUPS) for layer in subject.layers())
    given = [leaf for _, leaf in tree.leaves(inputs)]
    if not has_lookup or not all(isinstance(leaf, np.ndarray) for leaf in given):
        return None

    given_rows = batches.batch_size(inputs) or 1
    given_values = max(sum(leaf.size for leaf in given), 1)
    rows = min(_MOST_VOCABULARY_ROWS, _MOST_VOCABULARY_VALUES * given_rows // given_values)
    enlarged = batches.resized(inputs, declared, max(rows, given_rows), remix=False)
    if enlarged is None:
        enlarged = inputs
    leaves = [leaf for _, leaf in tree.leaves(enlarged)]

    specs = tree.map_leaves(lambda leaf: Declared(tensors.to_tensors(leaf)), inputs)
    for index, readers in enumerate(_id_readers(subject, specs, 1)):
        lookup = _first_lookup(readers)
        if lookup is not None and not getattr(lookup, "invert", False) and leaves[index].size:
            leaves[index] = _covering_vocabulary(lookup, leaves[index])
    return tree.with_leaves(inputs, leaves)


def _covering_vocabulary(lookup: keras.Layer, like: np.ndarray) -> np.ndarray:
    """Returns an array in the shape of `like`, whose words are spread over the vocabulary."""
    vocabulary = _vocabulary(lookup, most=None)
    if not vocabulary:
        return like
    if not is_a(lookup, "TextVectorization"):
        words = _evenly_spaced(vocabulary, like.size)
        return tensors.to_array(words).astype(like.dtype).reshape(like.shape)
    word_count = min(max(len(vocabulary), like.size), like.size * _WORDS_PER_TEXT)
    words = _evenly_spaced(vocabulary, word_count)
    texts = [" ".join(group) for group in np.array_split(words, max(like.size - 2, 1))]
    # Capitals and punctuation reveal a changed standardisation.
    texts.append(", ".join(words[-_WORDS_PER_TEXT:]).upper() + "!")
    # A long text reveals a change in the length at which texts are cut.
    texts.append(" ".join(np.resize(words, _WORDS_IN_LONG_TEXT)))
    return tensors.to_array(np.array(texts[: like.size])).reshape(like.shape)


def _evenly_spaced(vocabulary: list[Any], count: int) -> np.ndarray:
    indices = np.linspace(0, len(vocabulary) - 1, count).astype(int)
    return np.array(vocabulary)[indices]


def _id_readers(subject: Subject, example: Tree, length: int) -> list[list[keras.Layer]]:
    """Returns, for each leaf of `example`, the embeddings and lookups that receive it."""
    specs = [spec for _, spec in tree.leaves(example)]

    def marked_inputs(marked: Container[int]) -> Tree:
        rng = np.random.default_rng(0)
        leaves = []
        for index, spec in enumerate(specs):
            pool = _marker_pool(spec, index in marked)
            leaves.append(_generate_leaf(spec, length, pool, rng))
        return tree.with_leaves(example, leaves)

    return id_readers.by_input(subject, len(specs), marked_inputs)


def _marker_pool(spec: Declared, is_marked: bool) -> np.ndarray | None:
    """Returns a pool of one value: 1 for a marked input, and 0 for any other."""
    if tree.is_constant(spec):
        return None
    marker = int(is_marked)
    if spec.dtype == tf.string:
        return np.array([str(marker)])
    return np.array([marker])


def _pool(spec: Declared, readers: list[keras.Layer], choice: _Choice) -> np.ndarray | None:
    """Returns the values to draw an input from, or None to draw floats."""
    if tree.is_constant(spec):
        return None
    if _is_scalar_float(spec) and choice.scalar is not None:
        return np.array([choice.scalar])
    lookup = _first_lookup(readers)
    if lookup is not None:
        pool = _pool_for_lookup(lookup)
        if pool is not None:
            return pool
    if spec.dtype == tf.string:
        return np.array(_WORDS) if choice.strings is None else choice.strings
    id_count = _fewest_ids(readers)
    if id_count is not None:
        return _pool_of_ids(id_count, spec.dtype)
    if spec.range:
        return np.linspace(*spec.range, 256)
    if spec.dtype.is_bool and spec.shape == ():
        return np.array([False])  # A lone flag is nearly always a graph's switch for training.
    if spec.dtype.is_bool:
        return np.array([True, True, False])
    if spec.dtype == tf.uint8:
        return np.arange(256)
    if spec.dtype.is_integer:
        return np.arange(min(choice.id_limit, 128))
    return None


def _first_lookup(readers: list[keras.Layer]) -> keras.Layer | None:
    for layer in readers:
        if is_a(layer, *LOOKUPS):
            return layer
    return None


def _pool_for_lookup(lookup: keras.Layer) -> np.ndarray | None:
    """Returns values that a lookup layer knows, or None if its vocabulary offers none."""
    vocabulary = _vocabulary(lookup)
    if is_a(lookup, "TextVectorization"):
        phrases = [" ".join(np.roll(vocabulary, -start)[:4]) for start in range(len(vocabulary))]
        return np.array(phrases or _WORDS)
    if getattr(lookup, "invert", False):
        return np.arange(len(vocabulary))
    if vocabulary:
        return np.array(vocabulary)
    return None


def _fewest_ids(readers: list[keras.Layer]) -> int | None:
    """Returns the number of ids that all these layers accept, or None if none of them says."""
    id_counts = []
    for layer in readers:
        id_count = getattr(layer, "input_dim", None) or getattr(layer, "num_tokens", None)
        if id_count:
            id_counts.append(id_count)
    return min(id_counts, default=None)


def _pool_of_ids(id_count: int, dtype: tf.DType) -> np.ndarray:
    # Keep ids within what the input's dtype represents exactly.
    is_half_precision = dtype.size == 2 and dtype.is_floating
    largest_exact = 2**8 if is_half_precision else min(dtype.max, 2**24)
    largest_id = min(id_count - 1, largest_exact)
    return np.unique(np.linspace(0, largest_id, 1000).astype(np.int64))


def _vocabulary(lookup: keras.Layer, most: int | None = 1000) -> list[Any]:
    """Returns the first `most` strings or integers of a vocabulary, without its special tokens."""
    special = ("", "[UNK]", getattr(lookup, "oov_token", None), getattr(lookup, "mask_token", None))
    words = []
    for word in lookup.get_vocabulary()[:most]:
        if isinstance(word, bytes):
            word = word.decode()
        if word not in special:
            words.append(word)
    return words


def _full_shape(spec: Declared, length: int, rows: int = _ROWS) -> list[int]:
    """Returns the spec's shape with `rows` for a free batch axis, and `length` for any other."""
    shape = []
    for axis, size in enumerate(spec.shape or ()):
        if size is not None:
            shape.append(size)
        elif axis == 0:
            shape.append(rows)
        else:
            shape.append(length)
    return shape


def _count_values(spec: Declared, length: int) -> int:
    # A sparse input does not count: it gets only a few values in each row, however wide that is.
    if tree.is_constant(spec) or spec.sparse:
        return 0
    return functools.reduce(operator.mul, _full_shape(spec, length), 1)


def _generate_leaf(
    spec: Declared,
    length: int,
    pool: np.ndarray | None,
    rng: np.random.Generator,
    rows: int = _ROWS,
) -> Tree:
    """Generates one input, with `length` for its free axes. A constant stays as it is."""
    if tree.is_constant(spec):
        return spec
    shape = _full_shape(spec, length, rows)
    if spec.ragged_rank:
        splits, value_count = _draw_row_splits(spec, shape[0], rng)
        values_shape = [value_count, *shape[spec.ragged_rank + 1 :]]
        return tree.Ragged(_draw_values(values_shape, spec.dtype, pool, rng), splits)
    if spec.sparse:
        indices = _draw_sparse_indices(shape, rng)
        values = _draw_values([len(indices)], spec.dtype, pool, rng)
        return tree.Sparse(indices, values, np.array(shape, np.int64))
    return _draw_values(shape, spec.dtype, pool, rng)


def _draw_values(
    shape: list[int], dtype: tf.DType, pool: np.ndarray | None, rng: np.random.Generator
) -> np.ndarray:
    if pool is None:
        return np.asarray(rng.uniform(0.05, 1.0, shape)).astype(dtype.as_numpy_dtype)
    values = tensors.to_array(pool[rng.integers(len(pool), size=shape)])
    if dtype == tf.string:
        return values
    return values.astype(dtype.as_numpy_dtype)


def _draw_row_splits(
    spec: Declared, rows: int, rng: np.random.Generator
) -> tuple[list[np.ndarray], int]:
    """Returns the row splits of a ragged input, outermost first, and the number of its values."""
    splits = []
    count = rows
    shape = spec.shape or ()
    for size in shape[1 : spec.ragged_rank + 1]:
        lengths = rng.integers(1, 6, count) if size is None else np.full(count, size)
        splits.append(np.cumsum([0, *lengths]).astype(np.int64))
        count = int(splits[-1][-1])
    return splits, count


def _draw_sparse_indices(shape: list[int], rng: np.random.Generator) -> np.ndarray:
    """Returns sorted indices: for each row at least 1, and at most 8 or half of its elements."""
    rows, row_shape = shape[0], shape[1:]
    per_row = min(8, max(1, int(np.prod(row_shape)) // 2))
    count = rows * per_row
    coordinates = [np.arange(count) % rows]
    for size in row_shape:
        coordinates.append(rng.integers(size, size=count))
    return np.unique(np.stack(coordinates, axis=1), axis=0).astype(np.int64)
