"""Ends a run of the cases with their catalogue: each failure in one line, and what became of it."""

import textwrap
from collections import Counter
from pathlib import PurePosixPath

import pytest

from pytest_tfcompat.plugin.ledger import read_attachment
from pytest_tfcompat.plugin.summary import ATTACHMENT_ATTRIBUTE
from pytest_tfcompat.report.text import WIDTH

#: A case's label is the last of these that its tests have earned.
MEANINGS = {
    "n/a": "not applicable here",
    "green": "with no finding in this run: mended here, between two versions, or beyond the plugin",
    "warns": "with only a warning",
    "fails": "reproduced, with no check that passes",
    "fixed": "reproduced and fixed",
    "RED": "with a red test",
}


class Catalogue:
    def __init__(self):
        self.labels_by_file = {}
        self.files_with_a_pass = set()

    def pytest_collectreport(self, report):
        if not report.passed:
            self.pytest_runtest_logreport(report)

    def pytest_runtest_logreport(self, report):
        file = PurePosixPath(report.nodeid.partition("::")[0])
        if file.match("test_*.py") and file.parts[0] == "cases":
            checks = checks_of(report)
            self.labels_by_file.setdefault(file, {"n/a"}).update(labels_earned(report, checks))
            if any(map(has_passed, checks)):
                self.files_with_a_pass.add(file)

    # As the outermost wrapper, this prints after pytest's own list of skips and xfails.
    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_terminal_summary(self, terminalreporter, config):
        yield
        if self.labels_by_file:
            terminalreporter.section("cases")
            for line in self.lines(config.rootpath):
                terminalreporter.line(line)

    def lines(self, root):
        counts = Counter()
        folder = None
        # The five cases at the top of the folder come first.
        for file in sorted(self.labels_by_file, key=lambda file: (len(file.parts), file)):
            if file.parent != folder:
                folder = file.parent
                yield f"{folder}/"
            label = max(self.labels_by_file[file], key=list(MEANINGS).index)
            if label == "fails" and file in self.files_with_a_pass:
                label = "fixed"
            counts[label] += 1
            start = f"  {label:<7}"
            yield start + textwrap.shorten(title(root / file), WIDTH - len(start))
        yield ""
        for label in reversed(list(MEANINGS)):
            if counts[label]:
                yield f"{label:<7}{counts[label]} {MEANINGS[label]}"


def labels_earned(report, checks):
    if report.failed:
        yield "RED"
    if report.passed and report.when == "call":
        yield "green"
    for check in checks:
        if any(result.status == "failed" for result in check.results):
            yield "fails"
        if check.warnings:
            yield "warns"


def checks_of(report):
    if not hasattr(report, ATTACHMENT_ATTRIBUTE):
        return []
    return read_attachment(getattr(report, ATTACHMENT_ATTRIBUTE)).checks


def has_passed(check):
    return {result.status for result in check.results} - {"skipped"} == {"passed"}


def title(file):
    return file.read_text(encoding="utf-8").partition("\n")[0].lstrip("r").strip('"')
