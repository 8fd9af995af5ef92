"""keras-rs: ranking and retrieval models, on Keras 3."""

from __future__ import annotations

from typing import Any

import keras
import keras_rs
import numpy as np

from . import Example

_PAIRS = {"user": np.array([3, 0, 7, 5], "int32"), "item": np.array([1, 9, 4, 4], "int32")}
_RATINGS = np.array([[0.2], [1.0], [0.6], [0.4]], "float32")
_RELEVANCE = np.array([[2, 0, 1, 0, 0], [0, 1, 0, 3, 0]], "float32")


def _embedded() -> tuple[dict[str, Any], list[Any]]:
    inputs = {name: keras.Input((), dtype="int32", name=name) for name in _PAIRS}
    return inputs, [keras.layers.Embedding(10, 4)(ids) for ids in inputs.values()]


def deep_and_cross() -> Any:
    inputs, embeddings = _embedded()
    features = keras.layers.Concatenate()(embeddings)
    crossed = keras_rs.layers.FeatureCross()(features, features)
    crossed = keras_rs.layers.FeatureCross(projection_dim=2)(features, crossed)
    model = keras.Model(inputs, keras.layers.Dense(1)(crossed))
    model.compile(keras.optimizers.Adagrad(0.1), "mean_squared_error")
    return model


def dot_interaction() -> Any:
    inputs, embeddings = _embedded()
    products = keras_rs.layers.DotInteraction(self_interaction=True)(embeddings)
    return keras.Model(inputs, keras.layers.Dense(1, activation="sigmoid")(products))


def listwise_ranker() -> Any:
    items = keras.Input((5, 4))
    scores = keras.layers.Dense(1)(keras.layers.Dense(8, activation="relu")(items))
    model = keras.Model(items, keras.layers.Flatten()(scores))
    loss, metric = keras_rs.losses.PairwiseHingeLoss(), keras_rs.metrics.NDCG(k=3)
    model.compile("adam", loss, metrics=[metric])
    return model, np.random.default_rng(0).normal(size=(2, 5, 4)).astype("float32")


def retrieval() -> Any:
    candidates = keras.random.normal((12, 4))
    user = keras.Input((), dtype="int32")
    index = keras_rs.layers.BruteForceRetrieval(candidates, keras.ops.arange(100, 112), k=3)
    return keras.Model(user, index(keras.layers.Embedding(10, 4)(user)))


MODELS = {
    "FeatureCross": Example(deep_and_cross, {"inputs": _PAIRS, "targets": _RATINGS}),
    "DotInteraction": Example(dot_interaction),
    "PairwiseHingeLoss": Example(listwise_ranker, {"targets": _RELEVANCE}),
    "BruteForceRetrieval": Example(retrieval),
}
