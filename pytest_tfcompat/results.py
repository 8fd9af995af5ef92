"""What a check returns or raises."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Iterable, Optional

from .text import printable, printable_lines

#: The status of a result for something that was asked for, and could not be checked.
UNCHECKED = "unchecked"
#: How messages and tables call that.
NOT_CHECKED = "not checked"
#: The format of such a result, where it is about no one format.
WHOLE_CHECK = "check"


class UsageError(Exception):
    """The check was asked wrongly or could not be made, so it says nothing about the model."""

    __module__ = "pytest_tfcompat"

    #: Every result, if the check ran and left something unchecked. None if it was refused.
    report: Report | None = None

    def __str__(self) -> str:
        return printable_lines(super().__str__())

    @classmethod
    def of(cls, report: Report) -> UsageError:
        error = cls(str(report))
        error.report = report
        return error


class SetupError(UsageError):
    """No model could be checked this way: an interpreter, an extra or disk space is missing."""


class UsesPatch(UsageError):
    """In discovery: a fresh process would have run what the class's test has mocked."""


class PluginError(Exception):
    """The plugin itself is at fault, so the check says nothing about the model."""

    def __str__(self) -> str:
        cause = printable_lines(super().__str__())
        return f"this is a fault in pytest-tfcompat, not in the model\n{cause}"


class PluginWarning(UserWarning):
    """The plugin broke while it explained a failure. The failure itself stands."""


class RoundTripWarning(UserWarning):
    """A warning of a check that `assert_roundtrip` made."""

    __module__ = "pytest_tfcompat"


@dataclass(frozen=True)
class Diagnosis:
    """Why a check failed and what to change. The id is stable; the texts may change."""

    id: str
    cause: str
    fix: str
    #: Whether an experiment confirmed the cause.
    proved: bool = False

    def __post_init__(self) -> None:
        object.__setattr__(self, "cause", printable_lines(self.cause))
        object.__setattr__(self, "fix", printable_lines(self.fix))


@dataclass(frozen=True)
class Result:
    """The outcome for one format, or one finding about a training step."""

    format: str
    status: str
    stage: Optional[str] = None
    message: str = ""
    diagnosis: Optional[Diagnosis] = None
    device: str = "cpu"
    load_device: str = "cpu"
    load_in: Optional[str] = None

    def __post_init__(self) -> None:
        # A message holds users' names and error texts, and goes to a terminal.
        object.__setattr__(self, "message", printable_lines(self.message))


class Notice(str):
    """The text of a warning, with the id that `allow=` takes."""

    id: str

    def __new__(cls, id: str, message: str) -> Notice:
        notice = super().__new__(cls, f"{printable_lines(message)}  [{id}]")
        notice.id = id
        return notice

    def __getnewargs__(self) -> tuple[str, str]:  # type: ignore[override]
        return self.id, self.message

    @property
    def message(self) -> str:
        return self[: -len(f"  [{self.id}]")]


class Report:
    """Every result of one check. True if at least one passed, and the rest were skipped."""

    def __init__(self, results: Iterable[Result], warnings: Iterable[Notice] = ()) -> None:
        self.results = list(results)
        self.warnings = list(warnings)
        #: Whether the model's code crashed or hung a fresh process.
        self._lost_a_process = False

    @classmethod
    def merged(cls, reports: list[Report]) -> Report:
        """A warning that several have is listed once."""
        warnings = dict.fromkeys(warning for report in reports for warning in report.warnings)
        merged = cls((result for report in reports for result in report.results), warnings)
        merged._lost_a_process = any(report._lost_a_process for report in reports)
        return merged

    @property
    def failures(self) -> list[Result]:
        return [result for result in self.results if result.status == "failed"]

    @property
    def unchecked(self) -> list[Result]:
        return [result for result in self.results if result.status == UNCHECKED]

    @property
    def ok(self) -> bool:
        has_passed = any(result.status == "passed" for result in self.results)
        return has_passed and not (self.failures or self.unchecked)

    def __bool__(self) -> bool:
        return self.ok

    def __str__(self) -> str:
        lines = [result.message for result in self.results if result.status != "passed"]
        passed = [_title(result) for result in self.results if result.status == "passed"]
        if passed:
            is_partial = any(result.format == WHOLE_CHECK for result in self.unchecked)
            word = "no difference in what was checked" if is_partial else "ok"
            lines.append("    ".join(f"{title}: {word}" for title in passed))
        return "\n".join([*lines, *(f"warning: {warning}" for warning in self.warnings)])

    def __repr__(self) -> str:
        statuses = ", ".join(f"{_title(result)} {result.status}" for result in self.results)
        return f"<Report: {statuses}>"


class RoundTripError(AssertionError):
    """A check did not pass. `report` holds every result."""

    __module__ = "pytest_tfcompat"

    def __init__(self, report: Report, *remarks: str) -> None:
        super().__init__(report, *remarks)
        self.report = report

    def __str__(self) -> str:
        return "\n".join(map(str, self.args))


def _title(result: Result) -> str:
    return printable(f"{result.format} in {result.load_in}" if result.load_in else result.format)
