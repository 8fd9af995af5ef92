"""Sends new temporary files into one folder, so that they can all be removed at once."""

from __future__ import annotations

import contextlib
import tempfile
from typing import Any, Iterator
from unittest import mock

from .. import internals


@contextlib.contextmanager
def temporary_files_in(folder: str) -> Iterator[None]:
    """`gettempdir()` stays as it is, since a model may read a file that a test has left there."""
    # Every function of `tempfile` that makes a file or folder gets its place from this one.
    with_defaults = internals.TEMPORARY_PLACE.get(tempfile)

    def in_folder(prefix: Any, suffix: Any, dir: Any) -> Any:
        is_text = not isinstance(prefix, bytes) and not isinstance(suffix, bytes)
        return with_defaults(prefix, suffix, folder if dir is None and is_text else dir)

    with mock.patch.object(tempfile, internals.TEMPORARY_PLACE.names[0], in_folder):
        yield
