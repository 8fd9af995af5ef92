"""Chooses which of a file's signatures stands for the model."""

from __future__ import annotations

from typing import Collection, NoReturn

from .. import spelling
from ..results import UsageError

#: The key of the signature that a server runs unless a client names another.
DEFAULT = "serving_default"


def choose(keys: Collection[str], wanted: str | None) -> str:
    """Returns the key of the signature to call. A file's only signature is called in any case."""
    if wanted is not None and wanted in keys:
        return wanted
    if wanted is not None and len(keys) > 1:
        refuse_unknown(wanted, keys)
    if DEFAULT in keys:
        return DEFAULT
    return min(keys)


def refuse_unknown(wanted: str | None, keys: Collection[str]) -> NoReturn:
    listed = ", ".join(keys) or "none"
    option = spelling.given("method", wanted)
    raise UsageError(f"{option}: the file has no such signature; it has {listed}")
