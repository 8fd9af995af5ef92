"""Holds the classes to `tf_discover_known` and to the overrides, and writes entries to paste."""

from __future__ import annotations

import fnmatch
import importlib.util
import json
from dataclasses import replace
from typing import Iterable, Iterator

from ..checks.known import KnownFailure
from ..report.runs import CheckEntry, ResultEntry
from ..results import NOT_CHECKED, UNCHECKED
from ..spelling import OVERRIDES_TABLE
from .findings import Findings
from .verdicts import Rules, Verdict


def is_listed(name: str, patterns: Iterable[str]) -> bool:
    return any(fnmatch.fnmatchcase(name, pattern) for pattern in patterns)


def apply(verdicts: list[Verdict], rules: Rules) -> list[Verdict]:
    """Xfail the listed classes that fail. In a whole run, fail those whose entry is out of date."""
    outdated = dict(_outdated(verdicts, rules)) if rules.is_whole_run else {}
    applied = []
    for verdict in verdicts:
        if verdict.outcome in ("failed", UNCHECKED):
            if is_listed(verdict.name, rules.known):
                checks = [_with_failures_known(check) for check in verdict.checks]
                reason = "listed in tf_discover_known"
                verdict = Verdict(verdict.name, "xfailed", reason, checks, has_fault=True)
        elif verdict.name in outdated:
            verdict = replace(verdict, outcome="failed", message=outdated[verdict.name])
        applied.append(verdict)
    return applied


def unmatched(patterns: Iterable[str], findings: Findings) -> list[str]:
    names = findings.defined + [class_findings.name for class_findings in findings.classes]
    return [pattern for pattern in patterns if not fnmatch.filter(names, pattern)]


def judge_overrides(findings: Findings, rules: Rules) -> list[Verdict]:
    """Return a red verdict if a `match` names no class. Another run may watch another package."""
    patterns = []
    for entry in rules.overrides.entries:
        patterns += [pattern for pattern in entry.class_patterns if _is_ours(pattern, rules)]
    wrong = unmatched(patterns, findings) if findings.defined else []
    if not wrong:
        return []
    problem = f"in {OVERRIDES_TABLE}, match = {wrong[0]!r} matches no class and no file"
    remedy = "name a class with the module that defines it"
    return [Verdict("overrides", UNCHECKED, f"{NOT_CHECKED}: {problem}; {remedy}", [])]


def entries_to_paste(verdicts: list[Verdict]) -> list[str]:
    """Return the lines of TOML under which the run would be green."""
    lines = []
    for verdict in verdicts:
        if verdict.trial is None:
            continue
        lines += [OVERRIDES_TABLE, f"match = {json.dumps(verdict.name)}"]
        if verdict.outcome == UNCHECKED and not verdict.trial.new_failures:
            lines += ['skip = "it cannot be checked"', ""]
        else:
            lines += [f"known = {_inline_table(verdict.trial.new_failures)}", ""]
    return ["to accept these for now, add this to pyproject.toml:", "", *lines] if lines else []


def _inline_table(failures: list[ResultEntry]) -> str:
    ways_by_format: dict[str, list[str]] = {}
    for failure in failures:
        ways = ways_by_format.setdefault(failure.format, [])
        way = failure.diagnosis.id if failure.diagnosis else str(failure.stage)
        if way not in ways:
            ways.append(way)
    pairs = []
    for format, ways in ways_by_format.items():
        pairs.append(f"{format} = {json.dumps(ways[0] if len(ways) == 1 else ways)}")
    return f"{{ {', '.join(pairs)} }}"


def _is_ours(pattern: str, rules: Rules) -> bool:
    """Whether it is about what this run watches, or else about nothing that can be imported."""
    if any(pattern.startswith(f"{package}.") for package in rules.packages):
        return True
    top_level = pattern.partition(".")[0]
    is_watched = any(package.partition(".")[0] == top_level for package in rules.packages)
    return not is_watched and top_level.isidentifier() and not importlib.util.find_spec(top_level)


def _outdated(verdicts: list[Verdict], rules: Rules) -> Iterator[tuple[str, str]]:
    """Yield classes with their messages. A glob is out of date only once all its classes pass."""
    for pattern in rules.known:
        matched = [verdict for verdict in verdicts if is_listed(verdict.name, [pattern])]
        if not any(verdict.has_fault for verdict in matched):
            message = f"it was to fail, but passed: remove {pattern} from tf_discover_known"
            for verdict in matched:
                if verdict.outcome == "passed":
                    yield verdict.name, message
    for entry in rules.overrides.entries:
        matched = [verdict for verdict in verdicts if entry.matches_class(verdict.name)]
        for known in entry.override.known:
            outcomes = {verdict.name: _instead_of(known, verdict) for verdict in matched}
            if None in outcomes.values():
                continue
            message = f"{known.format} is {known.reason} to fail, but it passed: remove that"
            for name, outcome in outcomes.items():
                if outcome == "passed":
                    yield name, message


def _instead_of(known: KnownFailure, verdict: Verdict) -> str | None:
    results = [result for check in verdict.checks for result in check.results]
    return known.what_happened_instead(list(results))


def _with_failures_known(check: CheckEntry) -> CheckEntry:
    results = [replace(result, known=result.status == "failed") for result in check.results]
    return replace(check, results=results)
