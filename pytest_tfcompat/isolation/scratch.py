"""Sends new temporary files into one folder, so that they can all be removed at once."""

from __future__ import annotations

import contextlib
import tempfile
from typing import Iterator
from unittest import mock

from .. import internals


@contextlib.contextmanager
def temporary_files_in(folder: str) -> Iterator[None]:
    """Makes `folder` the default place for what `tempfile` creates during the block.

    `gettempdir()` stays as it is, since a model may read a file that a test has left there.
    """
    # Every function of `tempfile` that makes a file or folder gets its place from this one.
    fill_in_defaults = internals.TEMPORARY_PLACE.get(tempfile)

    def default_to_folder(prefix: object, suffix: object, dir: object) -> object:
        # `tempfile` refuses to mix bytes with a string such as `folder`.
        uses_bytes = isinstance(prefix, bytes) or isinstance(suffix, bytes)
        if dir is None and not uses_bytes:
            dir = folder
        return fill_in_defaults(prefix, suffix, dir)

    with mock.patch.object(tempfile, internals.TEMPORARY_PLACE.names[0], default_to_folder):
        yield
