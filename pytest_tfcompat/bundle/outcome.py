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
#: A few words can be in any long text by chance. So where two errors share fewer words than this,
#: those must also make up `_SHARE_OF_LONGER` of the longer one.
_FEW_WORDS = 8
_SHARE_OF_LONGER = 0.4
#: The lines and phrases that Keras puts around the text of any exception.
_KERAS_WRAPPING = (
    r"(?m)^(\s*• |.*[Aa]rguments received by |.*deserialized properly).*"
    r"|Exception encountered( when calling|:)?"
)


@dataclass(frozen=True)
class Outcome:
    """The status of a step, with its facts. `checks/conclusion.py` makes a `Result` of it."""

    #: passed, failed or skipped. A pass may hold a finding that something went unchecked.
    status: str
    #: Where it failed. See `Result.stage`.
    stage: Optional[str] = optional()
    #: For an exception, a lost process or a skip: what happened, and the text that came with it.
    headline: str = ""
    detail: str = ""
    #: Every exception in the chain, as `Type: text`.
    error: str = ""
    #: The project's classes and methods that the exception passed through, outermost first.
    raised_in: List[Tuple[str, str]] = field(default_factory=list)
    findings: List[Finding] = field(default_factory=list)
    #: The words that complete "the output differs ...", such as "after loading".
    when: str = ""
    #: Further lines for the reader, such as the inputs of the call.
    remarks: List[str] = field(default_factory=list)
    #: The name of the call that failed.
    call: Optional[str] = optional()
    #: Whether the model failed in training mode.
    in_training: Optional[bool] = optional()
    #: Whether a further training step was compared.
    resumed: bool = False
    #: Whether the process ended before it could answer.
    crashed: Optional[bool] = optional()
    #: Whether the process was killed because its time was up.
    hung: Optional[bool] = optional()
    #: Whether the file failed only when it was loaded as a server loads it.
    served: Optional[bool] = optional()
    #: For a failure: describes the model that failed, as far as it could be loaded.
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
        """Returns a failure if a finding that is not allowed has that verdict, and else a pass."""
        counted = verdicts.not_allowed(findings, allow)
        if verdicts.with_verdict(Verdict.FAILED, counted):
            return cls("failed", stage, findings=counted, when=when)
        return cls("passed", findings=counted)

    @classmethod
    def raised(cls, stage: str, headline: str, error: BaseException) -> Outcome:
        """Returns the failure for an exception that is the model's fault.

        Misuse, or a fault of the plugin's, is raised instead.
        """
        blame.raise_unless_model_fault(error)
        return cls(
            "failed",
            stage,
            headline,
            detail=messages.text_of(error),
            error=messages.all_texts(error),
            raised_in=messages.raised_in(error),
            remarks=messages.place_of(error),
        )

    @classmethod
    def skipped(cls, reason: object) -> Outcome:
        """Returns the outcome of a format that does not apply."""
        return cls("skipped", headline=f"skipped: {reason}")

    @classmethod
    def not_run(cls, reason: object) -> Outcome:
        """Returns the outcome of a file that nothing here could run.

        Its result is "unchecked", and a mere skip only if the user allows the finding.
        """
        return cls.skipped(reason).with_findings([FormatNotRun(str(reason))])

    def with_remarks(self, *lines: str) -> Outcome:
        return replace(self, remarks=[*self.remarks, *lines])

    def with_findings(self, findings: Iterable[Finding]) -> Outcome:
        """Returns a copy with further findings, and the same status whatever their verdicts."""
        return replace(self, findings=[*self.findings, *findings])

    def then(self, later: Outcome) -> Outcome:
        """Joins this pass with a later comparison. If that did not pass, it alone counts."""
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
        """Whether a process crashed or hung. The cause must not be repeated in pytest's process."""
        return bool(self.crashed or self.hung)

    @property
    def differences(self) -> list[Difference]:
        return [finding for finding in self.findings if isinstance(finding, Difference)]

    @property
    def lost_settings(self) -> list[SettingLost]:
        return [finding for finding in self.findings if isinstance(finding, SettingLost)]

    def has(self, *kinds: type[Finding]) -> bool:
        """Whether any finding is of one of these classes."""
        return any(isinstance(finding, kinds) for finding in self.findings)

    def differs_only_by(self, kind: type[Difference]) -> bool:
        """Whether there are differences, and all of them are of this class."""
        if not self.differences:
            return False
        return all(isinstance(difference, kind) for difference in self.differences)

    def differs_in(self, *quantities: Quantity) -> bool:
        return any(difference.place.quantity in quantities for difference in self.differences)

    @property
    def training_call_differs(self) -> bool:
        """Whether a call in training mode gave another output, mask or penalty."""
        call_differs = self.differs_in(Quantity.OUTPUT, Quantity.MASK, Quantity.PENALTY)
        return bool(self.in_training) and call_differs

    @property
    def has_symptom(self) -> bool:
        """Whether something raised, crashed or gave other values, and was not just found lost."""
        return bool(self.headline or self.differences)

    @property
    def states_its_cause(self) -> bool:
        """Whether it fails only by findings that name what is lost, and so needs no diagnosis."""
        failing = verdicts.with_verdict(Verdict.FAILED, self.findings)
        if self.has_symptom or not failing:
            return False
        for finding in failing:
            if not verdicts.id_of(finding) or isinstance(finding, SettingLost):
                return False
        return True

    @property
    def is_usual_rounding(self) -> bool:
        """Whether it fails only because the user asked for a tighter tolerance."""
        if not self.differences:
            return False
        return all(_is_usual_rounding(difference) for difference in self.differences)

    def is_like(self, other: Outcome) -> bool:
        """Whether `other` failed in the same way as this outcome, though maybe in another model."""
        if not other.failed or other.stage != self.stage:
            return False
        if bool(other.error) != bool(self.error):
            return False
        if self.error:
            return _have_like_words(self.detail, other.detail)
        ours, theirs = self._symptoms(), other._symptoms()
        return ours == theirs or not ours.isdisjoint(theirs)

    def is_repeated_by(self, other: Outcome) -> bool:
        """Whether `other`, an outcome of the same model, is this failure down to its numbers."""
        if self.error:
            return self.is_like(other) and _root_words(self.error) == _root_words(other.error)
        if self.differences:
            return self.differences[:1] == other.differences[:1]
        return self.lost_settings == other.lost_settings

    def fingerprint(self, folder: str) -> str:
        """Returns a hash that recurs if the artifact in that folder fails again in the same way."""
        how = (self.stage, self.call, sorted(self._symptoms()), _root_words(self.error))
        return short_digest(f"{folder} {self.loaded_with} {how}")

    def _symptoms(self) -> set[tuple[str, bool]]:
        """Returns the name of each kind of difference, with whether it showed in training mode."""
        in_training = bool(self.in_training)
        return {(_symptom(difference).__name__, in_training) for difference in self.differences}


def _symptom(difference: Difference) -> type[Difference]:
    """Returns the class under which a difference counts when two failures are compared.

    Most kinds of other values count as one: a model's wrong classes and its layer's wrong scores
    are the same symptom.
    """
    if isinstance(difference, OtherValues) and not isinstance(difference, ClampedInfinity):
        return OtherValues
    return type(difference)


def _is_usual_rounding(difference: Difference) -> bool:
    if isinstance(difference, BeyondTolerance) and difference.passes_with:
        return difference.passes_with.is_usual
    return False


def _have_like_words(first: str, second: str) -> bool:
    """Whether two errors' texts share most of the shorter one's words.

    They need not be equal: a layer alone fails with less text around its error than its model does.
    """
    shorter, longer = sorted([_words_in(first), _words_in(second)], key=len)
    shared_count = len(shorter & longer)
    if shared_count < _FEW_WORDS and shared_count < _SHARE_OF_LONGER * len(longer):
        return False
    return shared_count >= _SHARE_OF_SHORTER * len(shorter)


def _words_in(detail: str) -> set[str]:
    """Returns the words of an exception's text, without those that Keras puts around any."""
    unwrapped = re.sub(_KERAS_WRAPPING, "", detail)
    return set(re.findall(r"[A-Za-z]{3,}", unwrapped))


def _root_words(error: str) -> list[str]:
    """Returns the first words of the innermost exception's text, without numbers or addresses."""
    _, _, innermost_text = error.rpartition("Error: ")
    return re.findall(r"\b[A-Za-z_]{3,}", innermost_text[:200])[:12]
