"""The terminal summary of one run: the checks that need a look, the skips and the warnings."""

from __future__ import annotations

import re
from collections import Counter
from typing import Iterator, Mapping, NamedTuple

from ..results import UNCHECKED
from .activity import EXPLAINING, ORIGINAL
from .runs import Entry, ResultEntry
from .text import WIDTH, shortened, wrapped

#: The word for each status of a result.
_WORDS = {"passed": "ok", "failed": "FAILED", "skipped": "skipped", UNCHECKED: "NOT CHECKED"}
_RED_WORDS = ("NOT CHECKED", "FAILED")
#: A red result that did not fail its test: the test got it from `.check`, or caught the error.
_HANDLED = "handled by the test"
_WORST_LAST = ("ok", "skipped", "known", _HANDLED, *_RED_WORDS)
#: Leaves room for the words around an id.
_LONGEST_ID = WIDTH - 12


class _Verdict(NamedTuple):
    """What one result adds to the summary."""

    check: str
    #: The format, with its device and where it was loaded. Empty for a test that was skipped as a
    #: whole, and has no format in its id.
    target: str
    word: str
    #: A line for below the checks.
    note: str | None


def lines(tests: list[Entry], formats: Mapping[str, str | None], verbose: bool) -> list[str]:
    """The lines of the summary.

    `formats` maps the id of each test to the format that the id names, if it names one.
    """
    tests = sorted(tests, key=lambda test: _file_of(test.id))
    verdicts: list[_Verdict] = []
    names_runtime = len({test.runtime for test in tests} - {None}) > 1
    for test in tests:
        title = _without_format(test.id, formats[test.id])
        if names_runtime and test.runtime:
            title += f" ({test.runtime})"
        verdicts.extend(_verdicts(test, title, formats[test.id]))
    if not verdicts:
        return []
    return wrapped(
        [
            *_check_lines(verdicts, verbose),
            *_note_lines(verdicts),
            *_warning_lines(tests, verbose),
            _totals_line(verdicts),
        ]
    )


def _verdicts(test: Entry, test_title: str, format: str | None) -> Iterator[_Verdict]:
    if not test.checks and test.outcome == "skipped":
        yield _Verdict(test_title, format or "", "skipped", f"skipped: {test.message}")
    for number, check in enumerate(test.checks, 1):
        title = test_title
        if len(test.checks) > 1:
            title += f" #{number} {check.model}"
        devices = {result.device for result in check.results}
        for result in check.results:
            word = _word(result, test)
            note = result.message if word == "skipped" else None
            yield _Verdict(title, _target(result, names_device=len(devices) > 1), word, note)


def _without_format(test_id: str, format: str | None) -> str:
    """Removes the format from an id, so that the tests which `tf_formats` made share one line."""
    if format is None:
        return test_id
    name = re.escape(format)
    return re.sub(rf"\[{name}\]$|(?<=\[){name}-|-{name}(?=[-\]])", "", test_id, count=1)


def _target(result: ResultEntry, names_device: bool) -> str:
    target = result.format
    if names_device:
        target += f" on {result.device}"
    if result.load_in:
        target += f" in {result.load_in}"
    return target


def _word(result: ResultEntry, test: Entry) -> str:
    if result.known:
        return "known"
    word = _WORDS[result.status]
    if word not in _RED_WORDS or test.outcome in ("failed", "error"):
        return word
    return "known" if test.outcome == "xfailed" else _HANDLED


def _check_lines(verdicts: list[_Verdict], verbose: bool) -> Iterator[str]:
    """Yields a line for each check that made its test red, or with -v, for every check."""
    for check, words in _worst_words(verdicts).items():
        if not verbose and set(words.values()).isdisjoint(_RED_WORDS):
            continue
        groups = []
        for word in reversed(_WORST_LAST):
            targets = [target for target in words if words[target] == word]
            if targets:
                groups.append(f"{word}: {', '.join(targets)}")
        yield f"{shortened(check, WIDTH)}  {'; '.join(groups)}"


def _worst_words(verdicts: list[_Verdict]) -> dict[str, dict[str, str]]:
    """The word to show, by check and target. Where results share a target, the worst one shows."""
    checks: dict[str, dict[str, str]] = {}
    for verdict in verdicts:
        if verdict.target:
            words = checks.setdefault(verdict.check, {})
            so_far = words.get(verdict.target, "ok")
            words[verdict.target] = max(so_far, verdict.word, key=_WORST_LAST.index)
    return checks


def _note_lines(verdicts: list[_Verdict]) -> Iterator[str]:
    checks_by_note: dict[str, list[str]] = {}
    for verdict in verdicts:
        if verdict.note:
            checks_by_note.setdefault(verdict.note, []).append(verdict.check)
    for note, checks in checks_by_note.items():
        if len(checks) > 1:
            yield f"{note} ({len(checks)} times)"
        else:
            yield f"{note} (in {shortened(checks[0], _LONGEST_ID)})"


def _warning_lines(tests: list[Entry], verbose: bool) -> Iterator[str]:
    """Yields one line for each warning, or with -v, one for each test that has it."""
    ids_by_warning: dict[str, list[str]] = {}
    for test in tests:
        for check in test.checks:
            for warning in check.warnings:
                ids_by_warning.setdefault(str(warning), []).append(test.id)
    for text, repeated_ids in ids_by_warning.items():
        places = [shortened(test_id, _LONGEST_ID) for test_id in dict.fromkeys(repeated_ids)]
        if not verbose and len(places) > 1:
            places = [f"{places[0]} and {len(places) - 1} more"]
        for place in places:
            yield f"warning in {place}: {text}"


def _totals_line(verdicts: list[_Verdict]) -> str:
    counts = Counter(verdict.word for verdict in verdicts)
    totals = ", ".join(f"{counts[word]} {word}" for word in _WORST_LAST if counts[word])
    return f"checks: {totals}"


def times(seconds: Mapping[str, list[dict[str, float]]]) -> list[str]:
    """The lines that say how long each part of each check took.

    `seconds` maps the id of each test to the `Activity.seconds` of each of its checks.
    """
    timed = []
    for test_id in sorted(seconds, key=_file_of):
        checks = seconds[test_id]
        for number, seconds_by_part in enumerate(checks, 1):
            title = shortened(test_id, _LONGEST_ID)
            if len(checks) > 1:
                title += f" #{number}"
            parts = sorted(seconds_by_part, key=lambda part: (part != ORIGINAL, part == EXPLAINING))
            durations = [f"{part} {seconds_by_part[part]:.2f}" for part in parts]
            if durations:
                timed.append(f"{title}  {', '.join(durations)}")
    return wrapped(["seconds:", *timed, ""]) if timed else []


def _file_of(test_id: str) -> str:
    return test_id.partition("::")[0]
