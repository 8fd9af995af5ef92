"""`--tf-discover` in the controller: reports each class as a test, after the project's own.

`discovery.py` makes the checks, in each process that runs tests.
"""

from __future__ import annotations

import json
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Generator

import pytest

from ..bundle import records
from ..discovery import coverage, verdicts
from ..discovery.findings import Findings, merge
from ..discovery.verdicts import Rules, Verdict
from ..results import UNCHECKED
from ..text import printable
from . import early_start, ledger, settings, unchecked
from .discovery import WORKER_OUTPUT_KEY, Discovery
from .summary import ATTACHMENT_ATTRIBUTE

if TYPE_CHECKING:
    import pluggy

#: Takes the place of a file's name in the id of a class's test.
_FILE = "tfcompat"


class ClassTests:
    """The plugin that merges what each process has found, and logs a test for each class."""

    def __init__(self, config: pytest.Config, discovery: Discovery) -> None:
        self._config = config
        self._settings = config.stash[settings.KEY]
        #: The discovery of this process, which has run the tests unless xdist's workers have.
        self._discovery = discovery
        self._worker_findings: list[Findings] = []
        self._lost_a_worker = False
        self._summary_lines: list[str] = []

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: object) -> None:
        """Take the findings of an xdist worker that has ended. One that crashed leaves none."""
        text = getattr(node, "workeroutput", {}).get(WORKER_OUTPUT_KEY)
        if text:
            self._worker_findings.append(records.from_json(Findings, json.loads(text)))
        else:
            self._lost_a_worker = True

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtestloop(
        self, session: pytest.Session
    ) -> Generator[None, pluggy.Result[object], None]:
        outcome = yield
        stopped_early = outcome.excinfo is not None
        if stopped_early and not session.shouldfail and not self._worker_findings:
            return
        findings = merge(self._worker_findings or [self._discovery.findings()])
        if findings.unknown:
            problem = f"--tf-discover: cannot find the package {findings.unknown[0]!r}"
            remedy = "name it as the tests import it, and see that it is on the import path"
            _raise_from_wrapper(outcome, pytest.UsageError(f"{problem}: {remedy}"))
        elif not self._config.getoption("collectonly"):
            self._report_classes(session, findings, stopped_early)

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        if self._summary_lines:
            terminalreporter.section("tfcompat discovery")
        for line in self._summary_lines:
            terminalreporter.line(printable(line))

    def _report_classes(
        self, session: pytest.Session, findings: Findings, stopped_early: bool
    ) -> None:
        rules = self._make_rules(stopped_early)
        if self._lost_a_worker:
            gap = "a worker crashed: the classes that it checked are missing here"
            findings = replace(findings, gaps=[*findings.gaps, gap])

        class_verdicts = verdicts.judge_classes(findings, rules)
        run_verdicts = verdicts.judge_run(findings, class_verdicts, rules)
        for verdict in [*class_verdicts, *run_verdicts]:
            session.testscollected += 1
            self._log_as_test(verdict)

        verbose = self._config.getoption("verbose") > 0
        lines = coverage.summary_lines(findings, class_verdicts, rules, verbose)
        self._summary_lines = [*findings.gaps, *lines]

    def _make_rules(self, stopped_early: bool) -> Rules:
        ran_to_the_end = not stopped_early and not self._lost_a_worker
        is_whole_run = ran_to_the_end and not self._selects_a_part()
        return Rules(
            packages=self._settings.discover,
            known=self._settings.discover_known,
            strict=self._settings.strict,
            is_whole_run=is_whole_run,
            must_check_something=is_whole_run or (ran_to_the_end and self._is_on_command_line()),
        )

    def _is_on_command_line(self) -> bool:
        """Whether `--tf-discover` is on the command line itself, and not only in an ini file."""
        arguments = self._config.invocation_params.args
        return any(str(argument).startswith("--tf-discover") for argument in arguments)

    def _selects_a_part(self) -> bool:
        """Whether the command line picks only some files, tests or formats."""
        paths = self._config.getoption("file_or_dir") or ()
        if any(path.endswith(".py") for path in paths):
            return True
        return "tf_formats" in self._settings.flags or early_start.selects_tests(self._config)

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
    # The summary's table of formats lists only the classes with a fault or a warning.
    is_listed = verdict.has_fault or any(check.warnings for check in verdict.checks)
    attachment = ledger.Attachment(
        checks=verdict.checks, uses_checks=is_listed, format=None, baselines=[], runtime=None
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
