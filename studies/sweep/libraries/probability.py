"""TensorFlow Probability, on Keras 2."""

from __future__ import annotations

from typing import Any

import numpy as np
import tensorflow as tf
import tensorflow_probability as tfp

from . import Example

keras = tf.keras

_POINTS = np.random.default_rng(0).normal(size=(4, 3)).astype("float32")


@keras.utils.register_keras_serializable("sweep")
def negative_log_likelihood(values: Any, distribution: Any) -> Any:
    return -distribution.log_prob(values)


def bayesian_network() -> Any:
    hidden = tfp.layers.DenseFlipout(4, activation="relu")
    return keras.Sequential([keras.Input((3,)), hidden, keras.layers.Dense(1)])


def normal_regression() -> Any:
    parameters = keras.layers.Dense(tfp.layers.IndependentNormal.params_size(1))
    head = tfp.layers.IndependentNormal(1, convert_to_tensor_fn="mean")
    model = keras.Sequential([keras.Input((3,)), parameters, head])
    model.compile("adam", negative_log_likelihood)
    return model, _POINTS


def sampled_mixture() -> Any:
    parameters = keras.layers.Dense(tfp.layers.MixtureNormal.params_size(2, [1]))
    return keras.Sequential([keras.Input((3,)), parameters, tfp.layers.MixtureNormal(2, [1])])


class Flow(tf.Module):
    """The log density of a normalising flow."""

    def __init__(self) -> None:
        super().__init__()
        self.network = tfp.bijectors.AutoregressiveNetwork(2, event_shape=[3], hidden_units=[8])
        scale = tfp.util.TransformedVariable(tf.ones(3), tfp.bijectors.Softplus())
        self.distribution = tfp.distributions.TransformedDistribution(
            tfp.distributions.MultivariateNormalDiag(tf.Variable(tf.zeros(3)), scale),
            tfp.bijectors.MaskedAutoregressiveFlow(self.network),
        )

    @tf.function(input_signature=[tf.TensorSpec([None, 3])])
    def __call__(self, points: Any) -> Any:
        return self.distribution.log_prob(points)


def flow() -> Any:
    return Flow(), _POINTS


MODELS = {
    "tfp.DenseFlipout": Example(
        bayesian_network,
        {"random_outputs": True, "custom_objects": {"DenseFlipout": tfp.layers.DenseFlipout}},
    ),
    "tfp.IndependentNormal": Example(normal_regression, {"targets": _POINTS[:, :1]}),
    "tfp.MixtureNormal": Example(sampled_mixture, {"random_outputs": True}),
    # A `tf.Module` has no Keras file, and keeps its weights in a checkpoint.
    "tfp.MaskedAutoregressiveFlow": Example(
        flow, {"formats": ["checkpoint", "saved_model", "frozen"]}
    ),
}
