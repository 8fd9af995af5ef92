"""The one way to undo what a check does to a model."""

from __future__ import annotations

import collections
import contextlib
import copy
import functools
from typing import Any, Callable, Iterable, Iterator

import numpy as np

from .. import objects
from ..base import Subject
from ..variables import Values, Variable, watching
from .tables import Entries

#: A step of a restore that raises this often is broken, and was not just interrupted.
_MOST_TRIES = 3


class Snapshot:
    """The variables, attributes, table entries and NumPy arrays of a model's parts."""

    def __init__(self, parts: list[Any], variables: Iterable[Variable] | None = None) -> None:
        #: The variables. A step that moves only some of them restores those through this.
        self.values = Values(objects.variables_of(parts) if variables is None else variables)
        self._attributes = objects.Attributes(parts)
        self._tables = Entries(parts)
        self._arrays = _copied_arrays(parts, {})

    @classmethod
    def of(cls, subject: Subject) -> Snapshot:
        parts = subject.parts()
        return cls(parts, subject.variables(parts))

    def __enter__(self) -> Snapshot:
        return self

    def __exit__(self, *exception: object) -> None:
        self.restore()

    def restore(self) -> None:
        """Runs to its end even if an alarm or Ctrl-C arrives, and raises that afterwards."""
        _run_all([self._attributes.restore, self.restore_contents])

    def restore_contents(self) -> None:
        """Leaves the attributes, so that what a call has built stays."""
        _run_all(self._writes())

    def _writes(self) -> list[Callable[[], None]]:
        steps: list[Callable[[], None]] = [self._tables.restore]
        for variable in self.values:
            steps.append(functools.partial(self.values.restore, [variable]))
        for array, held in self._arrays.values():
            steps.append(functools.partial(np.copyto, array, held))
        return steps

    def with_present_values(self, parts: list[Any]) -> Snapshot:
        """The same attributes, with the variables, tables and arrays as they are now."""
        later = copy.copy(self)
        later.values = Values(self.values)
        later._tables = Entries(parts)
        later._arrays = _copied_arrays(parts, self._arrays)
        return later

    def keep_built(self, parts: list[Any], call_again: Callable[[], None]) -> None:
        """After a call that has built the model: makes `restore` leave it built."""
        self._attributes = objects.Attributes(parts)
        self._tables.keep_built(parts, call_again)
        self._arrays = {**_copied_arrays(parts, self._arrays), **self._arrays}

    def may_differ_outside_variables(self) -> bool:
        """If so, a call may have left state that changes the next one."""
        return self._attributes.changed() or bool(self._tables or self._arrays)


@contextlib.contextmanager
def undone(snapshot: Snapshot) -> Iterator[Snapshot]:
    """Also restores a variable that the block reads, and that no attribute leads to."""
    with snapshot, watching(snapshot.values.add):
        yield snapshot


def _copied_arrays(
    parts: list[Any], earlier: dict[int, tuple[np.ndarray, np.ndarray]]
) -> dict[int, tuple[np.ndarray, np.ndarray]]:
    """Each array with a copy, by id. One that is unchanged shares its `earlier` copy."""
    found = {}
    for part in parts:
        for array in objects.contents(part):
            if type(array) is not np.ndarray or not array.flags.writeable:
                continue
            known = earlier.get(id(array))
            if known and array.dtype != object and np.array_equal(*known):
                found[id(array)] = known
            else:
                found[id(array)] = array, array.copy()
    return found


def _run_all(steps: list[Callable[[], None]]) -> None:
    """Each step must be safe to repeat, since an interrupt may have cut it short."""
    pending = collections.deque(steps)
    errors: list[BaseException] = []
    tries = 0
    while pending:
        try:
            while pending:
                pending[0]()
                pending.popleft()
                tries = 0
        except BaseException as error:
            errors.append(error)
            tries += 1
            if pending and tries == _MOST_TRIES:
                pending.popleft()
                tries = 0
    if errors:
        raise errors[0]
