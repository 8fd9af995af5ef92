"""Keeps pytest from rewriting the modules that a check imports, as it does those of any plugin.

Rewriting ignores the bytecode that pip compiled. Where pytest may not cache its own, as in many
containers, that would add seconds to each run.
"""

from __future__ import annotations

import contextlib
import sys
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType
from typing import Iterator, Sequence

import pytest


class _PlainFinder:
    """Finds this package's modules in Python's usual way, before pytest's import hook is asked."""

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name.startswith("pytest_tfcompat."):
            return PathFinder.find_spec(name, path)
        return None


@contextlib.contextmanager
def active() -> Iterator[None]:
    finder = _PlainFinder()
    sys.meta_path.insert(0, finder)
    try:
        yield
    finally:
        # pytester restores an earlier `sys.meta_path`, which may lack the finder.
        if finder in sys.meta_path:
            sys.meta_path.remove(finder)


def keep_active(config: pytest.Config) -> None:
    """Makes imports plain until the run ends."""
    stack = contextlib.ExitStack()
    stack.enter_context(active())
    config.add_cleanup(stack.close)
