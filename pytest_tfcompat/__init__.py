"""Check that TensorFlow models survive being saved, loaded in a fresh process and frozen.

This module holds the public names. To add one, list it in `__all__` and under `TYPE_CHECKING`, and
in `_MODULES` unless `results.py` defines it.

pytest looks for the word PYTEST_DONT_REWRITE in this docstring. Without it, pytest warns when a
conftest.py imports the package before it is loaded as a plugin.
"""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.2.0"

pytest_plugins = ["pytest_tfcompat.plugin"]

if TYPE_CHECKING:
    from .checks.roundtrip import assert_roundtrip
    from .formats.base import Format
    from .plugin.checkers import RoundTrip, TrainStep
    from .results import (
        Diagnosis,
        Notice,
        PluginError,
        PluginWarning,
        Report,
        Result,
        RoundTripError,
        RoundTripWarning,
        UsageError,
    )
    from .subjects.call import Call
    from .subjects.kinds.session_model import SessionModel

#: The module of each public name that is not in `results.py`.
_MODULES = {
    "Call": "subjects.call",
    "Format": "formats.base",
    "RoundTrip": "plugin.checkers",
    "SessionModel": "subjects.kinds.session_model",
    "TrainStep": "plugin.checkers",
    "assert_roundtrip": "checks.roundtrip",
}

__all__ = [
    "Call",
    "Diagnosis",
    "Format",
    "Notice",
    "PluginError",
    "PluginWarning",
    "Report",
    "Result",
    "RoundTrip",
    "RoundTripError",
    "RoundTripWarning",
    "SessionModel",
    "TrainStep",
    "UsageError",
    "assert_roundtrip",
]


def __getattr__(name: str) -> Any:
    """Import a public name on first use, so that a run that checks no model pays nothing."""
    if name == "formats":
        return import_module(f"{__name__}.formats")
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    module_name = _MODULES.get(name, "results")
    return getattr(import_module(f"{__name__}.{module_name}"), name)
