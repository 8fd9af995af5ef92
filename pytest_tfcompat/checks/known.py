"""A failure that the user expects: in a `tf_known_failure` marker, or as `known` in an override."""

from __future__ import annotations

import re
from typing import NamedTuple

from ..results import Result


class KnownFailure(NamedTuple):
    """A field that is None matches anything."""

    format: str | None
    reason: str
    stage: str | None
    diagnosis: str | None
    match: re.Pattern[str] | None

    def concerns(self, result: Result) -> bool:
        """Whether it is about the result's format."""
        return self.format in (None, result.format)

    def mismatch(self, result: Result) -> str | None:
        """Say how the failure differs from what is stated, if it does."""
        diagnosis = result.diagnosis.id if result.diagnosis else None
        if result.stage is None:
            return "nothing was checked"
        if self.stage not in (None, result.stage):
            return f"it failed at the stage {result.stage!r}, not {self.stage!r}"
        if self.diagnosis not in (None, diagnosis):
            return f"the diagnosis is {diagnosis!r}, not {self.diagnosis!r}"
        if self.match and not self.match.search(result.message):
            return f"the message does not match {self.match.pattern!r}"
        return None

    def explains(self, result: Result) -> bool:
        """Whether the result is the very failure that is stated."""
        return result.status == "failed" and self.concerns(result) and self.mismatch(result) is None

    def what_happened_instead(self, results: list[Result]) -> str | None:
        """Returns "passed" or "never ran", unless one of the results is the stated failure."""
        if any(self.explains(result) for result in results):
            return None
        if any(self.concerns(result) and result.status == "passed" for result in results):
            return "passed"
        return "never ran"
