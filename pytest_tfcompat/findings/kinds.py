"""Every finding that is not a difference between two values. `verdicts.py` has their ids.

A subclass is the same observation in circumstances that give it another verdict.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import List, Optional, Tuple


@dataclass(frozen=True)
class Finding:
    """Something that a step saw, or could not look at."""


# What the original shows before anything is saved.


@dataclass(frozen=True)
class NanOutput(Finding):
    path: str


@dataclass(frozen=True)
class IgnoresInputs(Finding):
    """Every row of inputs gives the same outputs."""


@dataclass(frozen=True)
class OneBatchSize(Finding):
    pass


@dataclass(frozen=True)
class NotNudged(Finding):
    """Any change to these variables breaks the model."""

    variables: List[str]


@dataclass(frozen=True)
class NotCalibrated(Finding):
    """Batch norm could not be given the inputs' statistics."""

    #: None if it raised nothing, and the outputs were no longer finite.
    error: Optional[str]


@dataclass(frozen=True)
class NotNudgedForTop1(Finding):
    """A baseline has one set of weights, and `top1` needs the user's own."""


@dataclass(frozen=True)
class ChangedBySaving(Finding):
    pass


# What loading loses.


@dataclass(frozen=True)
class SettingLost(Finding):
    """A constructor argument has another value after loading."""

    #: The layer, loss, metric or optimizer: its name, if it has one, and its class.
    owner: str
    owner_class: str
    argument: str
    expected: str
    seen: str
    #: Whether `argument` is an attribute that a constructor sets under a name of its own.
    is_derived: bool
    #: Of the whole new value, which `seen` may withhold or cut short.
    digest: str = ""


@dataclass(frozen=True)
class IdleSettingLost(SettingLost):
    """The argument has done its work by the time that the model is loaded."""


@dataclass(frozen=True)
class DiffersFarOut(Finding):
    """Goes with a failure on a call whose inputs are far larger than the given ones."""


@dataclass(frozen=True)
class LoadedInPlace(Finding):
    """Discovery has loaded a class in pytest's process, since only there its test's mocks hold."""

    reason: str


@dataclass(frozen=True)
class EndlessVariant(Finding):
    """The model did not answer a variant of the inputs in time, so that was left out."""

    call: str


@dataclass(frozen=True)
class VariantEndsProcess(Finding):
    """A copy of the model has crashed on a variant of the inputs, which the original never got."""

    call: str
    headline: str
    #: The process's last output, and the input.
    lines: List[str]


@dataclass(frozen=True)
class OverflowsFarOut(Finding):
    call: str
    path: str
    expected: str
    seen: str


@dataclass(frozen=True)
class WeightsMerged(Finding):
    """Keras has added the LoRA factors to their kernel."""

    #: Whether the factors are gone, and not just zero.
    is_rank_lost: bool


@dataclass(frozen=True)
class WeightsMergedWhenResuming(WeightsMerged):
    pass


@dataclass(frozen=True)
class RecurrentStateLost(Finding):
    pass


@dataclass(frozen=True)
class RecurrentStateLostWhenResuming(RecurrentStateLost):
    pass


@dataclass(frozen=True)
class SeedRestarts(Finding):
    layer: str


@dataclass(frozen=True)
class MaskLost(Finding):
    formats: List[str]


@dataclass(frozen=True)
class FileLeftOutside(Finding):
    path: str
    #: The stage that fails without the file.
    stage: str


@dataclass(frozen=True)
class InputsReordered(Finding):
    taken: List[str]
    listed: List[str]


# Serving.


@dataclass(frozen=True)
class NoServingSignature(Finding):
    key: str
    others: List[str]


@dataclass(frozen=True)
class OutputNamesLost(Finding):
    key: str
    lost: List[str]
    served: List[str]


@dataclass(frozen=True)
class SignatureRaises(Finding):
    """Goes with the failure of a signature that raises on inputs that fit it."""

    key: str


@dataclass(frozen=True)
class SignatureNotRun(Finding):
    key: str
    #: What it raised on the plugin's guess. None if the plugin had no inputs to try.
    error: Optional[str]


@dataclass(frozen=True)
class FurtherSignatureNotRun(SignatureNotRun):
    """Of another signature than the one that stands for the model."""


# Two models.


@dataclass(frozen=True)
class InterfaceChanged(Finding):
    #: What messages call the old SavedModel.
    whose: str
    #: The lines of a diff of the two files' signatures.
    diff: List[str]


@dataclass(frozen=True)
class NamesChanged(Finding):
    whose: str
    #: Of inputs and outputs: each old name with its new one.
    names: List[Tuple[str, str]]


@dataclass(frozen=True)
class GeneratedNamesChanged(NamesChanged):
    """Keras or a converter made the names up."""


@dataclass(frozen=True)
class InputDtypeChanged(Finding):
    name: str
    expected: str
    seen: str


@dataclass(frozen=True)
class SignatureNotCompared(SignatureNotRun):
    """Of a signature that two SavedModels share."""


@dataclass(frozen=True)
class WeightsDiffer(Finding):
    #: The weights whose values the other side has nowhere: the subject's, and the reference's.
    changed: List[str]
    lacking: List[str]
    #: How many the subject has.
    total: int


@dataclass(frozen=True)
class UnpairedWeightsDiffer(WeightsDiffer):
    """The two have other numbers or shapes of weights, as after folding a batch norm."""


@dataclass(frozen=True)
class ReferenceIgnoresInputs(IgnoresInputs):
    pass


@dataclass(frozen=True)
class WeakInputs(Finding):
    """Ids or words were made up for a reference that does not show its vocabulary."""


@dataclass(frozen=True)
class OtherKeras(Finding):
    """Keras 3 ran a reference that Keras 2 wrote, and computes these layers differently."""

    wrote: str
    ran: str
    layers: List[str]


# What was asked for, and not done.


@dataclass(frozen=True)
class FormatNotRun(Finding):
    reason: str


@dataclass(frozen=True)
class NothingTrains(Finding):
    """`targets` were given, and no format gave back a model that trains."""


@dataclass(frozen=True)
class TargetsNotRecorded(Finding):
    """`targets` were given, and the baseline was made without them."""


@dataclass(frozen=True)
class RandomStep(Finding):
    """A training step does not repeat itself under equal seeds."""


@dataclass(frozen=True)
class GradientsNotCompared(Finding):
    #: `reference` or `subject`.
    side: str
    obstacle: str


@dataclass(frozen=True)
class RunsOnCpu(Finding):
    format: str


@dataclass(frozen=True)
class BaselineOutdated(Finding):
    pass


# Discovery.


@dataclass(frozen=True)
class NotRegistered(Finding):
    cause: str


@dataclass(frozen=True)
class FailsAlone(Finding):
    #: The classes inside which the tests use it.
    parents: List[str]
    format: str
    #: None if the failure has no diagnosis.
    cause: Optional[str]


# `tf_train_step`.


@dataclass(frozen=True)
class StepFault(Finding):
    #: An id of the catalogue. None for a step that fails for a reason that is not known.
    id: Optional[str]
    cause: str
    stage: str = "train"
    #: What the step raised.
    error: str = ""


@dataclass(frozen=True)
class StepDoubt(StepFault):
    """It can be intended."""
