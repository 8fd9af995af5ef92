"""A layer that has replaced its own `call` with a function that claims the method's signature."""

from __future__ import annotations

import contextlib
import inspect
from dataclasses import dataclass
from typing import Any, Iterator

from ...results import Site
from ..cause import Cause, Claim
from ..failure import Failure
from ..lab import Lab
from ..suspect import SaveSuspect

CALL_WRAPPED_ON_INSTANCE = Cause(
    "call-wrapped-on-instance",
    summary=(
        "A layer assigns a wrapper to self.call. With functools.wraps, Keras 2 reads the method's"
        " signature from it, self included, and traces it with the arguments out of place."
    ),
    fix="decorate call() in the class, or leave functools.wraps off the wrapper",
)


@dataclass(eq=False)
class WrappedCall(SaveSuspect):
    """`name` is that of the wrapper, and `owner` that of a class that has it."""

    kind = "wrapped-call"

    @classmethod
    def find(cls, lab: Lab) -> Iterator[SaveSuspect]:
        wrapped = _wrapped_calls(lab) if lab.failure.stage == "save" else []
        if wrapped:
            layer, wrapper = wrapped[0]
            yield cls(wrapper.__code__.co_name, type(layer).__name__)

    def ends_failure(self, lab: Lab) -> bool:
        with contextlib.ExitStack() as undo:
            for _, wrapper in _wrapped_calls(lab):
                undo.callback(setattr, wrapper, "__wrapped__", wrapper.__wrapped__)
                del wrapper.__wrapped__
            return lab.saves()

    def change(self) -> str:
        return f"{self.name} shows its own signature"

    def explain(self, failure: Failure) -> Claim:
        effect = "which has the signature of a method, and so gets its arguments out of place"
        text = f"{self.owner} has replaced its call() with the function {self.name}, {effect}"
        return CALL_WRAPPED_ON_INSTANCE.claim(text).at(Site("", self.name))


def _wrapped_calls(lab: Lab) -> list[tuple[Any, Any]]:
    """Returns each layer that has such a wrapper, with the wrapper."""
    wrapped = []
    for layer in lab.original.subject.layers():
        call = vars(layer).get("call")
        if inspect.isfunction(call) and inspect.ismethod(getattr(call, "__wrapped__", None)):
            wrapped.append((layer, call))
    return wrapped
