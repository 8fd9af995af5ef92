"""The `upgrade` command: what a file does in one TensorFlow, and no longer in another."""

from __future__ import annotations

import contextlib
import enum
from dataclasses import dataclass, replace
from pathlib import Path

from .. import versions
from ..bundle.folder import temporary
from ..bundle.tree import Tree
from ..explain.suspects.custom_objects import UNREGISTERED_OBJECT
from ..explain.suspects.load_options import LAMBDA_IN_CONFIG
from ..isolation import matrix
from ..pipeline.request import Request
from ..results import Report, Result, SetupError, UsageError
from . import saved_file

#: With these causes a file may be sound: the check lacks its classes, or leave to run its code.
_ONLY_LACKS_CODE = (UNREGISTERED_OBJECT.id, LAMBDA_IN_CONFIG.id)


class Change(enum.Enum):
    """Each value heads that part of the command's output."""

    STOPS_LOADING = "stops loading"
    STOPS_RUNNING = "stops running"
    ANSWERS_DIFFERENTLY = "answers differently"
    NOT_CHECKED = "not checked"
    BROKEN_BEFORE = "broken before"
    UNCHANGED = "unchanged"


#: The changes that the upgrade is to blame for.
BREAKING = (Change.STOPS_LOADING, Change.STOPS_RUNNING, Change.ANSWERS_DIFFERENTLY)
_BY_STAGE = {"load": Change.STOPS_LOADING, "call": Change.STOPS_RUNNING}


@dataclass(frozen=True)
class Comparison:
    change: Change
    report: Report
    #: Why the check was refused, if it was.
    refusal: str | None = None


@dataclass(frozen=True)
class Upgrade:
    """One file, with all that is needed to run it in the old TensorFlow and in any other."""

    path: Path
    inputs: Tree
    request: Request
    #: The interpreter to upgrade from.
    old: str
    #: The folder under which bundles are made.
    parent: Path

    def to(self, new: str | None) -> Comparison:
        """`new` is an interpreter, or None for this one."""
        try:
            report = self._run_in([self.old, new])
        except SetupError:
            raise
        except UsageError as refusal:
            return self._without_answers(refusal, new)

        change = self._change_in(report)
        if change is Change.BROKEN_BEFORE and "serving" not in self.request.allow:
            # A file that no server runs may still run in Python, and stop doing so.
            in_python = replace(self.request, allow=[*self.request.allow, "serving"])
            if report.failures[0].stage != "load":
                comparison = replace(self, request=in_python).to(new)
                if comparison.change in BREAKING:
                    return comparison
        return Comparison(change, report)

    def _change_in(self, report: Report) -> Change:
        before = [result for result in report.failures if result.load_in == self.old]
        if any(_only_lacks_code(result) for result in before):
            return Change.NOT_CHECKED
        # A damaged file fails before any interpreter has it.
        was_loaded = any(result.runtime for result in report.results)
        if before or (report.failures and not was_loaded):
            return Change.BROKEN_BEFORE
        # A warning that `strict` has made a failure belongs to neither side.
        after = [result for result in report.failures if result.format != "strict"]
        if after:
            return _BY_STAGE.get(str(after[0].stage), Change.ANSWERS_DIFFERENTLY)
        return Change.UNCHANGED if report.ok else Change.NOT_CHECKED

    def first_release_to_break(self, comparison: Comparison) -> str | None:
        """Bisects the releases between the two sides. Returns None unless those are different ones.

        It assumes that a file stays broken from that release on.
        """
        releases = _releases_after_old(comparison.report, self.old)
        if not releases:
            return None
        quick = replace(self, request=replace(self.request, explain=0.0))
        # The release at `high` breaks the file, and none before `low` does.
        low, high = 0, len(releases) - 1
        while low < high:
            middle = (low + high) // 2
            trial = quick.to(releases[middle])
            if trial.change in BREAKING:
                high = middle
            elif trial.change is Change.UNCHANGED:
                low = middle + 1
            else:
                raise UsageError(f"{releases[middle]} cannot tell:\n{trial.report}")
        return releases[high]

    def _run_in(self, interpreters: list[str | None]) -> Report:
        request = replace(self.request, load_in=interpreters, isolation="process")
        with temporary(self.parent, request.device) as bundle:
            return saved_file.check(bundle, self.path, self.inputs, request, compares_here=False)

    def _without_answers(self, refusal: UsageError, new: str | None) -> Comparison:
        """A file that gets no inputs that it takes can still fail to load, on either side."""
        for interpreter, change in (self.old, Change.BROKEN_BEFORE), (new, Change.STOPS_LOADING):
            report = self._failure_to_load_in(interpreter)
            if report is not None:
                return Comparison(change, report)
        return Comparison(Change.NOT_CHECKED, Report.refused(refusal), str(refusal))

    def _failure_to_load_in(self, interpreter: str | None) -> Report | None:
        with contextlib.suppress(UsageError):
            report = self._run_in([interpreter])
            if any(result.stage == "load" for result in report.failures):
                return report
        return None


def _only_lacks_code(result: Result) -> bool:
    return result.diagnosis is not None and result.diagnosis.id in _ONLY_LACKS_CODE


def _releases_after_old(report: Report, old: str) -> list[str]:
    """The minor releases on the way from the old side to the new, which is the last of them."""
    by_side = {}
    for result in report.results:
        if result.runtime and result.runtime.tensorflow:
            by_side[result.load_in == old] = versions.minor_release(result.runtime.tensorflow)
    if len(set(by_side.values())) < 2:
        return []
    start, end = by_side[True], by_side[False]
    is_downgrade = versions.is_older(end, start)
    oldest, newest = (end, start) if is_downgrade else (start, end)
    between = []
    for release in matrix.releases():
        if versions.is_older(oldest, release) and versions.is_older(release, newest):
            between.append(release)
    return [*(reversed(between) if is_downgrade else between), end]
