"""The table that gives each kind of finding its id and its verdict."""

from __future__ import annotations

import enum
from typing import Collection, Iterable, NamedTuple

from . import kinds
from .differences import Difference
from .kinds import Finding


class Verdict(enum.Enum):
    """What a finding means for its check."""

    #: A difference was seen.
    FAILED = "failed"
    #: What the user asked for could not be checked.
    UNCHECKED = "unchecked"
    #: The format cannot hold something by design, or its loss cannot matter after loading.
    WARNING = "warning"


class Row(NamedTuple):
    #: What `allow=` takes to drop the finding. If it is None, the only way to opt out is to leave
    #: out that part of the comparison.
    id: str | None
    verdict: Verdict


_FAILED, _UNCHECKED, _WARNING = Verdict.FAILED, Verdict.UNCHECKED, Verdict.WARNING

#: A kind of finding that has no row here takes the row of its base class.
TABLE: dict[type[Finding], Row] = {
    Difference: Row(None, _FAILED),
    kinds.CallStateLost: Row(None, _FAILED),
    kinds.FileLeftOutside: Row(None, _FAILED),
    kinds.InterfaceChanged: Row(None, _FAILED),
    kinds.NotTaggedServe: Row(None, _FAILED),
    kinds.OnlyWeights: Row(None, _FAILED),
    kinds.VariantEndsProcess: Row(None, _FAILED),
    kinds.AveragesNotExported: Row("averages-not-exported", _WARNING),
    kinds.BaselineOutdated: Row("baseline-outdated", _WARNING),
    kinds.ChangedBySaving: Row("changed-by-saving", _WARNING),
    kinds.CompositeTensor: Row("composite-tensor", _FAILED),
    kinds.DiffersFarOut: Row("differs-far-out", _FAILED),
    kinds.OverflowsFarOut: Row("differs-far-out", _WARNING),
    kinds.EndlessVariant: Row("endless-variant", _WARNING),
    kinds.FailsAlone: Row("fails-alone", _WARNING),
    kinds.FailsInParent: Row("fails-in-parent", _WARNING),
    kinds.KerasArgumentsLost: Row("setting-lost", _WARNING),
    kinds.FormatNotRun: Row("format-not-run", _UNCHECKED),
    kinds.IgnoresInputs: Row("ignores-inputs", _WARNING),
    kinds.ReferenceIgnoresInputs: Row("ignores-inputs", _UNCHECKED),
    kinds.InputsReordered: Row("inputs-reordered", _WARNING),
    kinds.FileInterfaceChanged: Row("interface-changed", _FAILED),
    kinds.NotForLoadModel: Row("keras-2-saved-model", _WARNING),
    kinds.LoadedInPlace: Row("loaded-in-place", _WARNING),
    kinds.MaskLost: Row("mask-lost", _WARNING),
    kinds.NanOutput: Row("nan-output", _UNCHECKED),
    kinds.NeedsKerasSettings: Row("needs-keras-settings", _FAILED),
    kinds.NeedsXla: Row("needs-xla", _FAILED),
    kinds.JaxNeedsXla: Row("needs-xla", _WARNING),
    kinds.NoServingSignature: Row("no-serving-signature", _WARNING),
    kinds.NotComparedHere: Row("not-compared-here", _WARNING),
    kinds.NotCalibrated: Row("not-nudged", _WARNING),
    kinds.NotNudged: Row("not-nudged", _WARNING),
    kinds.NotNudgedForTop1: Row("not-nudged", _WARNING),
    kinds.NotRegistered: Row("not-registered", _WARNING),
    kinds.OneBatchSize: Row("one-batch-size", _WARNING),
    kinds.OnlyInSession: Row("only-in-session", _WARNING),
    kinds.OtherKeras: Row("other-keras", _UNCHECKED),
    kinds.OutputNamesLost: Row("output-names-lost", _WARNING),
    kinds.PredictStepLeftOut: Row("predict-step-left-out", _WARNING),
    kinds.GradientsNotCompared: Row("resume-not-checked", _UNCHECKED),
    kinds.NothingTrains: Row("resume-not-checked", _UNCHECKED),
    kinds.RandomStep: Row("resume-not-checked", _UNCHECKED),
    kinds.TargetsNotRecorded: Row("resume-not-checked", _UNCHECKED),
    kinds.RunsOnCpu: Row("runs-on-cpu", _WARNING),
    kinds.ScalesChanged: Row("scale-changed", _FAILED),
    kinds.InputDtypeChanged: Row("serving-names-changed", _FAILED),
    kinds.NamesChanged: Row("serving-names-changed", _FAILED),
    kinds.GeneratedNamesChanged: Row("serving-names-changed", _WARNING),
    kinds.SignatureRaises: Row("serving-not-checked", _FAILED),
    kinds.SignatureNotRun: Row("serving-not-checked", _UNCHECKED),
    kinds.SignatureNotCompared: Row("serving-not-checked", _UNCHECKED),
    kinds.FurtherSignatureNotRun: Row("serving-not-checked", _WARNING),
    kinds.SignatureValuesNotJudged: Row("serving-not-checked", _WARNING),
    kinds.SettingLost: Row("setting-lost", _FAILED),
    kinds.IdleSettingLost: Row("setting-lost", _WARNING),
    kinds.RecurrentStateLost: Row("state-not-saved", _WARNING),
    kinds.RecurrentStateLostWhenResuming: Row("state-not-saved", _FAILED),
    kinds.SeedRestarts: Row("state-not-saved", _FAILED),
    kinds.WarmUpFails: Row("warm-up-fails", _FAILED),
    kinds.WeakInputs: Row("weak-inputs", _UNCHECKED),
    kinds.WeightsDiffer: Row("weights-differ", _FAILED),
    kinds.UnpairedWeightsDiffer: Row("weights-differ", _WARNING),
    kinds.WeightsMerged: Row("weights-merged", _WARNING),
    kinds.WeightsMergedWhenResuming: Row("weights-merged", _FAILED),
    # Each finding of these two kinds carries its own id, from the catalogue of causes.
    kinds.StepFault: Row(None, _FAILED),
    kinds.StepDoubt: Row(None, _WARNING),
}
#: The ids of findings that a round trip's `allow=` takes.
IDS = tuple(sorted({row.id for row in TABLE.values() if row.id}))


def id_of(finding: Finding) -> str | None:
    if isinstance(finding, kinds.StepFault):
        return finding.id
    return _row_of(finding).id


def with_verdict(verdict: Verdict, findings: Iterable[Finding]) -> list[Finding]:
    """The findings that have this verdict."""
    return [finding for finding in findings if _row_of(finding).verdict is verdict]


def not_allowed(findings: Iterable[Finding], allow: Collection[str]) -> list[Finding]:
    """The findings that count, because the user's `allow=` does not name their ids."""
    return [finding for finding in findings if id_of(finding) not in allow]


def _row_of(finding: Finding) -> Row:
    for kind in type(finding).__mro__:
        if kind in TABLE:
            return TABLE[kind]
    raise NotImplementedError(f"{type(finding).__name__} has no verdict")
