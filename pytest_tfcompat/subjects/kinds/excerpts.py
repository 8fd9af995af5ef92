"""Some of a model's layers as a model of their own, fed with what they got inside the whole."""

from __future__ import annotations

import contextlib
import functools
from dataclasses import dataclass, field
from typing import Any, Callable, Iterator
from unittest import mock

import tensorflow as tf

from ...bundle import tree
from ...bundle.observation import FIRST, LONGER, OTHER_BATCH
from ...bundle.ports import tensors_of
from ...errors import blame
from .. import layers, tensors, tracing
from ..base import Subject
from ..call import CallArguments
from ..original import Original
from ..tensors import Declared
from .keras_model import KerasModel
from .module import TracedFunction

#: Of all layers' inputs together. Later layers get no values, and so cannot be tried alone.
_MOST_BYTES = 2**29


@dataclass(eq=False)
class Tap:
    """What one layer was given in its first turn of a call."""

    part: Any
    #: Plain arrays and constants. None if they are too large.
    given: CallArguments | None
    #: For each tensor among them, with those axes free that vary between calls.
    specs: list[Declared] = field(default_factory=list)

    @property
    def arrays(self) -> list[Any]:
        return tensors_of(self.given)


class _Cut(BaseException):
    """Ends a call early. Keras rewraps an `Exception`, and lets this pass."""


def taps(original: Original, parts: list[Any], call: str | None) -> list[Tap]:
    """For the parts that the named call reaches, in the order in which they finish."""
    calls, found, size = dict(original.calls()), {}, 0
    for part, given in _arguments(original, parts, calls.get(call or FIRST, original.inputs)):
        with contextlib.suppress(Exception):  # An argument can be any object.
            specs = [Declared(one) for one in tensors_of(given)]
            size += sum(one.dtype.size * _count(one) for one in specs)
            plain = tree.map_leaves(_plain, given) if size <= _MOST_BYTES else None
            found[id(part)] = Tap(part, plain, specs)
    for name in (one for one in (FIRST, OTHER_BATCH, LONGER) if one in calls):
        for part, given in _arguments(original, parts, calls[name]):
            specs = found[id(part)].specs if id(part) in found else []
            for spec, other in zip(specs, tensors_of(given)):
                sizes = zip(spec.shape or (), Declared(other).shape or ())
                spec.shape = tuple(one if one == size else None for one, size in sizes)
    return list(found.values())


def side_by_side(original: Original, chosen: list[Tap]) -> Original:
    """A model that takes the tensors of all these layers, and returns all their outputs."""

    def run(calls: list[CallArguments]) -> Any:
        return [blame.call(tap.part, *one.args, **one.kwargs) for tap, one in zip(chosen, calls)]

    return _model_of(original, chosen, run)


def cut_after(original: Original, whole: Tap, last: Any) -> Original:
    """A model that returns the outputs of one of its layers, and runs none after it."""

    def stop(layer: Any, call: Any, *args: Any, **kwargs: Any) -> Any:
        raise _Cut(call(*args, **kwargs))

    def run(calls: list[CallArguments]) -> Any:
        try:
            with layers.intercepting([last], stop):
                return blame.call(whole.part, *calls[0].args, **calls[0].kwargs)
        except _Cut as cut:
            return cut.args[0]

    return _model_of(original, [whole], run)


def _model_of(original: Original, chosen: list[Tap], run: Callable[..., Any]) -> Original:
    @tf.autograph.experimental.do_not_convert
    def nest(flat: Any) -> list[CallArguments]:
        rest = iter(tensors_of(flat))

        def fill(leaf: Any) -> Any:
            return leaf if tree.is_constant(leaf) else next(rest)

        return [tree.map_leaves(fill, tap.given) for tap in chosen]

    @tf.autograph.experimental.do_not_convert
    def unnest(outputs: Any) -> Any:
        return bare(tensors_of(outputs))

    parts = [tap.part for tap in chosen]
    subject = _holding(original.subject, parts, lambda flat: unnest(run(nest(flat))))
    inputs = bare([array for tap in chosen for array in tap.arrays])
    signature = bare([spec for tap in chosen for spec in tap.specs])
    shared = {name: getattr(original, name) for name in ("read", "state", "start")}
    return Original(subject, inputs, signature=signature, **shared)


def _holding(whole: Subject, parts: list[Any], run: Callable[[Any], Any]) -> Subject:
    """A Keras model's layers go into a layer, so that Keras's own export saves them."""
    if not isinstance(whole, KerasModel):
        function = TracedFunction(tf.function(run))
        function.parts = whole.parts  # type: ignore[method-assign]
        return function

    class Excerpt(whole.keras.layers.Layer):  # type: ignore[name-defined]
        def call(self, flat: Any) -> Any:
            return run(flat)

    excerpt = Excerpt(autocast=False)
    excerpt.parts = [part for part in parts if layers.is_layer(part)]
    return KerasModel(excerpt)


def _arguments(original: Original, parts: list[Any], inputs: Any) -> list[tuple[Any, Any]]:
    finished: dict[int, tuple[Any, CallArguments]] = {}

    def note(part: Any, call: Any, *args: Any, **kwargs: Any) -> Any:
        outputs = call(*args, **kwargs)
        # Keras passes empty masks and training=False by itself, and will again.
        own = {name: one for name, one in kwargs.items() if _is_given(one)}
        own = {name: one for name, one in own.items() if name != "training" or one is True}
        finished.setdefault(id(part), (part, CallArguments(args, own)))
        return outputs

    with blame.ignoring_model_errors(), _intercepting(parts, note), tracing.eagerly():
        original.subject.invoke(original.subject.arguments(inputs))
    original.put_back()
    return list(finished.values())


@contextlib.contextmanager
def _intercepting(parts: list[Any], around: Callable[..., Any]) -> Iterator[None]:
    """Also for a `tf.Module`, whose call is its class's."""
    modules = [part for part in parts if not hasattr(part, "call") and callable(part)]

    def replacement(call: Any) -> Any:
        def intercepted(module: Any, *args: Any, **kwargs: Any) -> Any:
            bound = functools.partial(blame.call, call.__get__(module, type(module)))
            is_chosen = any(module is one for one in modules)
            return around(module, bound, *args, **kwargs) if is_chosen else bound(*args, **kwargs)

        return intercepted

    with contextlib.ExitStack() as undo:
        for kind in {type(one) for one in modules if "__call__" in vars(type(one))}:
            hook = replacement(vars(kind)["__call__"])
            undo.enter_context(mock.patch.object(kind, "__call__", hook))
        with layers.intercepting([part for part in parts if hasattr(part, "call")], around):
            yield


def _is_given(value: Any) -> bool:
    return any(leaf is not None for _, leaf in tree.leaves(value))


def bare(items: list[Any]) -> Any:
    """Keras turns a list of one into its item at some points, and not at others."""
    return items[0] if len(items) == 1 else items


def _plain(leaf: Any) -> Any:
    return leaf if tree.is_constant(leaf) else tensors.to_plain(leaf)


def _count(spec: Declared) -> int:
    return functools.reduce(lambda product, size: product * (size or 1), spec.shape or (), 1)
