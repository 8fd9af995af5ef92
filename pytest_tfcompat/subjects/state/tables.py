"""Copies and restores the lookup tables that a call can write to: state that is in no variable."""

from __future__ import annotations

from typing import Any, Callable, Iterable

import tensorflow as tf

from ..objects import is_a


class TableEntries:
    """A copy of the entries of a model's mutable tables. It is one piece of a `Snapshot`."""

    def __init__(self, parts: list[Any]) -> None:
        tables = [part for part in parts if _is_eager_mutable_table(part)]
        #: The keys and the values of each table.
        self._entries = {table: _deep_copies(table.export()) for table in tables}

    def __len__(self) -> int:
        return len(self._entries)

    def restore(self) -> None:
        for table, entries in self._entries.items():
            handle = table.resource_handle
            keys, values = _deep_copies(entries)
            tf.raw_ops.LookupTableImportV2(table_handle=handle, keys=keys, values=values)

    def keep_built(self, parts: list[Any], call_again: Callable[[], None]) -> None:
        """Makes `restore` keep the tables that the model's first call has made or filled.

        A table that existed before may have gained keys from building, or from the call itself. To
        tell which, it is restored and the model is called again: only building can have added the
        keys that do not come back.
        """
        after_first_call = TableEntries(parts)
        filled = after_first_call._tables_with_more_keys(self, after_first_call._entries)
        filled_old_tables = [table for table in filled if table in self._entries]
        if filled_old_tables:
            self.restore()
            call_again()
            after_second_call = TableEntries(filled_old_tables)
            filled = after_first_call._tables_with_more_keys(after_second_call, filled)
            after_first_call.restore()

        entries = {**after_first_call._entries, **self._entries}
        for table in filled:
            entries[table] = after_first_call._entries[table]
        self._entries = entries

    def _tables_with_more_keys(self, other: TableEntries, tables: Iterable[Any]) -> list[Any]:
        """Returns those of the tables for which this copy has keys that the other copy lacks."""
        return [table for table in tables if self._keys(table) - other._keys(table)]

    def _keys(self, table: object) -> set[object]:
        if table not in self._entries:
            return set()
        keys, _ = self._entries[table]
        return set(keys.numpy().flat)


def _is_eager_mutable_table(part: Any) -> bool:
    is_mutable_table = is_a(part, "MutableHashTable", "DenseHashTable")
    return is_mutable_table and hasattr(part.resource_handle, "numpy")


def _deep_copies(tensors: Iterable[tf.Tensor]) -> list[tf.Tensor]:
    # A dense table shares the buffers that it exports or imports, and goes on writing to them.
    return [tf.raw_ops.DeepCopy(x=tensor) for tensor in tensors]
