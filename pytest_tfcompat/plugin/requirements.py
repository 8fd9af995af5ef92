"""Refuses a wrong marker before a test runs, and skips a test whose needs are not met."""

from __future__ import annotations

from typing import Any, Sequence

import pytest

from ..results import UsageError
from . import known_failures, ledger, settings
from .markers import call, fail, in_one_test, listed, parameter, skip, unmet_versions, uses_checks


def enforce(item: pytest.Item) -> None:
    try:
        listed(item, "tf_formats")
        listed(item, "tf_devices")
        known_failures.expected(item)
        needs = [call(marker, _requires) for marker in item.iter_markers("tf_requires")]
        wrong_version = next((reason for reason, _ in needs if reason), None)
        devices = [parameter(item, "_tf_device"), *("gpu" for _, gpu in needs if gpu)]
        no_device = None if wrong_version else _missing(devices) or _all_missing(item)
    except UsageError as error:
        fail(f"UsageError: {error}")
    if no_device and item.config.stash[settings.KEY].require_gpu:
        fail(f"{no_device}, and --tf-require-gpu is set")
    reason = wrong_version or no_device
    if reason:
        skip(reason)


def skip_if_a_device_was_missing(item: pytest.Item) -> None:
    """After a test that raised nothing: its pass would stand for a GPU that never ran it."""
    reason = _missing(sorted(ledger.of(item).listed_devices))
    if reason:
        skip(f"{reason}; the checks on the other devices passed")


def _requires(tf: Any = None, keras: Any = None, gpu: bool = False) -> tuple[str | None, bool]:
    return unmet_versions("tf_requires", tf, keras), bool(gpu)


def _all_missing(item: pytest.Item) -> str | None:
    """For a test that has all of its marker's devices, such as a `TestCase`'s."""
    has_all = uses_checks(item) and not parameter(item, "_tf_device")
    reasons = [_missing([one]) for one in (has_all and in_one_test(item, "tf_devices")) or ()]
    return reasons[0] if reasons and all(reasons) else None


def _missing(wanted: Sequence[str | None]) -> str | None:
    if set(wanted) <= {None, "cpu"}:
        return None
    from ..subjects import devices

    return next(filter(None, map(devices.missing, filter(None, wanted))), None)
