"""`tf_known_failure`: a round trip that must fail, and in the stated way."""

from __future__ import annotations

import re

import pytest

from .. import options
from ..checks.known import KnownFailure
from ..formats import table
from ..results import Result, UsageError
from . import ledger, markers, settings


def read_markers(item: pytest.Item) -> list[KnownFailure]:
    """Return the markers that apply to this test, on the installed versions."""
    other_formats = _formats_of_sibling_tests(item)
    known_failures = []
    for marker in item.iter_markers("tf_known_failure"):
        known = markers.call(marker, _parse_marker)
        if known is not None and known.format not in other_formats:
            known_failures.append(known)
    return known_failures


def is_known(item: pytest.Item, result: Result) -> bool:
    return any(known.explains(result) for known in read_markers(item))


def mismatch_remark(item: pytest.Item, result: Result) -> str | None:
    """Return a remark if a marker is about this format, which fails in another way than stated."""
    about_format = [known for known in read_markers(item) if known.concerns(result)]
    if not about_format or is_known(item, result):
        return None
    mismatch = about_format[0].mismatch(result)
    return f"tf_known_failure: {result.format} fails otherwise than stated: {mismatch}"


def decide_outcome(item: pytest.Item) -> None:
    """Xfail a test that raised nothing if it failed just as its markers state, and else fail it."""
    test_ledger = ledger.for_test(item)
    left_out = _formats_left_out_by_flag(item) if test_ledger.used_default_formats else set()
    known_failures = [known for known in read_markers(item) if known.format not in left_out]
    if not known_failures:
        return

    results: list[Result] = []
    for report in test_ledger.reports:
        results += report.results
    for result in results:
        if result.status == "failed" and not is_known(item, result):
            remark = mismatch_remark(item, result) or "tf_known_failure: another format failed"
            markers.fail(f"{remark}\n{result.message}")
    for known in known_failures:
        instead = known.what_happened_instead(results)
        if instead == "passed":
            instead += "; remove the marker, or narrow it with tf= or keras="
        if instead:
            name = known.format or "the check"
            markers.fail(f"tf_known_failure ({known.reason}): {name} was to fail, but {instead}")

    distinct_reasons = dict.fromkeys(known.reason for known in known_failures)
    pytest.xfail("; ".join(distinct_reasons))


def _formats_of_sibling_tests(item: pytest.Item) -> set[str]:
    """Return the formats for which `tf_formats` has made other tests of the same function."""
    format_in_id = markers.format_in_id(item)
    if format_in_id is None:
        return set()
    formats = markers.listed_values(item, "tf_formats") or ()
    return {table.name_of(format) for format in formats} - {table.name_of(format_in_id)}


def _formats_left_out_by_flag(item: pytest.Item) -> set[str]:
    run_settings = item.config.stash[settings.KEY]
    if "tf_formats" not in run_settings.flags:
        return set()
    return set(table.FORMATS) - set(run_settings.formats or ())


def _parse_marker(
    format: object = None,
    *,
    reason: object,
    stage: object = None,
    diagnosis: object = None,
    match: str | None = None,
    tf: str | None = None,
    keras: str | None = None,
) -> KnownFailure | None:
    """Check the marker's arguments. Return None if it is for other versions than these."""
    if not isinstance(reason, str) or not reason.strip():
        raise UsageError("tf_known_failure: reason= must say why it fails")
    format_name = _parse_format(format)
    pattern = _parse_pattern(match)
    if markers.unmet_version("tf_known_failure", tf, keras):
        return None
    return KnownFailure(format_name, reason, _parse_id(stage), _parse_id(diagnosis), pattern)


def _parse_format(format: object) -> str | None:
    """Return the name under which results list the format, which is a name or a `Format`."""
    name = getattr(format, "name", format)
    if name is None:
        return None
    if not isinstance(name, str):
        problem = f"format= takes one format, not {format!r}"
        raise UsageError(f"tf_known_failure: {problem}; repeat the marker for more")
    return table.built_in_name(name) or name


def _parse_pattern(match: str | None) -> re.Pattern[str] | None:
    if match is None:
        return None
    try:
        return re.compile(match)
    except (re.error, TypeError) as error:
        problem = f"match={match!r} is not a regular expression ({error})"
        raise UsageError(f"tf_known_failure: {problem}") from None


def _parse_id(word: object) -> str | None:
    return None if word is None else options.as_id(word)
