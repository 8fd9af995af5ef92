"""Hypothesis strategies for tensors of any dtype, in any nesting."""

import collections

import numpy as np
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp

from pytest_tfcompat.bundle import tree

try:
    from ml_dtypes import bfloat16 as BFLOAT16
except ImportError:  # Old TensorFlows define the type themselves.
    import tensorflow as tf

    BFLOAT16 = tf.bfloat16.as_numpy_dtype

Pair = collections.namedtuple("Pair", "left right")
DTYPES = [
    "bool",
    "uint8",
    "int16",
    "int32",
    "int64",
    "uint64",
    "float16",
    "float32",
    "float64",
    "complex64",
]


def _strings(items):
    array = np.empty(len(items), object)
    array[:] = items
    return array


def _ragged(values, cuts):
    return tree.Ragged(
        values, [np.array([0, *sorted(cut % (len(values) + 1) for cut in cuts), len(values)])]
    )


def _sparse(values):
    return tree.Sparse(
        np.stack([np.arange(len(values))] * 2, axis=1), values, np.array([len(values)] * 2)
    )


shapes = hnp.array_shapes(min_dims=0, max_dims=3, min_side=0, max_side=3)
bfloat16 = hnp.arrays("float32", shapes).map(lambda array: array.astype(BFLOAT16))
strings = st.lists(st.binary(max_size=6), max_size=4).map(_strings)
vectors = hnp.arrays(st.sampled_from(DTYPES), st.integers(0, 4)) | strings
leaves = st.one_of(
    hnp.arrays(st.sampled_from(DTYPES), shapes),
    bfloat16,
    strings,
    st.builds(_ragged, vectors, st.lists(st.integers(0, 4), max_size=2)),
    vectors.map(_sparse),
    st.none(),
)
trees = st.recursive(
    leaves,
    lambda inner: st.one_of(
        st.lists(inner, max_size=3),
        st.lists(inner, max_size=3).map(tuple),
        st.builds(Pair, inner, inner),
        st.dictionaries(st.text(max_size=3) | st.integers(0, 3), inner, max_size=3),
    ),
    max_leaves=5,
)
