"""Python bytecode in a user's own file, which Keras would run: the body of a `Lambda` layer."""

from __future__ import annotations

import contextlib
from typing import Any, Iterator
from unittest import mock

from .. import internals
from ..errors import blame

#: What `allow=` takes to load such a file all the same.
ALLOWED = "bytecode"


@contextlib.contextmanager
def refused() -> Iterator[None]:
    """Keras 2 has `safe_mode` only for `.keras` files, and an early Keras 3 likewise."""

    def refuse(*args: Any, **kwargs: Any) -> None:
        problem = "the file holds a Lambda layer's Python bytecode, which is unsafe to run"
        blame.raise_model_fault(ValueError(problem))

    with contextlib.ExitStack() as undo:
        for module in internals.LOAD_BYTECODE.holders():
            undo.enter_context(mock.patch.object(module, internals.LOAD_BYTECODE.names[0], refuse))
        yield


def advice(error: str) -> list[str]:
    if "ambda" not in error or not ("safe_mode" in error or "unsafe" in error):
        return []
    return [f'if you trust the file, pass allow=["{ALLOWED}"], or --tf-allow-bytecode']
