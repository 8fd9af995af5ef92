"""Replays a model's calls, and notes a sample of what went into and came out of each layer."""

from __future__ import annotations

import contextlib
import functools
from typing import Callable, Iterator

import numpy as np
import tensorflow as tf

from ... import compare, internals
from ...bundle import tree
from ...bundle.description import Layer, LayerCall, Sample
from ...bundle.observation import FIRST, NamedCall
from ...bundle.tree import Tree
from ...errors import blame, secrets
from .. import backends, layers, tensors, tracing
from ..base import Subject
from ..state.snapshot import Snapshot
from . import privacy, walk

#: How many of a tensor's values a sample holds.
_SAMPLE_SIZE = 48


def replay(subject: Subject, described: list[Layer], calls: list[NamedCall]) -> None:
    if not described:
        return
    with _from_the_start(subject):
        for name, inputs in calls:
            for layer, call in _sample_layers(subject, described, subject.invoke, inputs):
                if name == FIRST:
                    layer.call = call
                else:
                    layer.later_calls[name] = call


def replay_as_exported(subject: Subject, described: list[Layer], inputs: Tree) -> None:
    """An export calls a Keras model with no `training` argument."""
    if not described or not subject.is_keras or subject.in_graph_mode:
        return
    bare_call = functools.partial(subject.apply, subject.model)
    with _from_the_start(subject):
        for layer, call in _sample_layers(subject, described, bare_call, inputs):
            layer.by_default = call


@contextlib.contextmanager
def _from_the_start(subject: Subject) -> Iterator[None]:
    before = Snapshot.take(subject)
    subject.reset_recurrent_state()
    try:
        yield
    finally:
        before.restore_contents()


def _sample_layers(
    subject: Subject, described: list[Layer], invoke: Callable[[Tree], Tree], inputs: Tree
) -> list[tuple[Layer, LayerCall]]:
    """Each layer's first call within one call of the model, as far as that gets."""
    parts = list(walk.parts_by_key(subject.model).values())
    calls_by_id: dict[int, LayerCall] = {}
    outputs_by_id: dict[int, Tree] = {}

    def note(part: object, call: Callable[..., Tree], args: Tree, kwargs: Tree) -> Tree:
        outputs = call(*args, **kwargs)
        outputs_by_id.setdefault(id(part), outputs)
        if id(part) not in calls_by_id:
            with contextlib.suppress(Exception):  # A symbolic tensor has no values to sample.
                calls_by_id[id(part)] = _describe_call(len(calls_by_id), args, kwargs, outputs)
        return outputs

    watched = filter(layers.is_layer, parts)
    with blame.ignoring_model_errors(), layers.intercepting(watched, note), tracing.eagerly():
        invoke(subject.arguments(inputs))

    sampled = []
    for part, layer in zip(parts, described):
        # Keras sets the mask after the layer's `call` has returned.
        outputs = tf.nest.flatten(outputs_by_id.get(id(part)))
        if any(internals.MASK.get(output) is not None for output in outputs):
            layer.passes_mask = True
        if layers.is_layer(part):
            with contextlib.suppress(Exception):
                layer.losses = len(part.losses)
        if id(part) in calls_by_id:
            sampled.append((layer, calls_by_id[id(part)]))
    return sampled


def _describe_call(order: int, args: Tree, kwargs: dict[str, Tree], outputs: Tree) -> LayerCall:
    return LayerCall(
        order,
        input=_samples([args, kwargs]),
        output=_samples(outputs),
        options=_options(kwargs) or None,
        nesting=tree.nesting(args[0]) if args else None,
        objects=_types_of_objects([args, kwargs]) or None,
    )


def _options(kwargs: dict[str, Tree]) -> dict[str, str]:
    """Keras adds `training` and the other masks itself, and each version in its own way."""
    options = {}
    for name, value in kwargs.items():
        if name != "training" and isinstance(value, (int, float, str)) and value:
            options[name] = secrets.without_digests(repr(privacy.masked(value, ())))
    if kwargs.get("attention_mask") is not None:
        options["attention_mask"] = "given"
    return options


def _types_of_objects(arguments: Tree) -> list[str]:
    """For the arguments that are neither tensors nor plain data."""
    names = set()
    for _, leaf in tree.leaves(arguments):
        if not tree.is_constant(leaf) and not hasattr(leaf, "dtype"):
            names.add(type(leaf).__name__)
    return sorted(names)


def _samples(values: Tree) -> list[Sample]:
    samples = []
    for leaf in tf.nest.flatten(values, expand_composites=True):
        if isinstance(leaf, (tf.Tensor, np.ndarray)) or backends.is_tensor(leaf):
            array = tensors.to_array(leaf)
            samples.append(Sample(array.dtype.name, list(array.shape), _sample_values(array)))
    return samples


def _sample_values(array: np.ndarray) -> list[float]:
    """Some evenly spaced values, and the mean size of all. Strings become one number."""
    if array.dtype == object:
        return [int(compare.digest(array), 16) % 1009]
    flat = compare.widened(array).real.ravel()
    flat = np.where(np.isfinite(flat), flat, 0.0)
    picked = flat[np.linspace(0, flat.size - 1, min(flat.size, _SAMPLE_SIZE)).astype(int)]
    mean_size = np.abs(flat).mean() if flat.size else 0.0
    return [float(f"{number:.7g}") for number in [*picked, mean_size]]
