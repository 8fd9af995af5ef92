"""Repeats the patches of a class's test in a fresh process.

A plain value is patched in again. A mock or function cannot be sent to another process, so a
tripwire takes its place, and the real code that the test has replaced never runs.
"""

from __future__ import annotations

import contextlib
import functools
import importlib
from pathlib import Path
from typing import Any, Callable, ContextManager, Iterator
from unittest import mock

from ... import internals
from ...bundle import references
from ...bundle.confinement import Confinement, SentPatch
from ...results import UsesPatch
from . import callers


class ForPackages:
    """A proxy that acts as `replacement` for the packages' code, and as `original` for the rest."""

    def __init__(self, original: object, replacement: object, packages: list[str]) -> None:
        self._original = original
        self._replacement = replacement
        self._packages = packages
        internals.AUTOGRAPH_MARK.set(self, None)

    def _target_for_caller(self) -> Any:
        if callers.is_called_by(self._packages):
            return self._replacement
        return self._original

    def __call__(self, *args: Any, **kwargs: Any) -> object:
        return self._target_for_caller()(*args, **kwargs)

    def __getattr__(self, name: str) -> object:
        return getattr(self._target_for_caller(), name)

    def __get__(self, instance: object, owner: type | None) -> object:
        """Bind the target as Python would, where the proxy replaces a method in a class."""
        target = self._target_for_caller()
        if hasattr(type(target), "__get__"):
            return target.__get__(instance, owner)
        return target


class _Tripwire:
    """Takes the place of what a test has mocked, and calls `trip` on any use."""

    def __init__(self, trip: Callable[[], None]) -> None:
        self._trip = trip
        internals.AUTOGRAPH_MARK.set(self, None)

    def __call__(self, *args: Any, **kwargs: Any) -> None:
        self._trip()

    def __getattr__(self, name: str) -> object:
        if not name.startswith("__"):
            self._trip()
        raise AttributeError(name)


@contextlib.contextmanager
def standing_in(confinement: Confinement) -> Iterator[None]:
    """Apply the confinement's patches for the block.

    Raises `UsesPatch` if the block has needed a mock, even if it caught the tripwire's own error.
    """
    used_mocks: list[str] = []

    def trip(name: str) -> None:
        used_mocks.append(name)
        raise RuntimeError(f"{name} is mocked in the test")

    try:
        with contextlib.ExitStack() as undo:
            for patch in confinement.patches:
                name = ".".join([patch.module, *patch.path])
                # A module that cannot be imported here cannot be used here either.
                with contextlib.suppress(ImportError, AttributeError):
                    tripwire = _Tripwire(functools.partial(trip, name))
                    undo.enter_context(_make_patch(patch, tripwire, confinement.packages))
            yield
    finally:
        if used_mocks:
            problem = f"loading it needs {used_mocks[0]}, which its test has mocked"
            raise UsesPatch(problem) from None


def _make_patch(
    patch: SentPatch, tripwire: _Tripwire, packages: list[str]
) -> ContextManager[object]:
    *owner_path, attribute = patch.path
    owner = importlib.import_module(patch.module)
    for name in owner_path:
        owner = getattr(owner, name)

    if patch.value is not None:
        replacement = references.from_json(patch.value[0])
        if patch.is_path:
            replacement = Path(replacement)
    elif callers.is_of_packages(patch.module, packages):
        replacement = tripwire
    else:
        # The plugin and the libraries may use this module too, and must get the original.
        original = vars(owner).get(attribute, getattr(owner, attribute))
        replacement = ForPackages(original, tripwire, packages)
    return mock.patch.object(owner, attribute, replacement, create=True)
