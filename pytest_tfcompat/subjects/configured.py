"""Losses, metrics, optimizers and the like, which a Keras file holds as a config alone."""

from __future__ import annotations

import contextlib
import functools
import json
from typing import Any, Callable, Iterator, Mapping

import numpy as np
import tensorflow as tf

from .. import internals, versions
from ..errors import blame
from . import objects, tensors
from .globals import reseed
from .variables import Values

_STEPS = (0, 1, 3, 10, 100, 1000, 10_000, 1_000_000)

#: Runs the object on inputs of a usual kind.
Probe = Callable[[Any], Any]


def is_configured(candidate: Any) -> bool:
    return objects.is_a(candidate, *internals.CONFIGURED)


def saved(source: Any) -> str:
    """The config as a Keras file holds it."""
    keras = versions.keras_api(versions.keras_flavour(source))
    config = keras.utils.serialize_keras_object(source)
    # Before the `.keras` archive, NumPy's values became Python's only as the file was written.
    encoder = None if versions.has_keras_archive() else internals.JSON_VALUE.load()
    return str(blame.call(json.dumps, config, default=encoder))


def loaded(source: Any, text: str, custom_objects: Mapping[str, Any]) -> Any:
    keras = versions.keras_api(versions.keras_flavour(source))
    held = {type(one).__name__: type(one) for one in objects.reachable(source)}
    known = {name: kind for name, kind in held.items() if blame.is_project_code(kind)}
    known = {**known, type(source).__name__: type(source), **custom_objects}
    with keras.utils.custom_object_scope(known):
        return keras.utils.deserialize_keras_object(json.loads(text), custom_objects=known)


def answer(source: Any, probe: Probe) -> Any:
    """None if the object does not take such inputs. Its state stays as it was."""
    parts = objects.reachable(source)
    attributes, values = objects.Attributes(parts), Values(objects.variables_of(parts))
    try:
        with contextlib.suppress(Exception):
            reseed(1)
            return tensors.to_plain(probe(source))
    finally:
        values.restore()
        attributes.restore()
    return None


def probes(source: Any) -> Iterator[tuple[str, Probe]]:
    """Each with the words that say what it gives. An optimizer has none: a step would build it."""
    rng = np.random.default_rng(0)
    weights = rng.normal(0, 3, (6, 4)).astype("float32")
    if objects.is_a(source, "LearningRateSchedule"):
        for step in _STEPS:
            yield f"the rate at step {step}", _called_with(tf.constant(float(step)))
    elif objects.is_a(source, "Initializer"):
        for shape in ((4, 4), (3, 3, 2, 4), (4,)):
            yield f"a weight of shape {shape}", _called_with(shape, "float32")
    elif objects.is_a(source, "Regularizer", "Constraint"):
        yield "its result for a 6 by 4 weight", _called_with(tf.constant(weights))
    elif objects.is_a(source, "Loss", "Metric"):
        shares = np.exp(weights / 3) / np.exp(weights / 3).sum(1, keepdims=True)
        labels = rng.integers(4, size=6)
        batches = {
            "one-hot labels": (np.eye(4, dtype="float32")[labels], shares),
            "class numbers": (labels.astype("int32"), shares),
            "real numbers": (weights[::-1].copy(), weights),
        }
        for name, batch in batches.items():
            yield f"its result for {name}", functools.partial(_score, batch=batch)


def _called_with(*arguments: Any) -> Probe:
    return lambda source: source(*arguments)


def _score(source: Any, batch: tuple[Any, Any]) -> Any:
    if objects.is_a(source, "Metric"):
        (getattr(source, "reset_state", None) or source.reset_states)()
    return source(*map(tf.constant, batch))
