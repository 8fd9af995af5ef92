"""Every finding that is not a difference between two values. `verdicts.py` has their ids.

A subclass of a finding is the same observation, in circumstances that may give it another verdict.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Dict, List, Optional, Tuple


@dataclass(frozen=True)
class Finding:
    """Something that a step of a check saw, or could not look at."""

    #: For `bundle/records.py`: the key under which the JSON names the subclass.
    JSON_TAG = "finding"


# What the original shows before anything is saved.


@dataclass(frozen=True)
class NanOutput(Finding):
    """The output at `path` is only NaN, so comparing it proves nothing."""

    path: str


@dataclass(frozen=True)
class IgnoresInputs(Finding):
    """Every row of inputs gives the same outputs."""


@dataclass(frozen=True)
class OneBatchSize(Finding):
    """The model rejects any batch size but that of its inputs."""


@dataclass(frozen=True)
class NotNudged(Finding):
    """These variables were not nudged, since any change to them breaks the model."""

    variables: List[str]


@dataclass(frozen=True)
class NotCalibrated(Finding):
    """Batch norm could not be given the statistics of the inputs."""

    #: What the attempt raised. None if it raised nothing, but the outputs were no longer finite.
    error: Optional[str]


@dataclass(frozen=True)
class NotNudgedForTop1(Finding):
    """No weight was nudged: a baseline has one set of weights, and `top1` needs the user's own."""


@dataclass(frozen=True)
class ChangedBySaving(Finding):
    """The original model itself answers differently since it was saved."""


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
    #: A hash of the whole new value, since `seen` may withhold it or cut it short.
    digest: str = ""


@dataclass(frozen=True)
class IdleSettingLost(SettingLost):
    """The lost argument has done its work by the time that the model is loaded."""


@dataclass(frozen=True)
class DiffersFarOut(Finding):
    """Accompanies a failure on a call whose inputs are far larger than the given ones."""


@dataclass(frozen=True)
class LoadedInPlace(Finding):
    """Discovery has loaded a class in pytest's process, where the mocks of its test are active."""

    reason: str


@dataclass(frozen=True)
class EndlessVariant(Finding):
    """The model did not answer a variant of the inputs in time, so that variant was left out."""

    call: str


@dataclass(frozen=True)
class VariantEndsProcess(Finding):
    """A copy of the model crashed on a variant of the inputs. The original never got that input."""

    call: str
    headline: str
    #: The lines that show the last output of the process, and the input.
    lines: List[str]


@dataclass(frozen=True)
class OverflowsFarOut(Finding):
    """An output of the loaded model overflows on inputs far larger than the given ones."""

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
    """The LoRA factors were merged in a check with `targets`, where training must resume."""


@dataclass(frozen=True)
class RecurrentStateLost(Finding):
    """A stateful layer has seen inputs, and the loaded one will start from zero."""


@dataclass(frozen=True)
class RecurrentStateLostWhenResuming(RecurrentStateLost):
    """The state is lost in a check with `targets`, where training must resume."""


@dataclass(frozen=True)
class SeedRestarts(Finding):
    """The seed of a layer starts anew on loading, so resumed training repeats its random draws."""

    layer: str


@dataclass(frozen=True)
class CallStateLost(Finding):
    """Accompanies a difference in the calls that follow the save."""

    #: By the output's path: a hash of all its values, by which two restores are compared.
    digests: Dict[str, str]


@dataclass(frozen=True)
class MaskLost(Finding):
    """An output has a Keras mask, which the graphs of these formats cannot hold."""

    formats: List[str]


@dataclass(frozen=True)
class FileLeftOutside(Finding):
    """The saved model needs a file that it does not contain."""

    path: str
    #: The stage that fails without the file.
    stage: str


@dataclass(frozen=True)
class NeedsKerasSettings(Finding):
    """Accompanies a failure that shows only without this machine's `keras.json` and `KERAS_*`."""

    settings: List[str]


@dataclass(frozen=True)
class AveragesNotExported(Finding):
    """The optimizer holds averages of the weights, and these formats hold only the raw ones."""

    optimizer: str
    formats: List[str]


@dataclass(frozen=True)
class PredictStepLeftOut(Finding):
    """The model's own `predict_step` gives other answers than its call, which a graph holds."""

    class_name: str


@dataclass(frozen=True)
class InputsReordered(Finding):
    """A TFLite file lists its inputs in another order than the model takes them."""

    #: The names of the inputs in the model's order, and in the file's.
    taken: List[str]
    listed: List[str]


# Serving.


@dataclass(frozen=True)
class NoServingSignature(Finding):
    """The SavedModel lacks the signature `key`, which a server runs."""

    key: str
    #: The keys of the signatures that it does have.
    others: List[str]


@dataclass(frozen=True)
class OutputNamesLost(Finding):
    """The signature `key` lacks names that the model gives to its outputs."""

    key: str
    lost: List[str]
    #: The names that the signature does give to its outputs.
    served: List[str]


@dataclass(frozen=True)
class SignatureRaises(Finding):
    """Accompanies the failure of a signature that raises on inputs that fit it."""

    key: str


@dataclass(frozen=True)
class SignatureNotRun(Finding):
    """The plugin could not make inputs on which the signature `key` runs."""

    key: str
    #: What it raised on the inputs that the plugin guessed. None if the plugin had none to try.
    error: Optional[str]


@dataclass(frozen=True)
class FurtherSignatureNotRun(SignatureNotRun):
    """The signature that was not run is not the one that stands for the model."""


@dataclass(frozen=True)
class NotTaggedServe(Finding):
    """No graph of the SavedModel has the tag `serve` and no other, so a server loads none."""

    #: The tags of each graph, separated by commas.
    tag_sets: List[str]


@dataclass(frozen=True)
class NeedsXla(Finding):
    """The signature `key` has a part that only XLA runs, which a stock server has switched off."""

    key: str


@dataclass(frozen=True)
class JaxNeedsXla(NeedsXla):
    """That part is an export from JAX, which has no other form."""


@dataclass(frozen=True)
class CompositeTensor(Finding):
    """The signature `key` has a ragged or sparse tensor, which a server cannot feed or fetch."""

    key: str
    #: `input` or `output`.
    role: str
    name: str


@dataclass(frozen=True)
class WarmUpFails(Finding):
    """A server replays the SavedModel's warm-up requests while it loads, and stops at this."""

    problem: str


# A user's own file.


@dataclass(frozen=True)
class OnlyWeights(Finding):
    """The file is named as a model, and holds only weights."""

    path: str


@dataclass(frozen=True)
class OnlyInSession(Finding):
    """A session loads the SavedModel, and `tf.saved_model.load` raises this error."""

    error: str


@dataclass(frozen=True)
class NotForLoadModel(Finding):
    """Keras 2 wrote the SavedModel, and Keras 3's `load_model` reads none."""


@dataclass(frozen=True)
class NotComparedHere(Finding):
    """The file runs in `load_in`, and not in the check's own interpreter."""

    problem: str


# Comparing two models.


@dataclass(frozen=True)
class InterfaceChanged(Finding):
    """The signatures of a SavedModel have changed in a way that breaks its clients."""

    #: What messages call the old SavedModel.
    whose: str
    #: The lines of a diff of the two files' signatures.
    diff: List[str]


@dataclass(frozen=True)
class FileInterfaceChanged(InterfaceChanged):
    """The same for a TFLite file, an ONNX file or a frozen graph."""


@dataclass(frozen=True)
class ScalesChanged(Finding):
    """The integers of these quantised inputs and outputs stand for other values than they did."""

    lines: List[str]


@dataclass(frozen=True)
class NamesChanged(Finding):
    """A client of the old model, which messages call `whose`, must change the names it uses."""

    whose: str
    #: The old and the new name of each input or output.
    names: List[Tuple[str, str]]


@dataclass(frozen=True)
class GeneratedNamesChanged(NamesChanged):
    """The names that changed were made up by Keras or by a converter."""


@dataclass(frozen=True)
class InputDtypeChanged(Finding):
    """A client of the reference must send the input `name` in another dtype."""

    name: str
    expected: str
    seen: str


@dataclass(frozen=True)
class SignatureNotCompared(SignatureNotRun):
    """A signature that two files share could not be run, and so was not compared."""


@dataclass(frozen=True)
class SignatureValuesNotJudged(Finding):
    """`top1` or `labels` has replaced the tolerance, and is about another signature than `key`."""

    key: str


@dataclass(frozen=True)
class WeightsDiffer(Finding):
    """Two models give the same outputs on the inputs that were tried, from different weights."""

    #: The subject's weights whose values the reference has nowhere.
    changed: List[str]
    #: The reference's weights whose values the subject has nowhere.
    lacking: List[str]
    #: How many weights the subject has.
    total: int


@dataclass(frozen=True)
class UnpairedWeightsDiffer(WeightsDiffer):
    """The weights also differ in number or shape, as they do after folding a batch norm."""


@dataclass(frozen=True)
class ReferenceIgnoresInputs(IgnoresInputs):
    """The reference gives the same outputs for every row, so a match proves nothing."""


@dataclass(frozen=True)
class WeakInputs(Finding):
    """Ids or words were made up for a reference that does not show its vocabulary."""


@dataclass(frozen=True)
class OtherKeras(Finding):
    """Keras 3 ran a reference that Keras 2 wrote, and computes these layers differently."""

    #: The version of Keras that wrote the reference, and the one that ran it.
    wrote: str
    ran: str
    layers: List[str]


# What was asked for, and not done.


@dataclass(frozen=True)
class FormatNotRun(Finding):
    """Nothing here can run the file of a format, or a baseline lacks a format that was named."""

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
    #: Completes a sentence that starts with that side.
    obstacle: str


@dataclass(frozen=True)
class RunsOnCpu(Finding):
    """The format takes no TensorFlow device, so it ran on the CPU."""

    format: str


@dataclass(frozen=True)
class BaselineOutdated(Finding):
    """The baseline holds no variants of its inputs, so none were tried."""


# Discovery.


@dataclass(frozen=True)
class NotRegistered(Finding):
    """A class loads only with `custom_objects`."""

    cause: str


@dataclass(frozen=True)
class FailsAlone(Finding):
    """A class that the tests use only inside others fails when it is saved alone."""

    #: The classes inside which the tests use this one.
    parents: List[str]
    format: str
    #: None if the failure has no diagnosis.
    cause: Optional[str]


@dataclass(frozen=True)
class KerasArgumentsLost(Finding):
    """A layer takes `dtype` or `trainable`, and its config gives a layer without them."""

    arguments: List[str]


@dataclass(frozen=True)
class FailsInParent(Finding):
    """A layer's `build()` leaves weights unmade, which loses them in a parent that builds it."""


# `tf_train_step`.


@dataclass(frozen=True)
class StepFault(Finding):
    """Something that is certainly wrong with a step of training or of evaluation."""

    #: An id in the catalogue of causes. None if the step fails for an unknown reason.
    id: Optional[str]
    cause: str
    stage: str = "train"
    #: What the step raised.
    error: str = ""


@dataclass(frozen=True)
class StepDoubt(StepFault):
    """Something about a step that looks wrong, but may be intended."""
