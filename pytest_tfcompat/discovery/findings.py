"""What one process found out about each class. It reaches the controller as JSON, in parts."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Iterable, List, Optional

from ..report.runs import CheckEntry, ResultEntry
from ..results import UNCHECKED

#: The results that rest on a class's config.
FORMATS_WITH_CONFIG = {"config", "keras", "h5"}


@dataclass(frozen=True)
class Fault:
    """Equal for two failures that one change of the project's code would end."""

    #: The id of the cause.
    cause: str
    #: The full name of the class whose code is at fault. Empty if that is in no class.
    owner: str
    #: See `Site` for these two.
    function: str
    names: str


@dataclass(frozen=True)
class Trial:
    """The check of one instance. `check.model` holds the source of its constructor call."""

    #: The node id of the test that used the instance.
    test: str
    #: The constructor arguments that were off their defaults.
    off_default: List[str]
    #: The classes inside which the instance was used. Empty if the test used it directly.
    parents: List[str]
    check: CheckEntry
    #: With a failure: the source of a test that was seen to repeat it, if there is one.
    pasted: Optional[str] = None
    #: Whether the failure rests on state of the project's, which another test may have set.
    may_need_other_tests: bool = False
    #: See `Sighting.varied`.
    varied: Optional[str] = None
    #: What tells its new failures from other classes': see `shared_faults.py`.
    faults: List[Fault] = field(default_factory=list)

    @property
    def new_failures(self) -> list[ResultEntry]:
        """Those that no override knows."""
        failures = [result for result in self.check.results if result.status == "failed"]
        return [failure for failure in failures if not failure.known]

    @property
    def failed_formats(self) -> set[str]:
        return self._formats_with_status("failed")

    @property
    def passed_formats(self) -> set[str]:
        return self._formats_with_status("passed")

    @property
    def unchecked_messages(self) -> list[str]:
        """The message for each part of the check that could not be made."""
        return [result.message for result in self.check.results if result.status == UNCHECKED]

    def _formats_with_status(self, status: str) -> set[str]:
        return {result.format for result in self.check.results if result.status == status}


@dataclass
class ClassFindings:
    """The trials of one class. Classes are named by their module and qualified name."""

    name: str
    bases: List[str]
    #: The constructor arguments that have a default.
    optional: List[str]
    trials: List[Trial] = field(default_factory=list)
    #: Why the tests' use of the class could not be checked.
    obstacle: Optional[str] = None

    @property
    def is_used(self) -> bool:
        """Whether a test has used the class in a way that there is something to report about."""
        return bool(self.trials or self.obstacle)

    @property
    def checked(self) -> list[Trial]:
        """The trials in which some format passed or failed."""
        return [trial for trial in self.trials if trial.failed_formats or trial.passed_formats]

    @property
    def has_failed(self) -> bool:
        return any(trial.failed_formats for trial in self.trials)


@dataclass(frozen=True)
class Findings:
    """The result of discovery in one process, or in all after `merge`."""

    classes: List[ClassFindings]
    #: Every class that the packages define.
    defined: List[str]
    #: The packages that could not be found.
    unknown: List[str]
    #: The time that the checks took.
    seconds: float
    #: Why some classes went unchecked, where it is not known which.
    gaps: List[str] = field(default_factory=list)


def merge(parts: Iterable[Findings]) -> Findings:
    """Combine the findings of several processes. The classes in use come out sorted by name."""
    classes: dict[str, ClassFindings] = {}
    defined: set[str] = set()
    unknown: set[str] = set()
    gaps: set[str] = set()
    seconds = 0.0
    for part in parts:
        defined.update(part.defined)
        unknown.update(part.unknown)
        gaps.update(part.gaps)
        seconds += part.seconds
        for class_findings in part.classes:
            name = class_findings.name
            if name not in classes:
                classes[name] = replace(class_findings, trials=[])
            merged = classes[name]
            merged.trials += class_findings.trials
            merged.obstacle = merged.obstacle or class_findings.obstacle

    used = [classes[name] for name in sorted(classes) if classes[name].is_used]
    return Findings(used, sorted(defined), sorted(unknown), seconds, sorted(gaps))
