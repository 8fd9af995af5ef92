"""Gathers every test's checks in the controller, for the terminal summary and `--tf-report`."""

from __future__ import annotations

import os
from pathlib import Path
from typing import TYPE_CHECKING, Tuple

import pytest

from ..text import printable_lines
from . import early_start, settings, unchecked
from .own_faults import contained

if TYPE_CHECKING:
    from ..report.runs import Entry

#: The attribute of a test report that holds a `ledger.Attachment`, as JSON text.
ATTACHMENT_ATTRIBUTE = "tfcompat"
#: The attribute of a collection report that names its worker, which xdist does only for tests.
WORKER_ATTRIBUTE = "tfcompat_worker"
#: The effect of a fault in writing or reading an attachment.
SUMMARY_INCOMPLETE = "the summary and the JSON report are incomplete"
#: From best to worst. A test has the worst outcome of its three phases.
_OUTCOMES = ("passed", "skipped", "xfailed", "failed", "error")


#: A test's node id, and its worker under `--dist=each`, where every worker runs every test.
_TestRun = Tuple[str, str]


class Summary:
    """The plugin that reads each test's reports, and prints and writes them when the run ends."""

    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self._settings = config.stash[settings.KEY]
        #: The outcome of every test.
        self._outcomes: dict[_TestRun, str] = {}
        #: The tests that have an attachment, or all tests under `--tf-report`.
        self._entries: dict[_TestRun, Entry] = {}
        #: The xdist worker that last ran each test. It is empty without xdist.
        self._workers: dict[_TestRun, str] = {}
        self._runs_on_each_worker = config.getoption("dist", None) == "each"
        #: For each test that uses a fixture of the plugin's: the format in its id, if any.
        self._formats: dict[str, str | None] = {}
        #: For each run of a test: the seconds that the parts of each of its checks took.
        self._seconds: dict[str, list[dict[str, float]]] = {}
        self._used_baselines: set[str] = set()
        #: For each baseline that was replaced, by its folder: how the old one failed.
        self._replaced_baselines: dict[str, str] = {}
        #: Why the JSON report could not be written, if it could not.
        self._report_problem: str | None = None
        self._ran_to_the_end = False
        self._has_deselected = False

    def pytest_deselected(self, items: list[pytest.Item]) -> None:
        if items:
            self._has_deselected = True

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        """List a file that failed to import, or was skipped as a whole, in the JSON report."""
        if report.passed or not self._settings.report:
            return
        entry = self._entry_for(self._note_test_run(report))
        entry.outcome = "error" if report.failed else "skipped"
        with contained(self._config, SUMMARY_INCOMPLETE):
            entry.message = _message(report)

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        with contained(self._config, SUMMARY_INCOMPLETE):
            self._add_phase(report)

    def pytest_sessionfinish(self, session: pytest.Session, exitstatus: int) -> None:
        was_stopped = session.shouldstop or session.shouldfail
        ended_normally = exitstatus in (pytest.ExitCode.OK, pytest.ExitCode.TESTS_FAILED)
        self._ran_to_the_end = ended_normally and not was_stopped
        if not self._settings.report or self._config.getoption("collectonly"):
            return
        # This problem stands if a fault of the plugin's ends the block.
        self._report_problem = "the report was not written"
        with contained(self._config, self._report_problem):
            self._report_problem = self._write_report(self._settings.report)
        if self._report_problem:
            session.exitstatus = pytest.ExitCode.USAGE_ERROR

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        with contained(self._config, "the summary is missing"):
            lines = self._lines_of_checks() + self._lines_of_baselines()
            if self._settings.report:
                lines.append(self._report_problem or f"report: {self._settings.report}")

            if lines:
                terminalreporter.section("tfcompat")
            for line in lines:
                terminalreporter.line(printable_lines(line))

    def _note_test_run(self, report: pytest.TestReport | pytest.CollectReport) -> _TestRun:
        worker = _worker_of(report)
        test_run = (report.nodeid, worker if self._runs_on_each_worker else "")
        self._workers[test_run] = worker
        return test_run

    def _add_phase(self, report: pytest.TestReport) -> None:
        outcome = _outcome(report)
        test_run = self._note_test_run(report)
        outcome_so_far = self._outcomes.get(test_run, "passed")
        is_worst = _OUTCOMES.index(outcome) >= _OUTCOMES.index(outcome_so_far)
        if is_worst:
            self._outcomes[test_run] = outcome

        has_attachment = hasattr(report, ATTACHMENT_ATTRIBUTE)
        if not has_attachment and not self._settings.report:
            return
        entry = self._entry_for(test_run)
        if is_worst:
            entry.message = _message(report)
            entry.outcome = outcome
            entry.unchecked = unchecked.is_marked(report)
        if has_attachment:
            self._add_attachment(test_run, getattr(report, ATTACHMENT_ATTRIBUTE))

    def _add_attachment(self, test_run: _TestRun, text: str) -> None:
        from .ledger import read_attachment

        attachment = read_attachment(text)
        entry = self._entry_for(test_run)
        entry.checks += attachment.checks
        title = " on ".join(filter(None, test_run))
        self._seconds.setdefault(title, []).extend(attachment.seconds)
        if attachment.uses_checks:
            self._formats[entry.id] = attachment.format
        self._used_baselines.update(attachment.baselines)
        self._replaced_baselines.update(attachment.replaced)
        if attachment.runtime:
            entry.runtime = attachment.runtime

    def _entry_for(self, test_run: _TestRun) -> Entry:
        from ..report.runs import Entry

        return self._entries.setdefault(test_run, Entry(test_run[0], "passed", ""))

    def _fill_in_runtimes(self) -> None:
        """Give its worker's versions to a test that crashed, or ran before TensorFlow's import."""
        from ..versions import Runtime

        runtimes = {}
        for test_run, entry in self._entries.items():
            if entry.runtime:
                runtimes[self._workers[test_run]] = entry.runtime
        for test_run, entry in self._entries.items():
            worker = self._workers[test_run]
            entry.runtime = entry.runtime or runtimes.get(worker)
            # These workers may run different TensorFlows, so none gets the versions of another.
            if self._runs_on_each_worker and worker and not entry.runtime:
                entry.runtime = Runtime()

    def _write_report(self, file: Path) -> str | None:
        """Write the JSON report. Return the problem, if there is one."""
        from ..report import runs
        from ..results import UsageError
        from ..versions import Runtime

        self._fill_in_runtimes()
        runtimes = [entry.runtime for entry in self._entries.values() if entry.runtime]
        # Any of them will do for the run, if it is the same one each time.
        runtime = min(runtimes, key=str, default=Runtime())
        try:
            runs.write(file, runtime, self._entries.values(), self._ran_to_the_end)
        except UsageError as error:
            return str(error)
        return None

    def _lines_of_checks(self) -> list[str]:
        if not self._formats:
            return []
        from ..report import by_format

        entries = [entry for entry in self._entries.values() if entry.id in self._formats]
        verbose = self._config.getoption("verbose") > 0
        lines: list[str] = []
        if verbose:
            lines += by_format.times(self._seconds)
        lines += by_format.lines(entries, self._formats, verbose)
        return lines

    def _lines_of_baselines(self) -> list[str]:
        lines = self._remarks_on_unused_baselines()
        for folder, failure in sorted(self._replaced_baselines.items()):
            lines.append(f"replaced a baseline that no longer held: {os.path.relpath(folder)}")
            lines.append(f"  {failure}")
        if not lines:
            return []
        from ..report.text import wrapped

        return wrapped(lines)

    def _remarks_on_unused_baselines(self) -> list[str]:
        root = self._config.rootpath
        outcomes = {nodeid: outcome for (nodeid, _), outcome in self._outcomes.items()}
        test_files = {nodeid.partition("::")[0] for nodeid in outcomes}
        test_folders = {file.rpartition("/")[0] for file in test_files}
        if not any((root / folder / "__tfcompat__").is_dir() for folder in test_folders):
            return []
        from .baseline_folders import remarks_on_unused

        return remarks_on_unused(root, outcomes, self._used_baselines, self._is_whole_run())

    def _is_whole_run(self) -> bool:
        """Whether every test of the collected files has run, for all formats and devices."""
        if early_start.selects_tests(self._config) or self._has_deselected:
            return False
        if "tf_formats" in self._settings.flags or "tf_devices" in self._settings.flags:
            return False
        return self._ran_to_the_end


def _worker_of(report: pytest.TestReport | pytest.CollectReport) -> str:
    if hasattr(report, "node"):
        return str(report.node.gateway.id)
    return getattr(report, WORKER_ATTRIBUTE, "")


def _outcome(report: pytest.TestReport) -> str:
    """Return the one of `_OUTCOMES` that this phase had."""
    if report.failed:
        is_error = report.when in ("setup", "teardown") or unchecked.is_marked(report)
        return "error" if is_error else "failed"
    if report.skipped:
        return "xfailed" if hasattr(report, "wasxfail") else "skipped"
    return "passed"


def _message(report: pytest.TestReport | pytest.CollectReport) -> str:
    """Return the reason for an xfail or a skip, or the message of a failure."""
    if hasattr(report, "wasxfail"):
        return str(report.wasxfail)
    if isinstance(report.longrepr, (tuple, list)):
        # pytest describes a skip by its file, line and reason.
        return str(report.longrepr[2]).replace("Skipped: ", "", 1)
    from .. import internals

    crash = internals.CRASH.get(report.longrepr)
    if crash:
        return str(crash.message)
    return str(report.longreprtext)
