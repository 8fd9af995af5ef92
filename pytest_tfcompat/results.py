"""What a check returns or raises."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Iterable, Optional

from .text import printable, printable_lines
from .versions import Runtime

#: The status of a result for something that was asked for, and could not be checked.
UNCHECKED = "unchecked"
#: The words for that status in messages and tables.
NOT_CHECKED = "not checked"
#: Where a result can fail.
STAGES = ("save", "load", "call", "compare", "resume", "train", "evaluate")
#: The `format` of an unchecked result that concerns the whole check, and not a single format.
WHOLE_CHECK = "check"


class UsageError(Exception):
    """The check was asked wrongly or could not be made, so it says nothing about the model.

    Attributes:
        report: Every result, if the check ran and left something unchecked. None if the check
            was refused.
    """

    __module__ = "pytest_tfcompat"

    report: Report | None = None

    def __str__(self) -> str:
        return printable_lines(super().__str__())

    @classmethod
    def from_report(cls, report: Report) -> UsageError:
        """The error for a check that ran, and whose `report` leaves something unchecked."""
        error = cls(str(report))
        error.report = report
        return error


class SetupError(UsageError):
    """No model could be checked this way: an interpreter, an extra or disk space is missing."""


class UsesPatch(UsageError):
    """In discovery, a fresh process would have run code that the test of the class has mocked."""


class PluginError(Exception):
    """The plugin itself is at fault, so the check says nothing about the model."""

    def __str__(self) -> str:
        cause = printable_lines(super().__str__())
        return f"this is a fault in pytest-tfcompat, not in the model\n{cause}"


class PluginWarning(UserWarning):
    """The plugin broke while it explained a failure. The failure itself stands."""


class RoundTripWarning(UserWarning):
    """The category in which `assert_roundtrip` issues the warnings of its check."""

    __module__ = "pytest_tfcompat"


@dataclass(frozen=True)
class Site:
    """Where a fault is in the project's code. Failures with one cause and one site are one fault.

    Attributes:
        class_name: The class of the object at fault, which may inherit the method. Empty for a
            function that belongs to no class.
        function: The method or function to change. Empty if only the class is known.
        names: The arguments or attributes that it gets wrong, with commas between them.
    """

    class_name: str
    function: str = ""
    names: str = ""


@dataclass(frozen=True)
class Diagnosis:
    """Why a check failed, and what to change.

    Attributes:
        id: The entry in the catalogue of causes. It is stable, while the texts may change.
        cause: What went wrong, in the model's own terms.
        fix: What to change.
        proved: Whether an experiment confirmed the cause.
        site: The `.class_name`, `.function` and `.names` at fault, if they are known.
    """

    id: str
    cause: str
    fix: str
    proved: bool = False
    site: Optional[Site] = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "cause", printable_lines(self.cause))
        object.__setattr__(self, "fix", printable_lines(self.fix))


@dataclass(frozen=True)
class Result:
    """The outcome for one format, or one finding about a training step.

    Attributes:
        format: The name of a format, or of what else was checked: `config`, `code`, `match`,
            `reference`, `train_step`, `device`, `strict`, or `check` for the whole.
        status: `passed`, `failed`, `unchecked` or `skipped`.
        stage: Where it failed: `save`, `load`, `call`, `compare`, `resume`, `train` or
            `evaluate`. None unless it failed.
        message: The text for people. Its wording may change between releases.
        diagnosis: The cause of a failure, if one was found.
        device: The device on which the original model ran.
        load_device: The device on which the loaded model ran.
        load_in: The other TensorFlow in which the model was loaded, if there was one.
        runtime: The versions that loaded the model: `.tensorflow`, `.keras` and `.python`, and
            `.backend` or `.engine` if those were not TensorFlow. None if nothing was loaded.
    """

    format: str
    status: str
    stage: Optional[str] = None
    message: str = ""
    diagnosis: Optional[Diagnosis] = None
    device: str = "cpu"
    load_device: str = "cpu"
    load_in: Optional[str] = None
    runtime: Optional[Runtime] = None

    def __post_init__(self) -> None:
        # A message holds users' names and error texts, and goes to a terminal.
        object.__setattr__(self, "message", printable_lines(self.message))


class Notice(str):
    """A warning. It is a string: the message, and then the id in square brackets.

    Args:
        id: What `allow=` takes to drop the warning. It is kept as `.id`.
        message: The text for people. It is kept as `.message`.
    """

    id: str

    def __new__(cls, id: str, message: str) -> Notice:
        notice = super().__new__(cls, f"{printable_lines(message)}  [{id}]")
        notice.id = id
        return notice

    def __getnewargs__(self) -> tuple[str, str]:  # type: ignore[override]
        # `pickle` and `copy` pass these to `__new__`.
        return self.id, self.message

    @property
    def message(self) -> str:
        """The text without the id."""
        return self[: -len(f"  [{self.id}]")]


class Report:
    """Every result of one check. A report is true if it is `ok`.

    Args:
        results: The result of each format, and of whatever else was checked. They are kept as
            the list `.results`.
        warnings: The warnings that `allow=` has not dropped. They are kept as the list
            `.warnings`.
    """

    def __init__(self, results: Iterable[Result], warnings: Iterable[Notice] = ()) -> None:
        self.results = list(results)
        self.warnings = list(warnings)
        #: Whether the model's code crashed or hung a fresh process.
        self._lost_a_process = False
        #: Whether a format has failed on a variant of the inputs, and not on the given ones.
        self._failed_on_variant = False

    @classmethod
    def refused(cls, error: Exception) -> Report:
        """The report of a check that an error has kept from being made."""
        return cls([Result(WHOLE_CHECK, UNCHECKED, message=f"{NOT_CHECKED}: {error}")])

    @classmethod
    def merged(cls, reports: list[Report]) -> Report:
        """Joins `reports` into one. A warning that several of them have is listed once."""
        results: list[Result] = []
        warnings: list[Notice] = []
        for report in reports:
            results.extend(report.results)
            warnings.extend(report.warnings)
        merged = cls(results, dict.fromkeys(warnings))
        merged._lost_a_process = any(report._lost_a_process for report in reports)
        merged._failed_on_variant = any(report._failed_on_variant for report in reports)
        return merged

    @property
    def failures(self) -> list[Result]:
        """The results that failed."""
        return self._with_status("failed")

    @property
    def unchecked(self) -> list[Result]:
        """The results for what was asked for, and could not be checked."""
        return self._with_status(UNCHECKED)

    @property
    def ok(self) -> bool:
        """Whether at least one result passed, and all the others were skipped."""
        if self.failures or self.unchecked:
            return False
        return bool(self._with_status("passed"))

    def __bool__(self) -> bool:
        return self.ok

    def __str__(self) -> str:
        lines = [result.message for result in self.results if result.status != "passed"]
        passed = self._with_status("passed")
        if passed:
            is_partial = any(result.format == WHOLE_CHECK for result in self.unchecked)
            verdict = "no difference in what was checked" if is_partial else "ok"
            lines.append("    ".join(f"{_title(result)}: {verdict}" for result in passed))
        for warning in self.warnings:
            lines.append(f"warning: {warning}")
        return "\n".join(lines)

    def __repr__(self) -> str:
        statuses = ", ".join(f"{_title(result)} {result.status}" for result in self.results)
        return f"<Report: {statuses}>"

    def _with_status(self, status: str) -> list[Result]:
        return [result for result in self.results if result.status == status]


class RoundTripError(AssertionError):
    """A check did not pass.

    Args:
        report: Every result of the check. It is kept as `.report`.
        *remarks: Further lines of the message, which follow the report.
    """

    __module__ = "pytest_tfcompat"

    def __init__(self, report: Report, *remarks: str) -> None:
        super().__init__(report, *remarks)
        self.report = report

    def __str__(self) -> str:
        return "\n".join(map(str, self.args))


def _title(result: Result) -> str:
    if result.load_in:
        return printable(f"{result.format} in {result.load_in}")
    return printable(result.format)
