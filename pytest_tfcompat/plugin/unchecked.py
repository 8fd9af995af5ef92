"""Sets a test whose check could not be made apart from one whose model failed."""

from __future__ import annotations

import sys
from typing import Any

import pytest

#: On a test report: True for such a test. pytest still counts it as failed.
ATTRIBUTE = "tfcompat_unchecked"
#: What pytest's terminal shows of it.
STATUS = "failed", "?", "NOT CHECKED"
#: What a JUnit file shows of it.
PROPERTY = "tfcompat", "not checked"


def ended_so(call: pytest.CallInfo[None]) -> bool:
    results = sys.modules.get("pytest_tfcompat.results")
    if call.excinfo is None or results is None:
        return False
    error: BaseException | None = call.excinfo.value
    if isinstance(error, pytest.fail.Exception):
        error = error.__context__  # The plugin's own tests fail this way, to show no frames.
    return isinstance(error, (results.UsageError, results.PluginError))


def is_marked(report: Any) -> bool:
    return bool(report.failed and getattr(report, ATTRIBUTE, False))
