"""Losses, metrics, optimizers and the like, which a Keras file holds as a config alone."""

from __future__ import annotations

import functools
import inspect
import json
from typing import Any, Callable, Iterator, Mapping

import numpy as np
import tensorflow as tf

from ... import internals, versions
from ...errors import blame
from .. import limits, objects, tensors
from ..state.globals import reseed
from ..state.snapshot import Snapshot

_STEPS = (0, 1, 3, 10, 100, 1000, 10_000, 1_000_000)
_MOST_CLASSES = 1000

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
    parts = objects.reachable(source)
    functions = filter(inspect.isfunction, (x for one in parts for x in objects.contents(one)))
    held: list[Any] = [*map(type, parts), *functions]
    known = {one.__name__: one for one in held if blame.is_project_code(one)}
    known = {**known, type(source).__name__: type(source), **custom_objects}
    with keras.utils.custom_object_scope(known):
        deserialize = keras.utils.deserialize_keras_object
        return limits.call(deserialize, json.loads(text), custom_objects=known)


def answer(source: Any, probe: Probe) -> Any:
    """None if the object does not take such inputs. Its state stays as it was."""
    with Snapshot(objects.reachable(source)):
        try:
            reseed(1)
            return tensors.to_plain(limits.call(probe, source))
        except limits.Stopped:
            raise
        except Exception as error:
            blame.raise_interrupt_within(error)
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
        for width in _widths(source):
            for name, batch in _batches(rng, width).items():
                yield f"its result for {name}", functools.partial(_score, batch=batch)


def _widths(source: Any) -> list[int]:
    """An attribute may fix the number of classes, by its value or by its length."""
    held = vars(source).values()
    sizes = (
        len(one) if isinstance(one, (list, tuple)) else getattr(one, "size", one) for one in held
    )
    counts = (one for one in sizes if type(one) is int and 1 < one <= _MOST_CLASSES)
    return list(dict.fromkeys([4, *counts]))


def _batches(rng: Any, width: int) -> dict[str, tuple[Any, Any]]:
    numbers, labels = rng.normal(0, 3, (6, width)).astype("float32"), rng.integers(width, size=6)
    shares = np.exp(numbers / 3) / np.exp(numbers / 3).sum(1, keepdims=True)
    return {
        "one-hot labels": (np.eye(width, dtype="float32")[labels], shares),
        "class numbers": (labels.astype("int32"), shares),
        "real numbers": (numbers[::-1].copy(), numbers),
    }


def _called_with(*arguments: Any) -> Probe:
    return lambda source: source(*arguments)


def _score(source: Any, batch: tuple[Any, Any]) -> Any:
    if objects.is_a(source, "Metric"):
        (getattr(source, "reset_state", None) or source.reset_states)()
    return source(*map(tf.constant, batch))
