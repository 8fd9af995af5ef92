"""Makes the strings that a loaded graph parses: serialised `tf.Example`s, and image files."""

from __future__ import annotations

from typing import Iterator, NamedTuple

import numpy as np
import tensorflow as tf

from .. import graphs

_PARSERS = ("ParseExample", "ParseExampleV2", "ParseSingleExample")
_IMAGE_DECODERS = {"DecodeImage", "DecodeJpeg", "DecodePng"}
_POOL_SIZE = 8
#: How many values a feature gets if the parser takes any number.
_FREE_COUNT = 2
_IMAGE_SHAPE = (64, 64, 3)
_WORDS = [b"alpha", b"bravo", b"charlie"]


class Strings(NamedTuple):
    #: The values to draw an input from.
    pool: np.ndarray
    #: The shape that the graph's op takes, for an input that declares none.
    shape: tuple[int | None, ...]


class _Feature(NamedTuple):
    key: bytes
    dtype: tf.DType
    size: int


def strings_for(graph_def: tf.compat.v1.GraphDef | None) -> Strings | None:
    """Returns None unless the graph parses examples or decodes images."""
    if graph_def is None:
        return None
    op_types = graphs.op_types(graph_def)
    rng = np.random.default_rng(0)
    images = []
    if op_types & _IMAGE_DECODERS:
        images = [_draw_jpeg(rng) for _ in range(_POOL_SIZE)]

    features = list(_features(graph_def))
    if features:
        examples = [_draw_example(features, images or _WORDS, rng) for _ in range(_POOL_SIZE)]
        shape = () if "ParseSingleExample" in op_types else (None,)
        return Strings(np.array(examples, dtype=object), shape)
    if images:
        # A decoder takes one file, so a graph that takes several has a loop around it.
        has_loop = op_types & {"Enter", "StatelessWhile", "While"}
        return Strings(np.array(images, dtype=object), (None,) if has_loop else ())
    return None


def _features(graph_def: tf.compat.v1.GraphDef) -> Iterator[_Feature]:
    """Yields what each parser in the graph looks for."""
    parsers = [node for node in graphs.nodes(graph_def) if node.op in _PARSERS]
    if not parsers:
        return
    bodies = [graph_def.node, *(function.node_def for function in graph_def.library.function)]
    for body in bodies:
        constants = {node.name: node for node in body if node.op == "Const"}
        for node in body:
            if node.op in _PARSERS and node in parsers:
                yield from _features_of_parser(node, constants)


def _features_of_parser(
    parser: tf.compat.v1.NodeDef, constants: dict[str, tf.compat.v1.NodeDef]
) -> Iterator[_Feature]:
    """The keys come in the order sparse, dense, ragged."""
    attributes = parser.attr
    if parser.op == "ParseSingleExample":
        keys = [*attributes["sparse_keys"].list.s, *attributes["dense_keys"].list.s]
    else:
        # The keys follow the examples and their names, in one constant each or one for each sort.
        keys = []
        for reference in parser.input[2:]:
            constant = constants.get(graphs.op_name(reference))
            if constant is None:
                break
            keys += list(tf.make_ndarray(constant.attr["value"].tensor).ravel())

    sorts = [(dtype, _FREE_COUNT) for dtype in attributes["sparse_types"].list.type]
    for dtype, shape in zip(attributes["Tdense"].list.type, attributes["dense_shapes"].list.shape):
        sizes = [_FREE_COUNT if axis.size < 0 else axis.size for axis in shape.dim]
        sorts.append((dtype, int(np.prod(sizes))))
    if "ragged_value_types" in attributes:
        sorts += [(dtype, _FREE_COUNT) for dtype in attributes["ragged_value_types"].list.type]
    for key, (dtype, size) in zip(keys, sorts):
        yield _Feature(key, tf.as_dtype(dtype), size)


def _draw_example(
    features: list[_Feature], strings: list[bytes], rng: np.random.Generator
) -> bytes:
    example = tf.train.Example()
    for key, dtype, size in features:
        feature = example.features.feature[tf.compat.as_str(key)]
        if dtype == tf.string:
            picks = rng.integers(len(strings), size=size)
            feature.bytes_list.value[:] = [strings[pick] for pick in picks]
        elif dtype.is_floating:
            feature.float_list.value[:] = rng.uniform(0.05, 1.0, size).tolist()
        else:
            # 0 and 1 are valid as an id, a class and a count alike.
            feature.int64_list.value[:] = rng.integers(2, size=size).tolist()
    return bytes(example.SerializeToString(deterministic=True))


def _draw_jpeg(rng: np.random.Generator) -> bytes:
    """TensorFlow's decoders go by the content, so the one for PNG reads this too."""
    pixels = rng.integers(256, size=_IMAGE_SHAPE, dtype=np.uint8)
    return bytes(tf.io.encode_jpeg(pixels).numpy())
