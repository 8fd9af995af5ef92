"""In a fresh process: stands in for the patches of a class's test."""

from __future__ import annotations

import contextlib
import functools
import importlib
from pathlib import Path
from typing import Any, Callable, Iterator
from unittest import mock

from ... import internals
from ...bundle import references
from ...bundle.confinement import Confinement, SentPatch
from ...results import UsesPatch
from . import callers


class ForPackages:
    """Is the `replacement` to the packages' code, and the `original` to all other."""

    def __init__(self, original: Any, replacement: Any, packages: list[str]) -> None:
        self._original, self._replacement, self._packages = original, replacement, packages
        internals.AUTOGRAPH_MARK.set(self, None)

    def _chosen(self) -> Any:
        return self._replacement if callers.is_called_by(self._packages) else self._original

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self._chosen()(*args, **kwargs)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._chosen(), name)

    def __get__(self, instance: Any, owner: Any) -> Any:
        chosen = self._chosen()
        return chosen.__get__(instance, owner) if hasattr(type(chosen), "__get__") else chosen


class _Tripwire:
    """Takes the place of what a test has mocked, and tells of any use."""

    def __init__(self, trip: Callable[[], None]) -> None:
        self._trip = trip
        internals.AUTOGRAPH_MARK.set(self, None)

    def __call__(self, *args: Any, **kwargs: Any) -> None:
        self._trip()

    def __getattr__(self, name: str) -> Any:
        if not name.startswith("__"):
            self._trip()
        raise AttributeError(name)


@contextlib.contextmanager
def standing_in(confinement: Confinement) -> Iterator[None]:
    """Raises `UsesPatch` if the block has needed a mock, even if it caught the first error."""
    used: list[str] = []

    def trip(name: str) -> None:
        used.append(name)
        raise RuntimeError(f"{name} is mocked in the test")

    try:
        with contextlib.ExitStack() as undo:
            for patch in confinement.patches:
                name = ".".join([patch.module, *patch.path])
                # A module that cannot be imported here cannot be used here either.
                with contextlib.suppress(ImportError, AttributeError):
                    tripwire = _Tripwire(functools.partial(trip, name))
                    undo.enter_context(_patched(patch, tripwire, confinement.packages))
            yield
    finally:
        if used:
            raise UsesPatch(f"loading it needs {used[0]}, which its test has mocked") from None


def _patched(patch: SentPatch, tripwire: _Tripwire, packages: list[str]) -> Any:
    *way, attribute = patch.path
    owner = functools.reduce(getattr, way, importlib.import_module(patch.module))
    replacement: Any = tripwire
    if patch.value is not None:
        replacement = references.from_json(patch.value[0])
        replacement = Path(replacement) if patch.is_path else replacement
    elif not callers.is_of_packages(patch.module, packages):
        original = vars(owner).get(attribute, getattr(owner, attribute))
        replacement = ForPackages(original, tripwire, packages)
    return mock.patch.object(owner, attribute, replacement, create=True)
