"""Refuses a wrong marker before a test runs, and skips a test whose needs are not met."""

from __future__ import annotations

from typing import NamedTuple, Sequence

import pytest

from ..results import UsageError
from . import known_failures, ledger, markers, settings


class _Requirement(NamedTuple):
    """What one `tf_requires` marker comes to on this installation."""

    #: Why the installed versions do not do, if they do not.
    unmet_version: str | None
    needs_gpu: bool


def enforce(item: pytest.Item) -> None:
    """Fail the test if one of its markers is wrong, and skip it if a need is not met."""
    try:
        _validate_markers(item)
        requires_markers = item.iter_markers("tf_requires")
        requirements = [markers.call(marker, _parse_requires) for marker in requires_markers]
        for requirement in requirements:
            if requirement.unmet_version:
                markers.skip(requirement.unmet_version)
        missing_device = _missing_device(item, requirements)
    except UsageError as error:
        markers.fail(f"UsageError: {error}")

    if not missing_device:
        return
    if item.config.stash[settings.KEY].require_gpu:
        markers.fail(f"{missing_device}, and --tf-require-gpu is set")
    markers.skip(missing_device)


def skip_if_a_device_was_missing(item: pytest.Item) -> None:
    """Skip a test that raised nothing, if its pass would stand for a GPU that never ran it."""
    reason = _first_missing(sorted(ledger.for_test(item).listed_devices))
    if reason:
        markers.skip(f"{reason}; the checks on the other devices passed")


def _validate_markers(item: pytest.Item) -> None:
    """Read the markers other than `tf_requires`, which raises `UsageError` if one is wrong."""
    markers.listed_values(item, "tf_formats")
    markers.listed_values(item, "tf_devices")
    known_failures.read_markers(item)


def _parse_requires(
    tf: str | None = None, keras: str | None = None, gpu: bool = False
) -> _Requirement:
    return _Requirement(markers.unmet_version("tf_requires", tf, keras), bool(gpu))


def _missing_device(item: pytest.Item, requirements: list[_Requirement]) -> str | None:
    """Say why the test cannot run, if a device that it needs is missing."""
    needed = []
    device_in_id = markers.device_in_id(item)
    if device_in_id:
        needed.append(device_in_id)
    if any(requirement.needs_gpu for requirement in requirements):
        needed.append("gpu")
    reason = _first_missing(needed)
    if reason:
        return reason

    # A test that pytest cannot parametrise, such as a `TestCase`'s, has all of its marker's
    # devices. It runs if any of them is present.
    if markers.uses_checks(item) and not device_in_id:
        listed = markers.selected_values(item, "tf_devices") or []
        reasons = [_first_missing([device]) for device in listed]
        if reasons and all(reasons):
            return reasons[0]
    return None


def _first_missing(names: Sequence[str]) -> str | None:
    """Say which of the devices is missing, if any. The CPU alone needs no import of TensorFlow."""
    if set(names) <= {"cpu"}:
        return None
    from ..subjects import devices

    for name in names:
        reason = devices.why_unavailable(name)
        if reason:
            return reason
    return None
