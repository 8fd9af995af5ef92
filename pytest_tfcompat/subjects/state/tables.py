"""Lookup tables that a call can write to. They are state, but no variables."""

from __future__ import annotations

from typing import Any, Callable

import tensorflow as tf

from ..objects import is_a


class Entries:
    """What the tables among a model's parts hold. It is a part of `Snapshot`."""

    def __init__(self, parts: list[Any]) -> None:
        tables = [one for one in parts if is_a(one, "MutableHashTable", "DenseHashTable")]
        eager = [one for one in tables if hasattr(one.resource_handle, "numpy")]
        self._held = {table: _copied(table.export()) for table in eager}

    def __len__(self) -> int:
        return len(self._held)

    def restore(self) -> None:
        for table, held in self._held.items():
            handle, (keys, values) = table.resource_handle, _copied(held)
            tf.raw_ops.LookupTableImportV2(table_handle=handle, keys=keys, values=values)

    def keep_built(self, parts: list[Any], call_again: Callable[[], None]) -> None:
        """After a first call: takes anew each table with keys that only building can have added."""
        called = Entries(parts)
        filled = [table for table in called._held if called._keys(table) - self._keys(table)]
        if any(table in self._held for table in filled):
            self.restore()
            call_again()
            again = Entries([table for table in filled if table in self._held])
            filled = [table for table in filled if called._keys(table) - again._keys(table)]
            called.restore()
        self._held = {**called._held, **self._held, **{one: called._held[one] for one in filled}}

    def _keys(self, table: Any) -> set[Any]:
        return set(self._held[table][0].numpy().flat) if table in self._held else set()


def _copied(tensors: Any) -> list[Any]:
    """A dense table shares the buffers that it exports or imports, and goes on writing to them."""
    return [tf.raw_ops.DeepCopy(x=one) for one in tensors]
