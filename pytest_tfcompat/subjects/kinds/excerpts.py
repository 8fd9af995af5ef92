"""Makes a model of some of a model's layers, fed with what they received inside the whole.

Experiments run a round trip on such an excerpt, to find the layer that is at fault.
"""

from __future__ import annotations

import contextlib
import functools
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Callable, Iterator
from unittest import mock

import tensorflow as tf

from ...bundle import tree
from ...bundle.observation import FIRST, LONGER, OTHER_BATCH
from ...bundle.ports import tensors_of
from ...bundle.tree import Tree
from ...errors import blame
from .. import layers, tensors, tracing
from ..base import Subject
from ..call import CallArguments
from ..original import Original
from ..tensors import Declared
from .keras_model import KerasModel
from .module import TracedFunction

if TYPE_CHECKING:
    import keras

#: The limit for the recorded inputs of all layers together. Once it is reached, later layers get
#: no values, and so cannot be tried alone.
_MOST_BYTES = 2**29


@dataclass(eq=False)
class RecordedCall:
    """The arguments that a layer or module received the first time that it ran in a call."""

    part: keras.Layer | tf.Module
    #: The arguments, as plain arrays and constants. None if they are too large to keep.
    given: CallArguments | None
    #: A spec for each tensor among them, in which the axes that vary between calls are free.
    specs: list[Declared] = field(default_factory=list)

    @property
    def arrays(self) -> list[Any]:
        """The arguments that are not constants."""
        return tensors_of(self.given)


class _CallCutShort(BaseException):
    """Ends a model's call early, and carries the outputs of the last layer that ran.

    It is a `BaseException`, which Keras lets pass. Keras would rewrap an `Exception`.
    """


def record_calls(original: Original, parts: list[Any], call: str | None) -> list[RecordedCall]:
    """Records the arguments of each part that the named call reaches, by default the first call.

    The taps are in the order in which the parts finish.
    """
    calls = dict(original.calls())
    inputs = calls.get(call or FIRST, original.inputs)
    taps_by_id: dict[int, RecordedCall] = {}
    total_bytes = 0
    for part, arguments in _record_arguments(original, parts, inputs):
        # An argument can be any object. A part with one that is no tensor or constant is left out.
        with contextlib.suppress(Exception):
            specs = [Declared(tensor) for tensor in tensors_of(arguments)]
            total_bytes += sum(_size_in_bytes(spec) for spec in specs)
            given = None
            if total_bytes <= _MOST_BYTES:
                given = tree.map_leaves(_to_plain, arguments)
            taps_by_id[id(part)] = RecordedCall(part, given, specs)

    for name in (FIRST, OTHER_BATCH, LONGER):
        if name not in calls:
            continue
        for part, arguments in _record_arguments(original, parts, calls[name]):
            if id(part) in taps_by_id:
                _free_differing_axes(taps_by_id[id(part)], arguments)
    return list(taps_by_id.values())


def _free_differing_axes(tap: RecordedCall, other_arguments: CallArguments) -> None:
    for spec, tensor in zip(tap.specs, tensors_of(other_arguments)):
        spec.shape = tensors.common_shape(spec.shape or (), Declared(tensor).shape or ())


def side_by_side(original: Original, chosen: list[RecordedCall]) -> Original:
    """Returns a model that takes the tensors of all these layers, and returns all their outputs."""

    def run(calls: list[CallArguments]) -> Tree:
        return [blame.call(tap.part, *call.args, **call.kwargs) for tap, call in zip(chosen, calls)]

    return _excerpt(original, chosen, run)


def cut_after(original: Original, whole: RecordedCall, last: keras.Layer) -> Original:
    """Returns a model that runs `whole` as far as its sublayer `last`, and returns that output."""

    def stop(layer: keras.Layer, call: Callable[..., Tree], args: Tree, kwargs: Tree) -> Tree:
        raise _CallCutShort(call(*args, **kwargs))

    def run(calls: list[CallArguments]) -> Tree:
        try:
            with layers.intercepting([last], stop):
                return blame.call(whole.part, *calls[0].args, **calls[0].kwargs)
        except _CallCutShort as cut:
            return cut.args[0]

    return _excerpt(original, [whole], run)


def _excerpt(
    original: Original, chosen: list[RecordedCall], run: Callable[[list[CallArguments]], Tree]
) -> Original:
    """Returns a model that nests its flat inputs into one call for each tap, and runs those."""

    @tf.autograph.experimental.do_not_convert
    def nest(flat: Tree) -> list[CallArguments]:
        remaining = iter(tensors_of(flat))

        def fill(leaf: object) -> object:
            return leaf if tree.is_constant(leaf) else next(remaining)

        return [tree.map_leaves(fill, tap.given) for tap in chosen]

    @tf.autograph.experimental.do_not_convert
    def unnest(outputs: Tree) -> Tree:
        return unwrap_single(tensors_of(outputs))

    parts = [tap.part for tap in chosen]
    subject = _subject_around(original.subject, parts, lambda flat: unnest(run(nest(flat))))
    arrays = []
    specs = []
    for tap in chosen:
        arrays += tap.arrays
        specs += tap.specs
    return Original(
        subject,
        unwrap_single(arrays),
        signature=unwrap_single(specs),
        read=original.read,
        state=original.state,
        start=original.start,
    )


def _subject_around(whole: Subject, parts: list[Any], run: Callable[[Tree], Tree]) -> Subject:
    """Returns a subject whose call is `run`, and which holds these parts of the whole model.

    The layers of a Keras model go into a layer, so that Keras's own export saves them.
    """
    if not isinstance(whole, KerasModel):
        function = TracedFunction(tf.function(run))
        function.parts = whole.parts  # type: ignore[method-assign]
        return function

    class Excerpt(whole.keras.layers.Layer):  # type: ignore[name-defined]
        def call(self, flat: Tree) -> Tree:
            return run(flat)

    excerpt = Excerpt(autocast=False)
    excerpt.parts = [part for part in parts if layers.is_layer(part)]
    return KerasModel(excerpt)


def _record_arguments(
    original: Original, parts: list[Any], inputs: Tree
) -> list[tuple[Any, CallArguments]]:
    """Calls the model, and returns each part that ran with the arguments of its first run."""
    finished: dict[int, tuple[Any, CallArguments]] = {}

    def record(part: object, call: Callable[..., Tree], args: Tree, kwargs: Tree) -> Tree:
        outputs = call(*args, **kwargs)
        finished.setdefault(id(part), (part, CallArguments(args, _explicit_keywords(kwargs))))
        return outputs

    with blame.ignoring_model_errors(), _intercepting(parts, record), tracing.eagerly():
        original.subject.invoke(original.subject.arguments(inputs))
    original.restore()
    return list(finished.values())


def _explicit_keywords(kwargs: dict[str, Tree]) -> dict[str, Tree]:
    """Drops empty masks and `training=False`, which Keras passes by itself, and will again."""
    explicit = {}
    for name, value in kwargs.items():
        if all(leaf is None for _, leaf in tree.leaves(value)):
            continue
        if name == "training" and value is not True:
            continue
        explicit[name] = value
    return explicit


@contextlib.contextmanager
def _intercepting(parts: list[Any], around: Callable[..., Tree]) -> Iterator[None]:
    """Does `layers.intercepting`, and also intercepts each `tf.Module` among the parts.

    A module is called through the `__call__` of its class, so that is what gets patched.
    """
    modules = [part for part in parts if not hasattr(part, "call") and callable(part)]

    def replacement(class_call: Any) -> Callable[..., Tree]:
        def intercepted(*all_args: Any, **kwargs: Any) -> Tree:
            module, args = all_args[0], all_args[1:]
            call = functools.partial(blame.call, class_call.__get__(module, type(module)))
            if any(module is chosen for chosen in modules):
                return around(module, call, args, kwargs)
            return call(*args, **kwargs)

        return intercepted

    module_classes = {type(module) for module in modules if "__call__" in vars(type(module))}
    with contextlib.ExitStack() as undo:
        for module_class in module_classes:
            intercepted_call = replacement(vars(module_class)["__call__"])
            undo.enter_context(mock.patch.object(module_class, "__call__", intercepted_call))
        with layers.intercepting([part for part in parts if hasattr(part, "call")], around):
            yield


def unwrap_single(items: list[Any]) -> Tree:
    """Returns the only element of a list of one, and any other list as it is.

    Keras unwraps a list of one at some points and not at others, so it is never given such a list.
    """
    return items[0] if len(items) == 1 else items


def _to_plain(leaf: object) -> object:
    return leaf if tree.is_constant(leaf) else tensors.to_plain(leaf)


def _size_in_bytes(spec: Declared) -> int:
    size = spec.dtype.size
    for length in spec.shape or ():
        size *= length or 1
    return size
