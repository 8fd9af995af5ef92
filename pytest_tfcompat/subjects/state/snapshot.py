"""`Snapshot`, the one way to undo what a check does to a model."""

from __future__ import annotations

import collections
import contextlib
import copy
import functools
from typing import Any, Callable, Iterable, Iterator, NamedTuple

import numpy as np

from ... import versions
from .. import objects
from ..base import Subject
from ..variables import Values, Variable, watching
from .streams import StreamPositions
from .tables import TableEntries

#: If a step of a restore raises this many times, it is broken, and was not just interrupted.
_MOST_TRIES = 3


class _SavedArray(NamedTuple):
    """An array that the model holds, and a copy of its values."""

    array: np.ndarray
    saved: np.ndarray


class Snapshot:
    """A copy of the variables, attributes, tables, arrays and generators of a model's parts.

    As a context manager, it restores them at the end of the block.
    """

    def __init__(self, parts: list[Any], variables: Iterable[Variable] | None = None) -> None:
        if variables is None:
            variables = objects.variables_of(parts)
        #: The variables' values. A step that moves only some variables restores them through this.
        self.values = Values(variables)
        self._attributes = objects.Attributes(parts)
        #: Keras 3 keeps `trainable` in each of its variables, and freezing a layer sets it there.
        self._trainable = [(variable.source, variable.trainable) for variable in self.values]
        self._tables = TableEntries(parts)
        held = _held_by(parts)
        self._arrays = _save_arrays(held, {})
        self._streams = StreamPositions(held)

    @classmethod
    def take(cls, subject: Subject) -> Snapshot:
        """Takes a snapshot of all the parts and variables of a subject."""
        parts = subject.parts()
        return cls(parts, subject.variables(parts))

    def __enter__(self) -> Snapshot:
        return self

    def __exit__(self, *exception: object) -> None:
        self.restore()

    def restore(self) -> None:
        """Restores everything. An alarm or Ctrl-C that arrives meanwhile is raised afterwards."""
        _run_to_the_end([self._attributes.restore, self._restore_trainable, self.restore_contents])

    def _restore_trainable(self) -> None:
        for source, trainable in self._trainable:
            if getattr(source, "trainable", trainable) != trainable and versions.is_keras_3(source):
                source.trainable = trainable

    def restore_contents(self) -> None:
        """Restores all but the attributes, so what a call built stays."""
        steps: list[Callable[[], None]] = [self._tables.restore, *self._streams.restorers]
        for variable in self.values:
            steps.append(functools.partial(self.values.restore, [variable]))
        for array, saved in self._arrays.values():
            steps.append(functools.partial(np.copyto, array, saved))
        _run_to_the_end(steps)

    def with_present_values(self, parts: list[Any]) -> Snapshot:
        """Returns a snapshot with the same attributes, and the present contents of the rest."""
        later = copy.copy(self)
        later.values = Values(self.values)
        later._tables = TableEntries(parts)
        later._arrays = _save_arrays(_held_by(parts), self._arrays)
        return later

    def keep_built(self, parts: list[Any], call_again: Callable[[], None]) -> None:
        """Makes `restore` leave the model built. Call this after the call that has built it.

        `call_again` repeats that call. See `TableEntries.keep_built`.
        """
        self._attributes = objects.Attributes(parts)
        self._tables.keep_built(parts, call_again)
        # Add the new arrays. Those that existed before keep their earlier values.
        held = _held_by(parts)
        self._arrays = {**_save_arrays(held, self._arrays), **self._arrays}
        # The earlier positions are restored last, so they count for the streams that have one.
        self._streams.restorers[:0] = StreamPositions(held).restorers

    def may_differ_outside_variables(self) -> bool:
        """Whether a call may have left state outside variables, which could change the next."""
        return self._attributes.changed() or bool(
            self._tables or self._arrays or self._streams.restorers
        )


@contextlib.contextmanager
def undone(snapshot: Snapshot) -> Iterator[Snapshot]:
    """Restores a snapshot after the block, and also each other variable that the block reads.

    That covers the variables that none of the model's attributes leads to.
    """
    with snapshot, watching(snapshot.values.add):
        yield snapshot


def _held_by(parts: list[Any]) -> list[Any]:
    return [value for part in parts for value in objects.contents(part)]


def _save_arrays(held: list[Any], earlier: dict[int, _SavedArray]) -> dict[int, _SavedArray]:
    """Copies the writeable arrays among `held`, by `id`. An unchanged one shares its old copy."""
    saved_arrays = {}
    for array in held:
        if type(array) is not np.ndarray or not array.flags.writeable:
            continue
        old = earlier.get(id(array))
        if old is not None and array.dtype != object and np.array_equal(old.array, old.saved):
            saved_arrays[id(array)] = old
        else:
            saved_arrays[id(array)] = _SavedArray(array, array.copy())
    return saved_arrays


def _run_to_the_end(steps: list[Callable[[], None]]) -> None:
    """Runs all steps whatever is raised meanwhile, and then raises the first error.

    Each step must be safe to repeat, since an interrupt may have cut it short.
    """
    pending = collections.deque(steps)
    errors: list[BaseException] = []
    tries = 0
    while pending:
        try:
            # This loop is inside the `try`, so that an interrupt between steps is caught too.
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
