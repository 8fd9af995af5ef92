"""Stops Keras from running the Python bytecode in a user's own file.

Keras stores the function of a `Lambda` layer as bytecode, so loading such a file runs any code that
its author chose.
"""

from __future__ import annotations

import contextlib
from typing import Any, Iterator
from unittest import mock

from .. import internals, spelling
from ..errors import blame

#: The value of `allow=` with which such a file is loaded all the same.
ALLOWED = "bytecode"


@contextlib.contextmanager
def refused() -> Iterator[None]:
    """Makes Keras raise in the block, wherever it would load bytecode.

    `safe_mode` is not enough: Keras 2 and early versions of Keras 3 apply it only to `.keras`
    files.
    """

    def refuse(*args: Any, **kwargs: Any) -> None:
        problem = "the file holds a Lambda layer's Python bytecode, which is unsafe to run"
        blame.raise_model_fault(ValueError(problem))

    function_name = internals.LOAD_BYTECODE.names[0]
    with contextlib.ExitStack() as patches:
        for module in internals.LOAD_BYTECODE.holders():
            patches.enter_context(mock.patch.object(module, function_name, refuse))
        yield


def advice(error: str) -> list[str]:
    """Returns a remark on how to allow bytecode, if this load error is a refusal to run it."""
    # The first letter is left out, so that both "Lambda" and "lambda" match.
    mentions_lambda = "ambda" in error
    mentions_safety = "safe_mode" in error or "unsafe" in error
    if mentions_lambda and mentions_safety:
        remedy = spelling.to_allow(ALLOWED)
        if spelling.current() is not spelling.Dialect.FLAGS:
            remedy += ", or --tf-allow-bytecode"
        return [f"if you trust the file, {remedy}"]
    return []
