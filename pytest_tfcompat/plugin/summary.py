"""Gathers every test's checks, in the controller: the terminal summary and `--tf-report`."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

from .. import internals
from ..text import printable_lines
from ..versions import Runtime
from . import early_start, settings, unchecked
from .own_faults import contained

if TYPE_CHECKING:
    from ..report.runs import Entry

#: On a test report: its ledger, as JSON text.
ATTRIBUTE = "tfcompat"
INCOMPLETE = "the summary and the JSON report are incomplete"
_PHASE_RANK = ("passed", "skipped", "xfailed", "failed", "error")


class Summary:
    def __init__(self, config: pytest.Config) -> None:
        self._config, self._settings = config, config.stash[settings.KEY]
        self._outcomes: dict[str, str] = {}
        self._tests: dict[str, Entry] = {}
        #: For each test that uses a fixture of ours: the format in its id, if any.
        self._formats: dict[str, str | None] = {}
        #: For each test: the time that the parts of each of its checks took.
        self._seconds: dict[str, list[dict[str, float]]] = {}
        self._baselines: set[str] = set()
        self._replaced: dict[str, str] = {}
        self._runtime = Runtime()
        self._problem: str | None = None
        self._finished = self._deselected = False

    def pytest_deselected(self, items: list[pytest.Item]) -> None:
        self._deselected |= bool(items)

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if not report.passed and self._settings.report:
            test = self._test(report.nodeid)
            test.outcome = "error" if report.failed else "skipped"
            with contained(self._config, INCOMPLETE):
                test.message = _message(report)

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        with contained(self._config, INCOMPLETE):
            self._add(report)

    def _add(self, report: pytest.TestReport) -> None:
        outcome = _outcome(report)
        so_far = self._outcomes.get(report.nodeid, "passed")
        is_worst = _PHASE_RANK.index(outcome) >= _PHASE_RANK.index(so_far)
        if is_worst:
            self._outcomes[report.nodeid] = outcome
        if not hasattr(report, ATTRIBUTE) and not self._settings.report:
            return
        test = self._test(report.nodeid)
        if is_worst:
            test.outcome, test.message = outcome, _message(report)
            test.unchecked = unchecked.is_marked(report)
        if hasattr(report, ATTRIBUTE):
            from .ledger import read_attachment

            attached = read_attachment(getattr(report, ATTRIBUTE))
            test.checks += attached.checks
            self._seconds.setdefault(test.id, []).extend(attached.seconds)
            if attached.uses_checks:
                self._formats[test.id] = attached.format
            self._baselines.update(attached.baselines)
            self._replaced.update(attached.replaced)
            self._runtime = attached.runtime or self._runtime

    def pytest_sessionfinish(self, session: pytest.Session, exitstatus: int) -> None:
        stopped = session.shouldstop or session.shouldfail
        ended_well = exitstatus in (pytest.ExitCode.OK, pytest.ExitCode.TESTS_FAILED)
        self._finished = ended_well and not stopped
        if self._settings.report and not self._config.getoption("collectonly"):
            self._problem = "the report was not written"
            with contained(self._config, self._problem):
                self._problem = self._write_report(self._settings.report)
            if self._problem:
                session.exitstatus = pytest.ExitCode.USAGE_ERROR

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        with contained(self._config, "the summary is missing"):
            lines = self._table() + self._unused_baselines()
            for folder, failure in sorted(self._replaced.items()):
                lines += [f"replaced a baseline that had failed: {folder}", f"  {failure}"]
            if self._settings.report:
                lines.append(self._problem or f"report: {self._settings.report}")
            if lines:
                terminalreporter.section("tfcompat")
            for line in lines:
                terminalreporter.line(printable_lines(line))

    def _write_report(self, file: Path) -> str | None:
        """Returns the problem, if there is one."""
        from ..report import runs
        from ..results import UsageError

        try:
            runs.write(file, self._runtime, self._tests.values(), self._finished)
        except UsageError as error:
            return str(error)
        return None

    def _test(self, nodeid: str) -> Entry:
        from ..report.runs import Entry

        return self._tests.setdefault(nodeid, Entry(nodeid, "passed", ""))

    def _table(self) -> list[str]:
        if not self._formats:
            return []
        from ..formats.table import FORMATS
        from ..report import by_format

        tests = [test for test in self._tests.values() if test.id in self._formats]
        verbose = self._config.getoption("verbose") > 0
        times = by_format.times(self._seconds, list(FORMATS)) if verbose else []
        return [*times, *by_format.lines(tests, self._formats, list(FORMATS), verbose)]

    def _unused_baselines(self) -> list[str]:
        root = self._config.rootpath
        folders = {nodeid.partition("::")[0].rpartition("/")[0] for nodeid in self._outcomes}
        if not any((root / folder / "__tfcompat__").is_dir() for folder in folders):
            return []
        from .baseline_folders import remarks

        flags = self._settings.flags & {"tf_formats", "tf_devices"}
        narrowed = early_start.selects(self._config) or flags or self._deselected
        complete = self._finished and not narrowed
        return list(remarks(root, self._outcomes, self._baselines, complete))


def _outcome(report: pytest.TestReport) -> str:
    if report.failed:
        is_error = report.when in ("setup", "teardown") or unchecked.is_marked(report)
        return "error" if is_error else "failed"
    if report.skipped:
        return "xfailed" if hasattr(report, "wasxfail") else "skipped"
    return "passed"


def _message(report: Any) -> str:
    if hasattr(report, "wasxfail"):
        return str(report.wasxfail)
    if isinstance(report.longrepr, (tuple, list)):
        return str(report.longrepr[2]).replace("Skipped: ", "", 1)
    crash = internals.CRASH.get(report.longrepr)
    return str(crash.message if crash else report.longreprtext)
