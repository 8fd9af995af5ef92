"""The terminal summary: what it lists, and how wide it gets."""

import re

from pytest_tfcompat.report import by_format
from pytest_tfcompat.report.runs import CheckEntry, Entry, ResultEntry, WarningEntry


def entry(name, outcome, statuses, warnings=()):
    results = [ResultEntry(format=format, status=status) for format, status in statuses.items()]
    return Entry(f"a.py::{name}", outcome, "", [CheckEntry("model", results, list(warnings))])


def summary(*tests, verbose=False):
    return by_format.lines(list(tests), {test.id: None for test in tests}, verbose)


SOUND = entry("sound", "passed", {"keras": "passed"})
CAUGHT = entry("caught", "passed", {"keras": "failed", "h5": "unchecked"})
BROKEN = entry("broken", "failed", {"keras": "passed", "h5": "failed", "frozen": "failed"})


def test_only_a_check_that_made_its_test_red_is_listed():
    assert summary(SOUND, CAUGHT, BROKEN) == [
        "a.py::broken  FAILED: h5, frozen; ok: keras",
        "checks: 2 ok, 2 handled by the test, 2 FAILED",
    ]


def test_a_green_run_never_says_failed():
    lines = summary(SOUND, CAUGHT, verbose=True)

    assert lines[:2] == ["a.py::sound  ok: keras", "a.py::caught  handled by the test: keras, h5"]
    assert not re.search("fail", "\n".join(lines), re.IGNORECASE)


def test_long_ids_many_formats_and_long_warnings_fit_100_columns():
    statuses = {f"format_{number}": "failed" for number in range(30)}
    warning = WarningEntry("some-id", "a long warning " * 30)

    lines = summary(entry("x" * 300, "failed", statuses, [warning]))

    assert max(map(len, lines)) <= 100
    assert re.findall(r"format_\d+", " ".join(lines)) == list(statuses)


def test_long_ids_that_differ_only_in_the_middle_keep_their_own_lines():
    sound = entry(f"{'x' * 90}1{'x' * 90}", "passed", {"keras": "passed"})
    broken = entry(f"{'x' * 90}2{'x' * 90}", "failed", {"keras": "failed"})

    text = "\n".join(summary(sound, broken, verbose=True))

    assert ("ok: keras" in text, "FAILED: keras" in text) == (True, True)


def test_the_failure_of_an_xfailed_test_is_known():
    assert summary(entry("expected", "xfailed", {"keras": "failed"})) == ["checks: 1 known"]


def test_a_skip_names_its_test_or_else_is_counted():
    def skipping(name):
        result = ResultEntry(format="frozen", status="skipped", message="frozen: skipped: a table")
        return Entry(f"a.py::{name}", "passed", "", [CheckEntry("model", [result], [])])

    assert summary(skipping("one"))[0] == "frozen: skipped: a table (in a.py::one)"
    assert summary(skipping("one"), skipping("two"))[0] == "frozen: skipped: a table (2 times)"
