"""A layer that has replaced its own `call` with a plain function."""

from __future__ import annotations

import inspect
import types
from dataclasses import dataclass, replace
from typing import Any, Callable, Iterator

from ...errors import blame
from ...results import Site
from ...subjects.state.snapshot import Snapshot
from ..cause import Cause, Claim
from ..failure import Failure
from ..lab import Lab
from ..suspect import SaveSuspect

CALL_WRAPPED_ON_INSTANCE = Cause(
    "call-wrapped-on-instance",
    summary=(
        "A layer assigns a function to self.call. Keras 2 traces that with the signature of the"
        " method, self included, and so with the arguments out of place."
    ),
    fix="decorate call() in the class, with a wrapper that has the same arguments",
)


@dataclass(eq=False)
class WrappedCall(SaveSuspect):
    """`name` is the function's, with its module. `owner` is a class that has it."""

    kind = "wrapped-call"

    @classmethod
    def find(cls, lab: Lab) -> Iterator[SaveSuspect]:
        layers = _layers_with_own_call(lab) if lab.failure.stage == "save" else []
        if layers:
            # `functools.wraps` has overwritten the function's own name and module.
            function = layers[0].call
            name = f"{function.__globals__['__name__']}.{function.__code__.co_name}"
            yield cls(name, type(layers[0]).__name__)

    def ends_failure(self, lab: Lab) -> bool:
        original = lab.original
        original.restore()
        try:
            for layer in _layers_with_own_call(lab):
                vars(layer)["call"] = _as_method(layer)
            # Saving starts from the snapshot, so that must have the change too.
            changed = replace(original, start=Snapshot.take(original.subject))
            return lab.round_trip(changed, lab.format, lab.bundle).stage != "save"
        finally:
            original.restore()

    def change(self) -> str:
        return "that function is called from a method"

    def explain(self, failure: Failure) -> Claim:
        effect = "to which saving passes the arguments as to a method"
        text = f"{self.owner} has replaced its call() with the function {self.name}, {effect}"
        return CALL_WRAPPED_ON_INSTANCE.claim(text).at(Site("", self.name))


def _layers_with_own_call(lab: Lab) -> list[Any]:
    layers = []
    for layer in lab.original.subject.layers():
        call = vars(layer).get("call")
        if inspect.isfunction(call) and blame.is_project_code(call):
            layers.append(layer)
    return layers


def _as_method(layer: Any) -> Callable[..., object]:
    function, signature = layer.call, inspect.signature(type(layer).call)
    names_after_inputs = list(signature.parameters)[2:]

    def call(self: object, *args: Any, **kwargs: Any) -> object:
        # Keras's own calls give the function only the inputs by position.
        return function(*args[:1], **dict(zip(names_after_inputs, args[1:])), **kwargs)

    vars(call)["__signature__"] = signature
    return types.MethodType(call, layer)
