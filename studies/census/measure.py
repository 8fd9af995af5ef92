"""Runs the trials on the Keras of this process."""

from __future__ import annotations

import inspect
import re
from typing import Any, Dict

import keras
import numpy as np
import tensorflow as tf

from . import layers, names, tensors
from .trial import Inner, Trial, noise

#: By names such as `output 0`, `mask 0`, `penalty`, `weight 1` and `updated weight 1`.
Arrays = Dict[str, np.ndarray]


def run(trial: Trial, earlier: Arrays | None = None) -> Arrays:
    """A layer gets the weights in `earlier`, or else drawn ones."""
    member = names.find(trial.subject)
    arguments = {name: _made(value) for name, value in trial.arguments.items()}
    if not inspect.isclass(member):
        inputs = _inputs(trial)
        given = [inputs] if trial.subject.startswith("layers.") else inputs
        return _outputs(member(*given, **arguments))
    instance = member(**arguments)
    if trial.subject.startswith("losses."):
        return _outputs(instance(*_inputs(trial), **_call_arguments(trial)))
    return _of_layer(trial, instance, earlier)


def error_text(error: Exception) -> str:
    text = " ".join(re.sub(r"\x1b\[\d+m", "", str(error)).split())
    return f"{type(error).__name__}: {text[:300]}"


def _of_layer(trial: Trial, layer: Any, earlier: Arrays | None) -> Arrays:
    name = trial.subject.partition(".")[2]
    if name.endswith(("Cell", "Cells")):
        layer = keras.layers.RNN(layer, return_sequences=True)
    if trial.adapts:
        layer.adapt(_inputs(trial)[0])

    def call() -> Any:
        inputs = _inputs(trial)
        return layer(*([inputs] if layers.takes_a_list(name) else inputs), **_call_arguments(trial))

    call()  # Builds the weights.
    # What `adapt()` learns is part of what is compared, so those weights stay as they are.
    weights = [] if trial.adapts else [one for one in layer.weights if _is_float(one)]
    found = _fill(weights, earlier or {}, trial.subject)
    if getattr(layer, "stateful", False):
        # The second call after a reset shows whether the state is carried over.
        layer.reset_states()
        call()
    found.update(_outputs(call()))
    found["penalty"] = np.float32(sum(float(one) for one in layer.losses))
    by_shape = sorted(weights, key=lambda one: tuple(one.shape))
    for index, weight in enumerate(by_shape) if trial.call.get("training") else ():
        found[f"updated weight {index}"] = np.array(weight.numpy())
    return found


def _is_float(weight: Any) -> bool:
    return "float" in str(getattr(weight, "dtype", ""))


def _fill(weights: list[Any], stored: Arrays, subject: str) -> Arrays:
    """Each weight takes the next stored one of its shape, so that another order shows as such."""
    left = [one for key, one in stored.items() if key.startswith("weight")]
    found = {}
    for index, weight in enumerate(weights):
        shape = tuple(weight.shape)
        fitting = next((at for at, one in enumerate(left) if one.shape == shape), None)
        value = 0.5 * noise(shape, (subject, index)) if fitting is None else left.pop(fitting)
        if fitting is None and ("variance" in weight.name or "stddev" in weight.name):
            value = 0.2 + abs(value)
        found[f"weight {index}"] = np.asarray(value, "float32")
        weight.assign(found[f"weight {index}"])
    return found


def _made(value: Any) -> Any:
    if isinstance(value, Inner):
        return getattr(keras.layers, value.name)(**value.arguments)
    return [_made(one) for one in value] if isinstance(value, list) else value


def _inputs(trial: Trial) -> list[Any]:
    inputs = [tensors.from_array(one) for one in trial.inputs]
    for tensor, mask in zip(inputs, trial.masks):
        if mask is not None:
            tensors.set_mask(tensor, tensors.from_array(mask))
    return inputs


def _call_arguments(trial: Trial) -> dict[str, Any]:
    return tf.nest.map_structure(
        lambda one: tensors.from_array(one) if isinstance(one, np.ndarray) else one, trial.call
    )


def _outputs(outputs: Any) -> Arrays:
    found = {}
    for index, output in enumerate(tf.nest.flatten(outputs)):
        mask = tensors.mask_of(output)
        if mask is not None:
            found[f"mask {index}"] = tensors.to_array(mask)
        kind = "output"
        if isinstance(output, tf.SparseTensor):
            kind, output = "sparse output", tf.sparse.to_dense(tf.sparse.reorder(output))
        elif type(output).__name__ == "BCOO":  # JAX's sparse tensor.
            kind, output = "sparse output", output.todense()
        elif isinstance(output, tf.RaggedTensor):
            kind, output = "ragged output", output.to_tensor()
        array = tensors.to_array(output)
        found[f"{kind} {index}"] = array.astype(bytes) if array.dtype == object else array
    return found
