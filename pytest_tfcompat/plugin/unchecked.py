"""Sets a test whose check could not be made apart from one whose model failed."""

from __future__ import annotations

import sys

import pytest

#: The attribute that is True on the report of such a test. pytest still counts it as failed.
ATTRIBUTE = "tfcompat_unchecked"
#: The category, letter and word that pytest's terminal shows for such a test.
TERMINAL_STATUS = "failed", "?", "NOT CHECKED"
#: The name and value of the property that such a test has in a JUnit file.
JUNIT_PROPERTY = "tfcompat", "not checked"


def could_not_check(call: pytest.CallInfo[None]) -> bool:
    """Whether this phase of a test ended in a `UsageError` or a `PluginError`."""
    # Neither can have been raised unless their module is imported.
    results = sys.modules.get("pytest_tfcompat.results")
    if call.excinfo is None or results is None:
        return False
    error: BaseException | None = call.excinfo.value
    if isinstance(error, pytest.fail.Exception):
        # To show no traceback, the plugin calls `markers.fail` while it handles the real error.
        error = error.__context__
    return isinstance(error, (results.UsageError, results.PluginError))


def is_marked(report: pytest.TestReport) -> bool:
    return bool(report.failed and getattr(report, ATTRIBUTE, False))
