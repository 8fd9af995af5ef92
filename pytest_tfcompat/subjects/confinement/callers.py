"""Reads the call stack to tell on whose behalf the running code acts."""

from __future__ import annotations

import sys
from typing import Iterator

#: These packages act on their own behalf, whoever has called them.
_LIBRARIES = (
    "pytest_tfcompat",
    "tensorflow",
    "tensorflow_core",
    "keras",
    "tf_keras",
    "numpy",
    "importlib",
)
#: Parts of the names of the libraries' modules that only pass a call on.
_FORWARDING_MODULES = (f"{__package__}.", ".autograph.impl.api", ".autograph.operators.")


def is_of_packages(module: str, packages: list[str]) -> bool:
    """Whether the module is one of the packages, or lies inside one."""
    return f"{module}.".startswith(tuple(f"{package}." for package in packages))


def is_called_by(packages: list[str]) -> bool:
    """Whether the packages' code made this call, directly or through code that is no library's."""
    for module in _calling_modules():
        if is_of_packages(module, packages):
            return True
        only_forwards = any(part in module for part in _FORWARDING_MODULES)
        if not only_forwards and module.partition(".")[0] in _LIBRARIES:
            return False
    return False


def is_importing_other_than(packages: list[str]) -> bool:
    """Whether this call is part of an import, with none of the packages' code in between."""
    for module in _calling_modules():
        if is_of_packages(module, packages):
            return False
        if module.startswith("importlib."):
            return True
    return False


def is_importing() -> bool:
    return any(module.startswith("importlib.") for module in _calling_modules())


def _calling_modules() -> Iterator[str]:
    """Yield the module name of each frame above the one that iterates, innermost first."""
    frame = sys._getframe(1)
    while frame.f_back:
        frame = frame.f_back
        yield str(frame.f_globals.get("__name__", ""))
