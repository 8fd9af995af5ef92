"""A sample of what went into and came out of each layer."""

from __future__ import annotations

import contextlib
import functools
from typing import Any, Iterator

import numpy as np
import tensorflow as tf

from .... import compare, internals
from ....bundle import tree
from ....bundle.evidence import Layer, LayerCall, Sample
from ....bundle.observation import FIRST, NamedCall
from ....errors import blame, secrets
from ... import backends, layers, tensors, tracing
from ...base import Subject
from ...state.snapshot import Snapshot
from .. import privacy
from . import structure

_SAMPLE = 48


def replay(subject: Subject, facts: list[Layer], calls: list[NamedCall]) -> None:
    with _from_the_start(subject):
        for name, inputs in calls if facts else ():
            for layer, sample in _sampled(subject, facts, subject.invoke, inputs):
                if name == FIRST:
                    layer.call = sample
                else:
                    layer.later_calls[name] = sample


def replay_as_exported(subject: Subject, facts: list[Layer], inputs: Any) -> None:
    """An export calls a Keras model with no `training` argument."""
    if facts and subject.is_keras and not subject.in_graph_mode:
        bare_call = functools.partial(subject.apply, subject.model)
        with _from_the_start(subject):
            for layer, sample in _sampled(subject, facts, bare_call, inputs):
                layer.by_default = sample


@contextlib.contextmanager
def _from_the_start(subject: Subject) -> Iterator[None]:
    before = Snapshot.of(subject)
    subject.reset_recurrent_state()
    try:
        yield
    finally:
        before.restore_contents()


def _sampled(
    subject: Subject, facts: list[Layer], invoke: Any, inputs: Any
) -> list[tuple[Layer, LayerCall]]:
    """Each layer's first call within one call of the model, as far as that gets."""
    parts = [part for _, part in structure.walk(subject)]
    finished: dict[int, LayerCall] = {}
    outputs_of: dict[int, Any] = {}

    def note(layer: Any, call: Any, *args: Any, **kwargs: Any) -> Any:
        outputs = call(*args, **kwargs)
        outputs_of.setdefault(id(layer), outputs)
        if id(layer) not in finished:
            # A symbolic tensor, for one, has no values to sample.
            with contextlib.suppress(Exception):
                finished[id(layer)] = _call(len(finished), args, kwargs, outputs)
        return outputs

    watched = filter(layers.is_layer, parts)
    with blame.ignoring_model_errors(), layers.intercepting(watched, note), tracing.eagerly():
        invoke(subject.arguments(inputs))
    for part, one in zip(parts, facts):
        # Keras sets the mask after the layer's `call` has returned.
        outputs = tf.nest.flatten(outputs_of.get(id(part)))
        one.passes_mask = one.passes_mask or any(map(_has_mask, outputs)) or None
        with contextlib.suppress(Exception):
            one.losses = len(part.losses) if layers.is_layer(part) else None
    return [(one, finished[id(part)]) for part, one in zip(parts, facts) if id(part) in finished]


def _call(order: int, args: Any, kwargs: dict[str, Any], outputs: Any) -> LayerCall:
    sides = _samples([args, kwargs]), _samples(outputs)
    nesting, objects = tree.nesting(args[0]) if args else None, _objects([args, kwargs]) or None
    return LayerCall(order, *sides, _options(kwargs) or None, nesting, objects)


def _options(kwargs: dict[str, Any]) -> dict[str, str]:
    """Keras adds `training` and the other masks itself, and each version in its own way."""
    plain = {name: one for name, one in kwargs.items() if isinstance(one, (int, float, str))}
    given = {name: privacy.masked(one, ()) for name, one in plain.items() if one}
    found = {name: secrets.without_digests(repr(one)) for name, one in given.items()}
    found.pop("training", None)
    return found if kwargs.get("attention_mask") is None else {**found, "attention_mask": "given"}


def _objects(arguments: Any) -> list[str]:
    leaves = (leaf for _, leaf in tree.leaves(arguments) if not tree.is_constant(leaf))
    return sorted({type(leaf).__name__ for leaf in leaves if not hasattr(leaf, "dtype")})


def _has_mask(output: Any) -> bool:
    return internals.MASK.get(output) is not None


def _samples(value: Any) -> list[Sample]:
    leaves = tf.nest.flatten(value, expand_composites=True)
    kinds = tf.Tensor, np.ndarray
    found = (one for one in leaves if isinstance(one, kinds) or backends.is_tensor(one))
    arrays = map(tensors.to_array, found)
    return [Sample(array.dtype.name, list(array.shape), _numbers(array)) for array in arrays]


def _numbers(array: np.ndarray) -> list[float]:
    if array.dtype == object:
        return [int(compare.digest(array), 16) % 1009]
    flat = compare.widened(array).real.ravel()
    flat = np.where(np.isfinite(flat), flat, 0.0)
    picked = flat[np.linspace(0, flat.size - 1, min(flat.size, _SAMPLE)).astype(int)]
    mean_size = np.abs(flat).mean() if flat.size else 0.0
    return [float(f"{number:.7g}") for number in [*picked, mean_size]]
