"""Ends a run of the cases with their catalogue: each failure in one line, and what became of it."""

import textwrap
from collections import Counter
from pathlib import PurePosixPath

import pytest

from pytest_tfcompat.plugin.ledger import read_attachment
from pytest_tfcompat.plugin.summary import ATTACHMENT_ATTRIBUTE
from pytest_tfcompat.report.text import WIDTH

#: Each test of a case gives words. The case is listed under the one that comes last here.
MEANINGS = {
    "n/a": "not applicable here",
    "green": "with no finding in this run: mended here, between two versions, or beyond the plugin",
    "warns": "with only a warning",
    "fixed": "reproduced and fixed",
    "RED": "with a red test",
}


class Catalogue:
    def __init__(self):
        self.words_by_file = {}

    def pytest_collectreport(self, report):
        if not report.passed:
            self.pytest_runtest_logreport(report)

    def pytest_runtest_logreport(self, report):
        file = PurePosixPath(report.nodeid.partition("::")[0])
        if file.match("test_*.py") and file.parts[0] == "cases":
            self.words_by_file.setdefault(file, {"n/a"}).update(words_earned(report))

    # As the outermost wrapper, this prints after pytest's own list of skips and xfails.
    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_terminal_summary(self, terminalreporter, config):
        yield
        if self.words_by_file:
            terminalreporter.section("cases")
            for line in self.lines(config.rootpath):
                terminalreporter.line(line)

    def lines(self, root):
        counts = Counter()
        folder = None
        # The five cases at the top of the folder come first.
        for file in sorted(self.words_by_file, key=lambda file: (len(file.parts), file)):
            if file.parent != folder:
                folder = file.parent
                yield f"{folder}/"
            word = max(self.words_by_file[file], key=list(MEANINGS).index)
            counts[word] += 1
            start = f"  {word:<7}"
            yield start + textwrap.shorten(title(root / file), WIDTH - len(start))
        yield ""
        for word in reversed(list(MEANINGS)):
            if counts[word]:
                yield f"{word:<7}{counts[word]} {MEANINGS[word]}"


def words_earned(report):
    if report.failed:
        yield "RED"
    if report.passed and report.when == "call":
        yield "green"
    if hasattr(report, ATTACHMENT_ATTRIBUTE):
        for check in read_attachment(getattr(report, ATTACHMENT_ATTRIBUTE)).checks:
            if any(result.status == "failed" for result in check.results):
                yield "fixed"
            if check.warnings:
                yield "warns"


def title(file):
    return file.read_text(encoding="utf-8").partition("\n")[0].lstrip("r").strip('"')
