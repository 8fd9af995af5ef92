"""On whose behalf the running code acts."""

from __future__ import annotations

import sys
from typing import Iterator

#: What they do, they do for themselves, whoever has called them.
_LIBRARIES = ("pytest_tfcompat", "tensorflow", "tensorflow_core", "keras", "tf_keras", "numpy")
#: Each of these only passes a call on.
_GO_BETWEENS = (f"{__package__}.", ".autograph.impl.api", ".autograph.operators.")


def is_of_packages(module: str, packages: list[str]) -> bool:
    return any(f"{module}.".startswith(f"{package}.") for package in packages)


def is_called_by(packages: list[str]) -> bool:
    """Whether the packages' code has called, itself or through code that is no library's."""
    for module in _modules():
        if is_of_packages(module, packages):
            return True
        is_go_between = any(part in module for part in _GO_BETWEENS)
        if not is_go_between and module.partition(".")[0] in (*_LIBRARIES, "importlib"):
            return False
    return False


def is_importing_other_than(packages: list[str]) -> bool:
    """A library may set up its cache as it is imported."""
    for module in _modules():
        if is_of_packages(module, packages):
            return False
        if module.startswith("importlib."):
            return True
    return False


def is_importing() -> bool:
    return any(module.startswith("importlib.") for module in _modules())


def _modules() -> Iterator[str]:
    """Of the frames on the stack, innermost first."""
    frame = sys._getframe(1)
    while frame.f_back:
        frame = frame.f_back
        yield str(frame.f_globals.get("__name__", ""))
