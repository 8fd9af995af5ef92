"""What happened when one format was saved, converted or verified."""

from __future__ import annotations

import re
from dataclasses import dataclass, field, replace
from typing import Collection, Iterable, List, Optional, Tuple

from ..errors import blame, messages
from ..findings import verdicts
from ..findings.differences import (
    BeyondTolerance,
    ClampedInfinity,
    Difference,
    OtherValues,
    Quantity,
)
from ..findings.kinds import Finding, FormatNotRun, SettingLost
from ..findings.verdicts import Verdict
from ..versions import Runtime
from .description import Description
from .records import optional, short_digest

#: Two errors are alike if this share of the shorter one's words is also in the longer.
_SHARE_OF_SHORTER = 0.6
#: A few words can be in any long text by chance. They count only as this share of that one too.
_FEW_WORDS, _SHARE_OF_LONGER = 8, 0.4


@dataclass(frozen=True)
class Outcome:
    #: passed, failed or skipped. One that passed may hold a finding that something went unchecked.
    status: str
    stage: Optional[str] = optional()
    #: For an exception, a lost process or a skip: what happened, and the text that came with it.
    headline: str = ""
    detail: str = ""
    #: Every exception in the chain, as `Type: text`.
    error: str = ""
    #: The project's classes and methods that the exception passed through, outermost first.
    raised_in: List[Tuple[str, str]] = field(default_factory=list)
    findings: List[Finding] = field(default_factory=list)
    #: Completes "the output differs ...".
    when: str = ""
    #: Further lines for the reader, such as the inputs of the call.
    remarks: List[str] = field(default_factory=list)
    #: The name of the call that failed.
    call: Optional[str] = optional()
    #: Whether it failed in training mode.
    in_training: Optional[bool] = optional()
    #: Whether a further training step was compared.
    resumed: bool = False
    #: Whether the process ended before it could answer.
    crashed: Optional[bool] = optional()
    #: Whether it was killed because its time was up.
    hung: Optional[bool] = optional()
    #: Whether it failed only when loaded as a server does.
    served: Optional[bool] = optional()
    #: For a failure: the model that failed, as far as it could be loaded.
    description: Optional[Description] = field(
        default=None, metadata={"key": "evidence", "optional": True}
    )
    loaded_with: Optional[Runtime] = optional()

    @classmethod
    def from_findings(
        cls,
        findings: Iterable[Finding],
        allow: Collection[str] = (),
        stage: str = "compare",
        when: str = "",
    ) -> Outcome:
        """Failed if the table of verdicts says so of a finding that is not allowed."""
        counted = verdicts.not_allowed(findings, allow)
        if verdicts.with_verdict(Verdict.FAILED, counted):
            return cls("failed", stage, findings=counted, when=when)
        return cls("passed", findings=counted)

    @classmethod
    def raised(cls, stage: str, headline: str, error: BaseException) -> Outcome:
        """A failure of the model's. Misuse, or a fault of the plugin's, is raised instead."""
        blame.raise_unless_model_fault(error)
        texts = messages.text_of(error), messages.all_texts(error)
        return cls(
            "failed",
            stage,
            headline,
            *texts,
            messages.raised_in(error),
            remarks=messages.place_of(error),
        )

    @classmethod
    def skipped(cls, reason: object) -> Outcome:
        """The format does not apply."""
        return cls("skipped", headline=f"skipped: {reason}")

    @classmethod
    def not_run(cls, reason: object) -> Outcome:
        """There is a file, and nothing here could run it. It is a skip only if that is allowed."""
        return cls.skipped(reason).with_findings([FormatNotRun(str(reason))])

    def with_remarks(self, *lines: str) -> Outcome:
        return replace(self, remarks=[*self.remarks, *lines])

    def with_findings(self, findings: Iterable[Finding]) -> Outcome:
        """For findings that go with a status which is settled already."""
        return replace(self, findings=[*self.findings, *findings])

    def then(self, later: Outcome) -> Outcome:
        """This pass, followed by a further comparison."""
        if not later.passed:
            return later
        return replace(self.with_findings(later.findings), resumed=self.resumed or later.resumed)

    @property
    def passed(self) -> bool:
        return self.status == "passed"

    @property
    def failed(self) -> bool:
        return self.status == "failed"

    @property
    def is_lost(self) -> bool:
        """Whether it cost a process. What did that must not be repeated in pytest's."""
        return bool(self.crashed or self.hung)

    @property
    def differences(self) -> list[Difference]:
        return [finding for finding in self.findings if isinstance(finding, Difference)]

    @property
    def lost_settings(self) -> list[SettingLost]:
        return [finding for finding in self.findings if isinstance(finding, SettingLost)]

    def has(self, *kinds: type[Finding]) -> bool:
        return any(isinstance(finding, kinds) for finding in self.findings)

    def differs_only_by(self, kind: type[Difference]) -> bool:
        return bool(self.differences) and all(isinstance(it, kind) for it in self.differences)

    def differs_in(self, *quantities: Quantity) -> bool:
        return any(difference.place.quantity in quantities for difference in self.differences)

    @property
    def training_call_differs(self) -> bool:
        of_a_call = self.differs_in(Quantity.OUTPUT, Quantity.MASK, Quantity.PENALTY)
        return bool(self.in_training) and of_a_call

    @property
    def has_symptom(self) -> bool:
        """Whether something raised, crashed or gave other values, and was not just found lost."""
        return bool(self.headline or self.differences)

    @property
    def states_its_cause(self) -> bool:
        """Whether it fails by findings alone that name what is lost, and leave nothing to find."""
        failing = verdicts.with_verdict(Verdict.FAILED, self.findings)
        if self.has_symptom or not failing:
            return False
        return all(verdicts.id_of(it) and not isinstance(it, SettingLost) for it in failing)

    @property
    def is_usual_rounding(self) -> bool:
        """Whether it fails only because the user asked for a tighter tolerance."""
        return bool(self.differences) and all(map(_is_usual_rounding, self.differences))

    def is_like(self, other: Outcome) -> bool:
        """Whether the other failed as this one did, if not in the same model."""
        if (other.failed, other.stage, bool(other.error)) != (True, self.stage, bool(self.error)):
            return False
        if not self.error:
            ours, theirs = self._symptoms(), other._symptoms()
            return ours == theirs or not ours.isdisjoint(theirs)
        return _have_like_words(self.detail, other.detail)

    def is_repeated_by(self, other: Outcome) -> bool:
        """For the same model: whether even the numbers are the same."""
        if self.error:
            return self.is_like(other) and _root_words(self.error) == _root_words(other.error)
        if self.differences:
            return self.differences[:1] == other.differences[:1]
        return self.lost_settings == other.lost_settings

    def fingerprint(self, folder: str) -> str:
        """The same when the artifact in that folder fails again in the same way."""
        how = self.stage, self.call, sorted(self._symptoms()), _root_words(self.error)
        return short_digest(f"{folder} {self.loaded_with} {how}")

    def _symptoms(self) -> set[tuple[str, bool]]:
        return {(_symptom(it).__name__, bool(self.in_training)) for it in self.differences}


def _symptom(difference: Difference) -> type[Difference]:
    """A model's wrong classes and its layer's wrong scores are the same symptom."""
    if isinstance(difference, OtherValues) and not isinstance(difference, ClampedInfinity):
        return OtherValues
    return type(difference)


def _is_usual_rounding(difference: Difference) -> bool:
    if isinstance(difference, BeyondTolerance) and difference.passes_with:
        return difference.passes_with.is_usual
    return False


def _have_like_words(*details: str) -> bool:
    """A layer alone fails with less around its error than its model does."""
    words = [set(re.findall(r"[A-Za-z]{3,}", _own_words(detail))) for detail in details]
    shorter, longer = sorted(words, key=len)
    shared = len(shorter & longer)
    if shared < _FEW_WORDS and shared < _SHARE_OF_LONGER * len(longer):
        return False
    return shared >= _SHARE_OF_SHORTER * len(shorter)


def _own_words(detail: str) -> str:
    """An exception's text, without what Keras puts around any."""
    around = r"(?m)^(\s*• |.*[Aa]rguments received by |.*deserialized properly).*"
    return re.sub(rf"{around}|Exception encountered( when calling|:)?", "", detail)


def _root_words(error: str) -> list[str]:
    """The start of the innermost exception's text, without its numbers and addresses."""
    return re.findall(r"\b[A-Za-z_]{3,}", error.rpartition("Error: ")[2][:200])[:12]
