"""The values that Keras callbacks hold: in attributes, in their objects, and in closures."""

from __future__ import annotations

import contextlib
import inspect
from dataclasses import dataclass
from typing import Any, Iterator, NamedTuple

from ...bundle.description import Value
from ...errors.blame import is_project_code
from .. import objects
from ..variables import Variable, is_variable
from . import contents, methods, values, walk

#: `fit` gives these to each callback, and the model, which is left out as any layer is.
_OF_FIT = {"params", "validation_data"}
_DEEPEST = 3


@dataclass(frozen=True)
class HeldByCallback:
    #: The callback's place in the list, and its class.
    position: int
    class_name: str
    #: Such as `wait`, `tracker.best`, or `schedule.steps` for a variable in a closure.
    name: str
    value: Value


class Slot(NamedTuple):
    """Where a live value is: in a dict of attributes under a key, or in a closure's cell."""

    name: str
    holder: Any
    key: str

    def read(self) -> Any:
        value = self.held()
        return Variable(value).read() if is_variable(value) else value

    def write(self, value: object) -> None:
        if is_variable(self.held()):
            Variable(self.held()).write(value)
        elif isinstance(self.holder, dict):
            self.holder[self.key] = value
        else:
            self.holder.cell_contents = value

    def held(self) -> Any:
        if isinstance(self.holder, dict):
            return self.holder.get(self.key)
        return self.holder.cell_contents


def record(callbacks: list[Any]) -> list[HeldByCallback]:
    """Returns the values that a fresh process can rebuild."""
    held = []
    for position, callback in enumerate(callbacks):
        for slot in slots(callback):
            value = values.keep(slot.read())
            if value.can_be_restored:
                held.append(HeldByCallback(position, type(callback).__name__, slot.name, value))
    return held


def slots(holder: object, prefix: str = "", depth: int = 0) -> Iterator[Slot]:
    for slot in _own_slots(holder, prefix):
        value = slot.held()
        if walk.is_part(value) or objects.is_a(value, "Callback", "Optimizer"):
            continue  # The model's file has those, or they have a turn of their own.
        is_own = is_project_code(value) and (
            inspect.isroutine(value) or contents.has_attributes(value)
        )
        if not is_own:
            yield slot
        elif depth < _DEEPEST:
            yield from slots(getattr(value, "__self__", value), f"{slot.name}.", depth + 1)


def globals_of(callback: object) -> list[object]:
    """Returns the globals that the callback's own methods and functions name."""
    members = list(vars(callback).values())
    for base in filter(is_project_code, type(callback).__mro__):
        members += vars(base).values()
    named = []
    for function in filter(inspect.isfunction, members):
        names = methods.names_in(function.__code__) & function.__globals__.keys()
        named += [function.__globals__[name] for name in names]
    return named


def _own_slots(holder: object, prefix: str) -> Iterator[Slot]:
    attributes = getattr(holder, "__dict__", {})
    for name in list(attributes):
        if name not in _OF_FIT:
            yield Slot(prefix + name, attributes, name)
    if inspect.isfunction(holder):
        for name, cell in zip(holder.__code__.co_freevars, holder.__closure__ or ()):
            with contextlib.suppress(ValueError):  # The cell is empty.
                if cell.cell_contents is not holder:
                    yield Slot(prefix + name, cell, name)
