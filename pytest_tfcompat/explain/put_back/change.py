"""One suspect, and how to try it."""

from __future__ import annotations

from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import Any, Callable, NamedTuple

from ...bundle.proof import Suspect
from ...subjects.base import Subject
from ...subjects.description import portable


class Loaded(NamedTuple):
    subject: Subject
    #: The loaded layers, by the keys of the original's.
    twins: dict[str, Any]
    #: Closed after the trial, since other models may share an object inside this one.
    undo: ExitStack


def _nothing(given: Any) -> None:
    pass


@dataclass(eq=False)
class Change:
    #: Several where they can only be tried together, as weights are.
    suspects: list[Suspect]
    #: Runs before loading. It leaves on the stack what undoes it.
    before: Callable[[ExitStack], Any] = field(default=_nothing)
    #: These run after loading: every `prepare`, and then every `after`, both by `turn`.
    prepare: Callable[[Loaded], Any] = field(default=_nothing)
    after: Callable[[Loaded], Any] = field(default=_nothing)
    turn: int = 0
    #: Tried last: a change that says little, or Keras's own bookkeeping, which always differs.
    is_far_fetched: bool = False

    @property
    def kind(self) -> str:
        return self.suspects[0].kind


def differing(
    kind: str, name: str, owner: str, saved: portable.Value, loaded: portable.Value, **more: Any
) -> Suspect:
    values = saved.text, loaded.text, saved.sort, loaded.sort
    return Suspect(kind, name, owner, more.pop("layer", None), *values, **more)


#: Stands for what the loaded side does not have.
MISSING = portable.Value("", "missing", "", [])
