"""`--tf-discover` in the controller: reports each class as a test, after the project's own."""

from __future__ import annotations

import json
from dataclasses import replace
from typing import Any, Generator

import pytest

from ..bundle import records
from ..discovery import coverage, findings, verdicts
from ..results import UNCHECKED
from ..text import printable
from . import early_start, ledger, settings, unchecked
from .discovery import OUTPUT, Discovery
from .summary import ATTRIBUTE

_FILE = "tfcompat"


class ClassTests:
    def __init__(self, config: pytest.Config, own: Discovery) -> None:
        self._config, self._own = config, own
        self._of_workers: list[findings.Findings] = []
        self._lost_a_worker = False
        self._lines: list[str] = []

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any) -> None:
        text = getattr(node, "workeroutput", {}).get(OUTPUT)
        if text:
            self._of_workers.append(records.from_json(findings.Findings, json.loads(text)))
        self._lost_a_worker |= not text

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtestloop(self, session: pytest.Session) -> Generator[None, Any, None]:
        outcome = yield
        stopped = outcome.excinfo is not None
        if stopped and not (session.shouldfail or self._of_workers):
            return
        found = findings.merged(self._of_workers or [self._own.findings()])
        if found.unknown:
            problem = f"--tf-discover: cannot find the package {found.unknown[0]!r}"
            remedy = "name it as the tests import it, and see that it is on the import path"
            self._refuse(outcome, pytest.UsageError(f"{problem}: {remedy}"))
        elif not self._config.getoption("collectonly"):
            self._report(session, found, stopped)

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        if self._lines:
            terminalreporter.section("tfcompat discovery")
        for line in self._lines:
            terminalreporter.line(printable(line))

    @staticmethod
    def _refuse(outcome: Any, error: Exception) -> None:
        if not hasattr(outcome, "force_exception"):  # Before pluggy 1.1.
            raise error
        outcome.force_exception(error)

    def _report(self, session: pytest.Session, found: findings.Findings, stopped: bool) -> None:
        chosen = self._config.stash[settings.KEY]
        is_whole = not (stopped or self._lost_a_worker or self._runs_a_part())
        must_check = is_whole or (self._is_typed() and not (stopped or self._lost_a_worker))
        rules = verdicts.Rules(
            chosen.discover, chosen.discover_known, chosen.strict, is_whole, must_check
        )
        if self._lost_a_worker:
            lost = "a worker crashed: the classes that it checked are missing here"
            found = replace(found, gaps=[*found.gaps, lost])
        judged = verdicts.of(found, rules)
        for verdict in [*judged, *verdicts.of_the_run(found, judged, rules)]:
            session.testscollected += 1
            self._log(verdict)
        verbose = self._config.getoption("verbose") > 0
        self._lines = [*found.gaps, *coverage.lines(found, judged, rules, verbose)]

    def _is_typed(self) -> bool:
        """Whether the flag is on the command line itself, and not in an ini file's `addopts`."""
        arguments = map(str, self._config.invocation_params.args)
        return any(argument.startswith("--tf-discover") for argument in arguments)

    def _runs_a_part(self) -> bool:
        config = self._config
        names_files = any(one.endswith(".py") for one in config.getoption("file_or_dir") or ())
        has_formats = "tf_formats" in config.stash[settings.KEY].flags
        return names_files or has_formats or early_start.selects(config)

    def _log(self, verdict: verdicts.Verdict) -> None:
        hook, nodeid = self._config.hook, f"{_FILE}::{verdict.name}"
        # With the bare name as its title, `-v` would print the dots in it as `::`.
        location = (_FILE, None, f"class {verdict.name}")
        hook.pytest_runtest_logstart(nodeid=nodeid, location=location)
        for when in ("setup", "call", "teardown"):
            fields = _outcome_fields(verdict) if when == "call" else {}
            fields = {"outcome": "passed", "longrepr": None, **fields}
            fields["user_properties"] = _junit_properties(verdict)
            report = pytest.TestReport(nodeid, location, {}, when=when, **fields)
            hook.pytest_runtest_logreport(report=report)
        hook.pytest_runtest_logfinish(nodeid=nodeid, location=location)


def _junit_properties(verdict: verdicts.Verdict) -> list[tuple[str, object]]:
    properties = ledger.junit_properties(verdict.checks)
    return [unchecked.PROPERTY, *properties] if verdict.outcome == UNCHECKED else properties


def _outcome_fields(verdict: verdicts.Verdict) -> dict[str, Any]:
    # The table of formats lists only the classes that have something to tell.
    is_listed = verdict.has_fault or any(one.warnings for one in verdict.checks)
    attachment = ledger.Attachment(verdict.checks, is_listed, None, [], None)
    attached = {ATTRIBUTE: json.dumps(records.to_json(attachment))}
    if verdict.outcome in ("failed", UNCHECKED):
        marked = {unchecked.ATTRIBUTE: verdict.outcome == UNCHECKED}
        return {"outcome": "failed", "longrepr": verdict.message, **marked, **attached}
    if verdict.outcome == "passed":
        return attached
    expected = {"wasxfail": verdict.message} if verdict.outcome == "xfailed" else {}
    return {"outcome": "skipped", "longrepr": (_FILE, 0, verdict.message), **expected, **attached}
