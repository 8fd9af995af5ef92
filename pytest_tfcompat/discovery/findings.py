"""What one process found out about each class. It reaches xdist's controller as JSON."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Dict, Iterable, List, Optional

from ..report.runs import CheckEntry
from ..results import UNCHECKED


@dataclass(frozen=True)
class Trial:
    """The check of one instance. `check.model` is its constructor call."""

    test: str
    off_default: List[str]
    #: The classes inside which it was used. Empty if a test used it directly.
    parents: List[str]
    check: CheckEntry
    #: With a failure: a test that was seen to repeat it, if there is one.
    pasted: Optional[str] = None

    @property
    def failed_formats(self) -> set[str]:
        return self._formats("failed")

    @property
    def passed_formats(self) -> set[str]:
        return self._formats("passed")

    @property
    def unchecked(self) -> list[str]:
        """The message for each part of the check that could not be made."""
        return [result.message for result in self.check.results if result.status == UNCHECKED]

    def _formats(self, status: str) -> set[str]:
        return {result.format for result in self.check.results if result.status == status}


@dataclass
class ClassFindings:
    name: str
    bases: List[str]
    #: The constructor arguments that have a default.
    optional: List[str]
    trials: List[Trial] = field(default_factory=list)
    #: Why the tests' use of it could not be checked.
    obstacle: Optional[str] = None

    @property
    def is_met(self) -> bool:
        return bool(self.trials or self.obstacle)

    @property
    def checked(self) -> list[Trial]:
        return [one for one in self.trials if one.failed_formats or one.passed_formats]


@dataclass(frozen=True)
class Findings:
    classes: List[ClassFindings]
    #: Every class that the packages define.
    defined: List[str]
    #: The packages that could not be found.
    unknown: List[str]
    seconds: float
    #: Why some classes went unchecked, if it is not known which.
    gaps: List[str] = field(default_factory=list)


def merged(parts: Iterable[Findings]) -> Findings:
    classes: Dict[str, ClassFindings] = {}
    defined, unknown, gaps, seconds = set(), set(), set(), 0.0
    for part in parts:
        defined.update(part.defined)
        unknown.update(part.unknown)
        gaps.update(part.gaps)
        seconds += part.seconds
        for one in part.classes:
            whole = classes.setdefault(one.name, ClassFindings(one.name, one.bases, one.optional))
            whole.trials += one.trials
            whole.obstacle = whole.obstacle or one.obstacle
    met = [classes[name] for name in sorted(classes) if classes[name].is_met]
    return Findings(met, sorted(defined), sorted(unknown), seconds, sorted(gaps))
