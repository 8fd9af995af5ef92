"""Losses, metrics, optimizers and the like, which a Keras file holds as a config alone.

Such an object is checked by rebuilding it from its config, and running the same probes on both.
"""

from __future__ import annotations

import functools
import inspect
import json
from typing import Any, Callable, Iterator, Mapping

import numpy as np
import tensorflow as tf

from ... import internals, versions
from ...bundle.tree import Tree
from ...errors import blame
from .. import limits, objects, tensors
from ..state.globals import reseed
from ..state.snapshot import Snapshot

#: The steps at which a learning rate schedule is probed.
_SCHEDULE_STEPS = (0, 1, 3, 10, 100, 1000, 10_000, 1_000_000)
#: An attribute that is larger than this is not taken for a number of classes.
_MOST_CLASSES = 1000

#: Calls the object with inputs that are usual for its kind, and returns the result.
Probe = Callable[[Any], Tree]


def is_configured(candidate: object) -> bool:
    """Whether a Keras file would hold this object as a config alone."""
    return objects.is_a(candidate, *internals.CONFIGURED)


def to_json(source: object) -> str:
    """Returns the object's config as the JSON that a Keras file would hold."""
    keras = versions.keras_api(versions.keras_flavour(source))
    config = keras.utils.serialize_keras_object(source)
    # Before the `.keras` archive, NumPy's values became Python's only as the file was written.
    encoder = None if versions.has_keras_archive() else internals.JSON_VALUE.load()
    return str(blame.call(json.dumps, config, default=encoder))


def from_json(source: object, text: str, custom_objects: Mapping[str, Any]) -> Any:
    """Rebuilds the object from the JSON that `saved` returned for it."""
    keras = versions.keras_api(versions.keras_flavour(source))
    known_objects = _project_definitions(source)
    known_objects[type(source).__name__] = type(source)
    known_objects.update(custom_objects)
    with keras.utils.custom_object_scope(known_objects):
        deserialize = keras.utils.deserialize_keras_object
        return limits.call(deserialize, json.loads(text), custom_objects=known_objects)


def _project_definitions(source: object) -> dict[str, Any]:
    """Returns the project's classes and functions that the object is made of, by name."""
    parts = objects.reachable(source)
    definitions: list[Any] = [type(part) for part in parts]
    for part in parts:
        definitions += [value for value in objects.contents(part) if inspect.isfunction(value)]
    by_name = {}
    for definition in definitions:
        if blame.is_project_code(definition):
            by_name[definition.__name__] = definition
    return by_name


def run_probe(source: object, probe: Probe) -> Tree:
    """Runs a probe on the object, and restores the object's state.

    Returns the result as a plain tree, or None if the object does not take such inputs.
    """
    with Snapshot(objects.reachable(source)):
        try:
            reseed(1)
            return tensors.to_plain(limits.call(probe, source))
        except limits.Stopped:
            raise
        except Exception as error:
            blame.raise_interrupt_within(error)
            return None


def probes(source: object) -> Iterator[tuple[str, Probe]]:
    """Yields the probes for an object, each after a description of its result.

    An optimizer has none, since a step would build it.
    """
    rng = np.random.default_rng(0)
    weights = rng.normal(0, 3, (6, 4)).astype("float32")
    if objects.is_a(source, "LearningRateSchedule"):
        for step in _SCHEDULE_STEPS:
            yield f"the rate at step {step}", _probe_with(tf.constant(float(step)))
    elif objects.is_a(source, "Initializer"):
        for shape in ((4, 4), (3, 3, 2, 4), (4,)):
            yield f"a weight of shape {shape}", _probe_with(shape, "float32")
    elif objects.is_a(source, "Regularizer", "Constraint"):
        yield "its result for a 6 by 4 weight", _probe_with(tf.constant(weights))
    elif objects.is_a(source, "Loss", "Metric"):
        for class_count in _class_counts(source):
            for name, batch in _labels_and_predictions(rng, class_count).items():
                yield f"its result for {name}", functools.partial(_score, batch=batch)


def _class_counts(source: object) -> list[int]:
    """Returns the numbers of classes to try a loss or a metric with.

    Any of its attributes may fix that number, by its value or by its length.
    """
    counts = [4]
    for value in vars(source).values():
        size = len(value) if isinstance(value, (list, tuple)) else getattr(value, "size", value)
        if type(size) is int and 1 < size <= _MOST_CLASSES and size not in counts:
            counts.append(size)
    return counts


def _labels_and_predictions(
    rng: np.random.Generator, class_count: int
) -> dict[str, tuple[np.ndarray, np.ndarray]]:
    """Returns a batch of `y_true` and `y_pred` for each usual kind of label."""
    numbers = rng.normal(0, 3, (6, class_count)).astype("float32")
    labels = rng.integers(class_count, size=6)
    probabilities = np.exp(numbers / 3) / np.exp(numbers / 3).sum(1, keepdims=True)
    return {
        "one-hot labels": (np.eye(class_count, dtype="float32")[labels], probabilities),
        "class numbers": (labels.astype("int32"), probabilities),
        "real numbers": (numbers[::-1].copy(), numbers),
    }


def _probe_with(*arguments: object) -> Probe:
    return lambda source: source(*arguments)


def _score(source: Any, batch: tuple[np.ndarray, np.ndarray]) -> Tree:
    if objects.is_a(source, "Metric"):
        reset = getattr(source, "reset_state", None) or source.reset_states
        reset()
    labels, predictions = batch
    return source(tf.constant(labels), tf.constant(predictions))
