"""Check that TensorFlow models survive being saved, loaded in a fresh process and frozen.

PYTEST_DONT_REWRITE stops pytest's warning where a conftest imports this before it is a plugin.
"""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING, Any

from .versions import __version__ as __version__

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

# Imported on first use, so that a run that checks no model pays nothing. The rest are in results.
_HOMES = {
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
    if name == "formats":
        return import_module(f"{__name__}.formats")
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES.get(name, 'results')}"), name)
