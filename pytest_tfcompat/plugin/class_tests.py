"""`--tf-discover` in the controller: reports each class as a test, after the project's own.

`discovery.py` makes the checks, in each process that runs tests.
"""

from __future__ import annotations

import json
from typing import TYPE_CHECKING, Any, Generator

import pytest

from ..bundle import records
from ..discovery import coverage, known_failures, packages, shared_faults, verdicts
from ..discovery.findings import Findings, merge
from ..discovery.verdicts import Rules, Verdict
from ..results import UNCHECKED
from ..text import printable
from . import ledger, selection, settings, unchecked
from .discovery import FINDINGS_KEY, Discovery
from .summary import ATTACHMENT_ATTRIBUTE

if TYPE_CHECKING:
    import pluggy

#: Takes the place of a file's name in the id of a class's test.
_FILE = "tfcompat"
#: Where pytest's cache keeps the ids that `--lf` runs.
_LAST_FAILED = "cache/lastfailed"


class ClassTests:
    """The plugin that merges what each process has found, and logs a test for each class."""

    def __init__(self, config: pytest.Config, discovery: Discovery) -> None:
        self._config = config
        self._settings = config.stash[settings.KEY]
        #: The discovery of this process, which has run the tests unless xdist's workers have.
        self._discovery = discovery
        #: What has arrived, on the tests' reports and from the workers that have ended.
        self._parts: list[Findings] = []
        self._has_workers = False
        self._has_missed_tests = False
        #: The ids of the tests that show the failures of classes.
        self._showing_tests: set[str] = set()
        self._summary_lines: list[str] = []

    def pytest_deselected(self, items: list[pytest.Item]) -> None:
        self._has_missed_tests = self._has_missed_tests or bool(items)

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        self._has_missed_tests = self._has_missed_tests or report.failed

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        self._take(getattr(report, FINDINGS_KEY, None))
        # A test that has failed may have ended before it used its classes.
        self._has_missed_tests = self._has_missed_tests or report.failed

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: object) -> None:
        """An xdist worker that has crashed leaves nothing. Its test fails, or is run again."""
        self._has_workers = True
        self._take(getattr(node, "workeroutput", {}).get(FINDINGS_KEY))

    def _take(self, text: str | None) -> None:
        if text:
            self._parts.append(records.from_json(Findings, json.loads(text)))

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtestloop(
        self, session: pytest.Session
    ) -> Generator[None, pluggy.Result[object], None]:
        outcome = yield
        stopped_early = outcome.excinfo is not None
        if not self._has_workers:
            self._parts.append(self._discovery.last_findings())
        findings = merge(self._parts)
        if stopped_early and not findings.classes and not findings.unknown:
            return
        if findings.unknown:
            problem = f"--tf-discover: cannot find the package {findings.unknown[0]!r}"
            remedy = "name it as the tests import it, and see that it is on the import path"
            _raise_from_wrapper(outcome, pytest.UsageError(f"{problem}: {remedy}"))
        elif not self._config.getoption("collectonly"):
            self._report_classes(session, findings, stopped_early)

    @pytest.hookimpl(trylast=True)
    def pytest_sessionfinish(self) -> None:
        """`--lf` cannot collect a class, so it is given the tests that use one which has failed."""
        cache = getattr(self._config, "cache", None)
        if cache and self._showing_tests:
            failed = cache.get(_LAST_FAILED, {})
            cache.set(_LAST_FAILED, {**failed, **dict.fromkeys(sorted(self._showing_tests), True)})

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        if self._summary_lines:
            terminalreporter.section("tfcompat discovery")
        for line in self._summary_lines:
            terminalreporter.line(printable(line))

    def _report_classes(
        self, session: pytest.Session, findings: Findings, stopped_early: bool
    ) -> None:
        rules = self._make_rules(stopped_early)
        class_verdicts = known_failures.apply(verdicts.judge_classes(findings, rules), rules)
        run_verdicts = verdicts.judge_run(findings, class_verdicts, rules)
        run_verdicts += known_failures.judge_overrides(findings, rules)
        self._showing_tests = _tests_that_show(class_verdicts, findings)
        class_verdicts = shared_faults.grouped(class_verdicts)
        for verdict in [*class_verdicts, *run_verdicts]:
            session.testscollected += 1
            self._log_as_test(verdict)

        verbose = self._config.getoption("verbose") > 0
        self._summary_lines = coverage.summary_lines(findings, class_verdicts, rules, verbose)

    def _make_rules(self, stopped_early: bool) -> Rules:
        is_whole_run = not stopped_early and not self._selects_a_part()
        assert self._settings.overrides is not None
        return Rules(
            packages=self._settings.discover,
            known=self._settings.discover_known,
            overrides=self._settings.overrides,
            strict=self._settings.strict,
            is_whole_run=is_whole_run and not self._has_missed_tests,
            must_check_something=is_whole_run or (not stopped_early and self._is_on_command_line()),
        )

    def _is_on_command_line(self) -> bool:
        """Whether `--tf-discover` is on the command line itself, and not only in an ini file."""
        arguments = self._config.invocation_params.args
        return any(str(argument).startswith("--tf-discover") for argument in arguments)

    def _selects_a_part(self) -> bool:
        """Whether the command line picks only some files, tests, classes or formats."""
        has_one_class = any(map(packages.may_be_class, self._settings.discover))
        if has_one_class or "tf_formats" in self._settings.flags:
            return True
        return not selection.has_all_tests(self._config)

    def _log_as_test(self, verdict: Verdict) -> None:
        """Call the hooks that pytest calls for a test, so that every reporter shows the verdict."""
        hook = self._config.hook
        nodeid = f"{_FILE}::{verdict.name}"
        # With the bare name as the title, `-v` would print the dots in it as `::`.
        location = (_FILE, None, f"class {verdict.name}")
        hook.pytest_runtest_logstart(nodeid=nodeid, location=location)
        for when in ("setup", "call", "teardown"):
            fields: dict[str, Any] = {"outcome": "passed", "longrepr": None, "when": when}
            if when == "call":
                fields.update(_outcome_fields(verdict))
                fields[ATTACHMENT_ATTRIBUTE] = _attachment(verdict)
            fields["user_properties"] = _junit_properties(verdict)
            hook.pytest_runtest_logreport(report=pytest.TestReport(nodeid, location, {}, **fields))
        hook.pytest_runtest_logfinish(nodeid=nodeid, location=location)


def _tests_that_show(class_verdicts: list[Verdict], findings: Findings) -> set[str]:
    """A class that is used inside others is judged by their checks too."""
    by_name = {class_findings.name: class_findings for class_findings in findings.classes}
    tests = set()
    for verdict in class_verdicts:
        if verdict.trial is None:
            continue
        tests.add(verdict.trial.test)
        for parent in by_name.keys() & verdict.trial.parents:
            tests.update(trial.test for trial in by_name[parent].trials)
    return tests - {""}


def _raise_from_wrapper(outcome: pluggy.Result[object], error: Exception) -> None:
    """Make the wrapped hook raise the error. pluggy has `force_exception` from version 1.1."""
    if not hasattr(outcome, "force_exception"):
        raise error
    outcome.force_exception(error)


def _junit_properties(verdict: Verdict) -> list[tuple[str, object]]:
    properties = ledger.junit_properties(verdict.checks)
    if verdict.outcome == UNCHECKED:
        return [unchecked.JUNIT_PROPERTY, *properties]
    return properties


def _attachment(verdict: Verdict) -> str:
    # The summary has a section for the classes, so its list of checks leaves them out.
    attachment = ledger.Attachment(
        checks=verdict.checks, uses_checks=False, format=None, baselines=[], runtime=None
    )
    return ledger.write_attachment(attachment)


def _outcome_fields(verdict: Verdict) -> dict[str, object]:
    """Return the arguments of `TestReport` that express the verdict."""
    if verdict.outcome == "passed":
        return {"outcome": "passed"}
    if verdict.outcome in ("failed", UNCHECKED):
        return {
            "outcome": "failed",
            "longrepr": verdict.message,
            unchecked.ATTRIBUTE: verdict.outcome == UNCHECKED,
        }
    fields: dict[str, object] = {"outcome": "skipped", "longrepr": (_FILE, 0, verdict.message)}
    if verdict.outcome == "xfailed":
        fields["wasxfail"] = verdict.message
    return fields
