"""A tiny model around one layer, or compiled with one loss, metric or optimizer."""

from __future__ import annotations

from functools import partial
from typing import Any, NamedTuple, Sequence

import numpy as np
import tensorflow as tf

from studies.sweep import layers as swept

from .built_ins import BuiltIn

keras = tf.keras

_ROWS, _CLASSES = 8, 3
_REQUIRED = {
    **swept._REQUIRED,
    **dict.fromkeys(("precision", "recall", "sensitivity", "specificity"), 0.6),
    "cell": partial(keras.layers.GRUCell, 3),
    "cells": partial(lambda: [keras.layers.GRUCell(3), keras.layers.GRUCell(2)]),
    "fn": keras.losses.huber,
    "inner_optimizer": partial(keras.optimizers.SGD, 0.1),
    "layer": partial(keras.layers.Dense, 3),
    "layers": partial(lambda: [keras.layers.Rescaling(2.0)]),
    "num_classes": _CLASSES,
    "target_class_ids": [0, 1],
}
_OWN_ARGUMENTS = {
    **swept._OWN_ARGUMENTS,
    "Bidirectional": {"layer": partial(keras.layers.GRU, 3)},
    # Ftrl's first step replaces the weights by multiples of its rate, by default with nearly zero.
    "Ftrl": {"learning_rate": 5.0},
}
#: By warning, the argument that makes it true.
_DUE = {"one-batch-size": "stateful", "state-not-saved": "stateful", "weights-merged": "lora_rank"}
_IMAGE_LAYERS = ("AugMix", "Equalization", "RandAugment")
_SPARSE_LABELS = ("Sparse", "Circle", "CTC", "CategoricalGeneralized", "IoU", "MeanIoU")


class Host(NamedTuple):
    model: Any
    #: The layer, loss, metric or optimizer that the model is there for.
    part: Any
    #: An ordinary batch.
    batch: Any
    #: The plugin's options. It makes its own inputs unless they are among these.
    options: dict[str, Any]
    #: The ids of the warnings that it gets with nothing lost.
    due: Sequence[str] = ()


def usual_arguments(built_in: BuiltIn) -> dict[str, Any]:
    required = {name: _REQUIRED[name] for name in built_in.required() if name in _REQUIRED}
    return {**required, **_OWN_ARGUMENTS.get(built_in.name, {})}


def build(built_in: BuiltIn, subclass: type, changes: dict[str, Any]) -> Host:
    given = {**usual_arguments(built_in), **changes}
    arguments = {name: one() if isinstance(one, partial) else one for name, one in given.items()}
    keras.utils.set_random_seed(0)
    make = _around if built_in.kind == "layers" else _compiled
    return make(built_in, subclass(**arguments), arguments)


def exercise(host: Host) -> None:
    """Raises if the model does not work even before it is saved."""
    host.model(host.batch, training=False)
    if "targets" in host.options:
        host.model.train_step((tf.constant(host.batch), tf.constant(host.options["targets"])))


def _around(built_in: BuiltIn, layer: Any, arguments: dict[str, Any]) -> Host:
    name = built_in.name
    count = 2 if name in swept._TAKE_A_LIST + swept._TAKE_TWO else 1
    shape = swept._IMAGE if name in _IMAGE_LAYERS else swept._shape(name)
    is_inverse = name == "StringLookup" and arguments.get("invert")
    takes_ids, takes_text = name in swept._TAKE_IDS or is_inverse, name in swept._TAKE_TEXT
    dtype = "int32" if takes_ids else "string" if takes_text else "float32"
    rows = _ROWS if arguments.get("stateful") else None
    batches = [_batch(shape, dtype, seed) for seed in range(count)]
    if name == "Discretization" and arguments.get("num_bins"):
        layer.adapt(batches[0])
    inputs = [keras.Input(shape, batch_size=rows, dtype=dtype) for _ in range(count)]
    called = keras.layers.RNN(layer) if name.endswith(("Cell", "Cells")) else layer
    outputs = called(inputs) if name in swept._TAKE_A_LIST else called(*inputs)
    model = keras.Model(inputs if count > 1 else inputs[0], outputs)
    batch = batches if count > 1 else batches[0]
    # Generated inputs would all be unknown to a lookup.
    options = {"inputs": batch} if "vocabulary" in arguments else {}
    return Host(model, layer, batch, options, [id for id in _DUE if arguments.get(_DUE[id])])


def _batch(shape: tuple[int, ...], dtype: str, seed: int) -> Any:
    random, size = np.random.RandomState(seed), (_ROWS, *shape)
    if dtype == "string":
        return tf.constant(random.choice(["alpha", "delta", "Alpha, beta", "gamma delta"], size))
    return tf.constant(
        random.randint(6, size=size) if dtype == "int32" else random.rand(*size), dtype
    )


def _compiled(built_in: BuiltIn, part: Any, arguments: dict[str, Any]) -> Host:
    name = built_in.name
    shape = (_CLASSES, 4) if "axis" in arguments or name == "CTC" else (4,)
    activation = None if arguments.get("from_logits") else "softmax"
    inputs = keras.Input(shape)
    hidden = keras.layers.Dense(4, activation="tanh", name="hidden")(inputs)
    model = keras.Model(inputs, keras.layers.Dense(_CLASSES, activation=activation)(hidden))
    labels = np.random.RandomState(0).randint(_CLASSES, size=(_ROWS, *shape[:-1]))
    is_sparse = name.startswith(_SPARSE_LABELS) and arguments.get("sparse_y_true", True)
    targets = labels if is_sparse else np.eye(_CLASSES)[labels]
    if name == "CTC":
        targets = 1 + labels[:, :1] % 2  # Class 0 is the blank.
    if name == "MeanAbsolutePercentageError":
        targets = targets + 1  # It divides by them, and one step would saturate the model.
    loss = "sparse_categorical_crossentropy" if is_sparse else "mean_squared_error"
    if name.endswith("IoU") and is_sparse and arguments.get("sparse_y_pred", True):
        targets, loss = np.eye(_CLASSES)[labels], "mean_squared_error"
    parts = {"optimizers": {"optimizer": part}, "losses": {"loss": part}}
    chosen = parts.get(built_in.kind, {"metrics": [part]})
    model.compile(**{"optimizer": "sgd", "loss": loss, **chosen})
    batch = _batch(shape, "float32", 0).numpy()
    return Host(model, part, batch, {"inputs": batch, "targets": targets.astype("float32")})
