"""The models that are timed. Each builder returns a model and its inputs."""

from __future__ import annotations

from typing import Any

import numpy as np
import tensorflow as tf

keras, layers = tf.keras, tf.keras.layers


def mlp() -> tuple[Any, np.ndarray]:
    features = keras.Input((16,))
    return keras.Model(features, layers.Dense(4)(layers.Dense(32, "relu")(features))), _rows(16)


def resnet50() -> tuple[Any, np.ndarray]:
    return keras.applications.ResNet50(weights=None), _rows(224, 224, 3)


def distilbert() -> tuple[Any, np.ndarray]:
    """DistilBERT's layers and its 66 million weights, untrained."""
    ids = keras.Input((128,), dtype="int32")
    positions = layers.Embedding(512, 768)(keras.ops.cumsum(keras.ops.ones_like(ids), axis=1))
    x = layers.LayerNormalization()(layers.Embedding(30522, 768)(ids) + positions)
    encoded = _encoded(x, blocks=6, heads=12, hidden=3072)
    return keras.Model(ids, encoded), (_rows(128) * 30522).astype("int32")


def _encoded(x: Any, blocks: int, heads: int, hidden: int) -> Any:
    width = x.shape[-1]
    for _ in range(blocks):
        x = layers.LayerNormalization()(x + layers.MultiHeadAttention(heads, width // heads)(x, x))
        x = layers.LayerNormalization()(x + layers.Dense(width)(layers.Dense(hidden, "gelu")(x)))
    return x


def with_inputs(count: int) -> tuple[Any, None]:
    """Each input has its own embedding, and the plugin generates the ids."""
    ids = [keras.Input((1,), dtype="int32") for _ in range(count)]
    embedded = [layers.Embedding(10 + index, 4)(one) for index, one in enumerate(ids)]
    return keras.Model(ids, layers.Dense(2)(layers.Concatenate()(embedded))), None


def with_layers(count: int) -> tuple[Any, np.ndarray]:
    return _stack(count, width=8)


def with_weights(millions: int) -> tuple[Any, np.ndarray]:
    return _stack(10, width=round((millions * 1e5) ** 0.5))


def _stack(depth: int, width: int) -> tuple[Any, np.ndarray]:
    dense = [layers.Dense(width, "tanh") for _ in range(depth)]
    return keras.Sequential([keras.Input((width,)), *dense]), _rows(width)


def _rows(*shape: int) -> np.ndarray:
    return np.random.default_rng(0).random((2, *shape), dtype="float32")
