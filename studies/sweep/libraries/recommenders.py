"""TensorFlow Recommenders, on Keras 2."""

from __future__ import annotations

from typing import Any

import numpy as np
import tensorflow as tf
import tensorflow_recommenders as tfrs

from . import Example

keras = tf.keras

_USERS = ["ann", "bob", "cy"]
_PAIRS = {"user": np.array([3, 0, 7, 5]), "item": np.array([1, 9, 4, 4])}
_RATINGS = np.array([[0.2], [1.0], [0.6], [0.4]], "float32")


@keras.utils.register_keras_serializable("sweep")
class Ranker(tfrs.Model):
    """Its loss comes from a task, in the library's own training step."""

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.users = keras.layers.Embedding(10, 4)
        self.items = keras.layers.Embedding(10, 4)
        self.score = keras.layers.Dense(1)
        self.task = tfrs.tasks.Ranking(
            keras.losses.MeanSquaredError(), metrics=[keras.metrics.RootMeanSquaredError()]
        )

    def call(self, pairs: dict[str, Any]) -> Any:
        return self.score(tf.concat([self.users(pairs["user"]), self.items(pairs["item"])], 1))

    def compute_loss(self, batch: Any, training: bool = False) -> Any:
        pairs, ratings = batch
        return self.task(ratings, self(pairs))


def ranker() -> Any:
    model = Ranker()
    model.compile(keras.optimizers.Adagrad(0.1))
    return model, _PAIRS


def deep_and_cross() -> Any:
    features = keras.Input((6,))
    crossed = tfrs.layers.dcn.Cross()(features, features)
    crossed = tfrs.layers.dcn.Cross(projection_dim=2)(features, crossed)
    return keras.Model(features, keras.layers.Dense(1)(crossed))


def brute_force() -> Any:
    lookup = keras.layers.StringLookup(vocabulary=_USERS)
    tower = keras.Sequential([lookup, keras.layers.Embedding(len(_USERS) + 1, 4)])
    index = tfrs.layers.factorized_top_k.BruteForce(tower, k=3)
    index.index(tf.random.normal((8, 4)), tf.constant([f"film {one}" for one in range(8)]))
    return index, np.array(["bob", "ann", "a stranger"])


MODELS = {
    "tfrs.Model": Example(ranker, {"targets": _RATINGS}),
    "tfrs.Cross": Example(deep_and_cross),
    "tfrs.BruteForce": Example(brute_force),
}
