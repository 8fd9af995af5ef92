"""Words each kind of finding. Nothing reads these texts again, so they can change freely."""

from __future__ import annotations

import functools
import math
from typing import Any, NamedTuple

from ..bundle import observation
from ..findings import differences, kinds, verdicts
from ..findings.differences import Difference, Place, Quantity, SmallestTolerance
from ..findings.kinds import Finding
from ..results import Notice
from ..text import printable

_MOST_NAMES = 8
_MOST_DIFF_LINES = 24


class Sides(NamedTuple):
    """The words that follow a value of each side."""

    expected: str
    seen: str

    def of(self, expected: object, seen: object) -> str:
        return f"{expected} {self.expected}, {seen} {self.seen}"


ROUND_TRIP = Sides("saved", "loaded")
MATCH = Sides("in the reference", "in the subject")
BASELINE = Sides("in the baseline", "today")

_CALLS = {
    observation.FIRST: "",
    observation.SECOND: " on a second call",
    observation.OTHER_BATCH: " with another batch size",
    observation.SIGNED: " on inputs with other signs",
    observation.PADDED: " on inputs padded with zeros",
    observation.UNKNOWN_WORDS: " on unknown words",
    observation.VOCABULARY: " on words from the whole vocabulary",
    observation.ONE_ROW: " on a batch of one row",
    observation.LONGER: " on inputs that are longer by one",
    observation.TWICE_AS_LONG: " on inputs twice as long",
    observation.PIXELS: " on inputs from 0 to 255",
    observation.LARGE: " on inputs 1000 times as large",
}
#: Each quantity without a name, and with one.
_PLACES = {
    Quantity.OUTPUT: ("the output", "output {!r}"),
    Quantity.MASK: ("the output's mask", "the output's mask"),
    Quantity.PENALTY: ("the regularisation loss", "the regularisation loss"),
    Quantity.WEIGHT: ("the number of weights", "weight {!r}"),
    Quantity.CONSTRAINT: ("a constraint", "the constraint of weight {!r}"),
    Quantity.LOSS: ("the loss", "the loss"),
    Quantity.GRADIENT: ("a gradient", "the gradient of {!r}"),
    Quantity.METRIC: ("a metric", "the metric {!r}"),
    Quantity.OPTIMIZER: ("the optimizer", "the optimizer"),
    Quantity.STEP_COUNT: ("the optimizer's step count", "the optimizer's step count ({})"),
    Quantity.LEARNING_RATE: ("the optimizer's learning rate", "the optimizer's learning rate ({})"),
    Quantity.SLOT: ("the number of optimizer variables", "optimizer variable {!r}"),
}


def on_call(call: str) -> str:
    """Completes a sentence about one of the calls."""
    return _CALLS.get(call, f" on the call {call!r}")


def place(where: Place) -> str:
    bare, named = _PLACES[where.quantity]
    title = named.format(where.name) if where.name else bare
    return f"{title} (its {where.component})" if where.component else title


def notice(finding: Finding) -> Notice:
    return Notice(str(verdicts.id_of(finding)), sentence(finding))


def smallest_tolerance(passing: SmallestTolerance) -> str:
    line = f"smallest tolerance that passes: rtol={_round_up(passing.rtol)}"
    line += f" or atol={_round_up(passing.atol)}"
    return f"{line} (the default allows this much rounding)" if passing.is_usual else line


def some(names: list[str], most: int = _MOST_NAMES) -> str:
    listed = ", ".join(names[:most])
    return f"{listed} and {len(names) - most} more" if len(names) > most else listed


@functools.singledispatch
def how_it_differs(difference: Difference, sides: Sides) -> str:
    """Follows the `place` of the difference."""
    raise NotImplementedError(type(difference).__name__)


@how_it_differs.register(differences.OtherStructure)
def _other_structure(found: differences.OtherStructure, sides: Sides) -> str:
    return sides.of(found.expected, found.seen)


@how_it_differs.register(differences.OtherDtype)
def _other_dtype(found: differences.OtherDtype, sides: Sides) -> str:
    return f"dtype {sides.of(found.expected, found.seen)}"


@how_it_differs.register(differences.OtherShape)
def _other_shape(found: differences.OtherShape, sides: Sides) -> str:
    return f"shape {sides.of(tuple(found.expected), tuple(found.seen))}"


@how_it_differs.register(differences.UnequalItems)
def _unequal_items(found: differences.UnequalItems, sides: Sides) -> str:
    values = sides.of(found.expected, found.seen)
    return f"{found.wrong} of {found.total} values differ; first at {found.at}: {values}"


@how_it_differs.register(differences.BeyondTolerance)
def _beyond_tolerance(found: differences.BeyondTolerance, sides: Sides) -> str:
    values = f"{sides.of(found.expected, found.seen)} (allowed {found.allowed:.2g})"
    if not found.at:
        return values
    return f"{found.wrong} of {found.total} values differ; largest at {found.at}: {values}"


@how_it_differs.register(differences.OtherTopClass)
def _other_top_class(found: differences.OtherTopClass, sides: Sides) -> str:
    agreeing = found.total - found.wrong
    return f"the top class agrees in {agreeing} of {found.total} rows (top1={found.needed:g})"


@how_it_differs.register(differences.RandomOverflow)
def _random_overflow(found: differences.RandomOverflow, sides: Sides) -> str:
    return "random and finite before, now NaN or infinite"


@how_it_differs.register(differences.NoLongerRandom)
def _no_longer_random(found: differences.NoLongerRandom, sides: Sides) -> str:
    return "it was random, and now gives the same values on every call"


@how_it_differs.register(differences.MissingVariable)
def _missing_variable(found: differences.MissingVariable, sides: Sides) -> str:
    return f"it is missing: {sides.of(found.expected_count, found.seen_count)}"


@how_it_differs.register(differences.SurplusVariables)
def _surplus_variables(found: differences.SurplusVariables, sides: Sides) -> str:
    return f"{sides.of(found.expected_count, found.seen_count)}; new: {some(found.names, 5)}"


@how_it_differs.register(differences.OtherTrainable)
def _other_trainable(found: differences.OtherTrainable, sides: Sides) -> str:
    if found.place.quantity is Quantity.GRADIENT:
        return f"only the {'reference' if found.was_trainable else 'subject'} trains this weight"
    if found.was_trainable:
        return "it was trainable, and is frozen"
    return "it was frozen, and is trainable"


@how_it_differs.register(differences.OtherProgress)
def _other_progress(found: differences.OtherProgress, sides: Sides) -> str:
    return f"{found.expected:g} without the reload, {found.seen:g} with it"


@how_it_differs.register(differences.Absent)
def _absent(found: differences.Absent, sides: Sides) -> str:
    if found.place.quantity is Quantity.METRIC:
        return "the loaded model does not report it"
    return "the loaded model has none"


#: The findings whose sentence only fills in their fields. A list is shown as its items.
_TEMPLATES: dict[type[Finding], str] = {
    kinds.NanOutput: "output {path!r} is only NaN, so it proves nothing: pass inputs that suit it",
    kinds.IgnoresInputs: (
        "every row of inputs gives the same outputs, so a lost weight could go unseen"
    ),
    kinds.ReferenceIgnoresInputs: (
        "the reference gives the same outputs for every row, so a match proves nothing:"
        " pass inputs that it tells apart"
    ),
    kinds.OneBatchSize: "the model takes no other batch size, so only one was tried",
    kinds.NotNudged: (
        "any change breaks the model, so the loss of these could go unseen: {variables}"
    ),
    kinds.NotNudgedForTop1: (
        "top1 needs the weights as they are, so a lost one that is untrained could go unseen;"
        " give that format a baseline of its own"
    ),
    kinds.ChangedBySaving: (
        "the model itself answers differently since it was saved, so one format's save may have"
        " spoilt the next; look for a global or class attribute that saving changes"
    ),
    kinds.DiffersFarOut: "these inputs are far larger than the given ones",
    kinds.RecurrentStateLost: (
        "a stateful layer has seen inputs, and the loaded one will start from zero"
    ),
    kinds.SeedRestarts: (
        "the seed of {layer} starts anew on loading, so a resumed run repeats the random draws of"
        " its first steps"
    ),
    kinds.MaskLost: (
        "an output has a Keras mask, and a model built on these files would get none: {formats}"
    ),
    kinds.FileLeftOutside: (
        "the saved model needs a file that it does not contain\n"
        "without {path}, it fails at the stage {stage!r}"
    ),
    kinds.InputsReordered: (
        "the model takes {taken}, and its TFLite file lists {listed}: set them by name"
    ),
    kinds.NoServingSignature: (
        "the SavedModel has no {key} for a server to run; its signatures: {others}"
    ),
    kinds.OutputNamesLost: (
        "{key} has no output {lost}: clients get {served}."
        " Return a dict, with its layers named as its keys"
    ),
    kinds.SignatureRaises: "the inputs fit what {key} declares",
    kinds.InputDtypeChanged: (
        "a client of the reference must send {name} as {seen} in place of {expected}"
    ),
    kinds.WeakInputs: (
        "the reference does not show its vocabulary, so few of its ids or words were tried:"
        " pass inputs"
    ),
    kinds.OtherKeras: (
        "Keras {wrote} wrote the reference, and Keras {ran}, which ran it, computes {layers}"
        ' differently: pass reference_in="2.15", or record its baseline on Keras 2'
    ),
    kinds.FormatNotRun: "{reason}",
    kinds.NothingTrains: (
        "targets were given, and none of these formats gives back a model that trains:"
        ' add one, such as "keras"'
    ),
    kinds.TargetsNotRecorded: (
        "targets were given, and the baseline was made without them: record it anew"
    ),
    kinds.RandomStep: (
        "a training step is random in ways that no seed controls, so only step counts were"
        " compared: draw with keras.random or tf.random"
    ),
    kinds.GradientsNotCompared: (
        "targets were given, and loss and gradients were not compared: the {side} {obstacle}"
    ),
    kinds.RunsOnCpu: "{format} ran on the CPU: it takes no TensorFlow device",
    kinds.BaselineOutdated: (
        "the baseline holds no variants of its inputs, so those were not tried;"
        " --tf-replace-baselines adds them"
    ),
    kinds.LoadedInPlace: "it was loaded in pytest's own process, which can hide a fault: {reason}",
    kinds.NotRegistered: "{cause}",
    kinds.StepFault: "{cause}",
}


@functools.singledispatch
def sentence(finding: Finding) -> str:
    """For a finding that is no `Difference`. A first line can stand as a headline."""
    template = next(_TEMPLATES[kind] for kind in type(finding).__mro__ if kind in _TEMPLATES)
    return template.format(**{name: _shown(value) for name, value in vars(finding).items()})


@sentence.register(kinds.NotCalibrated)
def _not_calibrated(found: kinds.NotCalibrated) -> str:
    problem = found.error or "the outputs were no longer finite"
    return f"batch norm could not be calibrated: {problem}"


@sentence.register(kinds.SettingLost)
def _setting_lost(found: kinds.SettingLost) -> str:
    owner = f"{found.owner} ({found.owner_class})" if found.owner else found.owner_class
    name = f"self.{found.argument}" if found.is_derived else found.argument
    now = "another" if found.seen == found.expected else found.seen
    return printable(f"after loading, {owner}: {name} was {found.expected} and is {now}")


@sentence.register(kinds.EndlessVariant)
def _endless_variant(found: kinds.EndlessVariant) -> str:
    return f"the model gives no answer in time{on_call(found.call)}, so that call was left out"


@sentence.register(kinds.VariantEndsProcess)
def _variant_ends_process(found: kinds.VariantEndsProcess) -> str:
    way_out = 'if the model need not take such inputs, pass allow=["variants"]'
    return "\n  ".join([f"{found.headline}{on_call(found.call)}", *found.lines, way_out])


@sentence.register(kinds.OverflowsFarOut)
def _overflows_far_out(found: kinds.OverflowsFarOut) -> str:
    output = place(Place(Quantity.OUTPUT, found.path))
    return f"{output} overflows{on_call(found.call)}: {found.seen} in place of {found.expected}"


@sentence.register(kinds.WeightsMerged)
def _weights_merged(found: kinds.WeightsMerged) -> str:
    effect = "`lora_rank` is lost" if found.is_rank_lost else "fine-tuning starts anew"
    return f"saving merged the LoRA weights: the outputs agree, but {effect}"


@sentence.register(kinds.SignatureNotRun)
def _signature_not_run(found: kinds.SignatureNotRun) -> str:
    why = found.error or "the plugin cannot make inputs for it"
    remedy = f"to give it inputs of its own, pass method={found.key!r}"
    return f"{found.key} was not run ({why}); {remedy}"


@sentence.register(kinds.InterfaceChanged)
def _interface_changed(found: kinds.InterfaceChanged) -> str:
    lines = [f"the interface has changed, which breaks a client of {found.whose}"]
    lines += found.diff[:_MOST_DIFF_LINES]
    if len(found.diff) > _MOST_DIFF_LINES:
        lines.append(f"and {len(found.diff) - _MOST_DIFF_LINES} more lines")
    return "\n".join(lines)


@sentence.register(kinds.NamesChanged)
def _names_changed(found: kinds.NamesChanged) -> str:
    names = some([f"{old} to {new}" for old, new in found.names])
    change = f"a client of {found.whose} must change {names}"
    if isinstance(found, kinds.GeneratedNamesChanged):
        return f"{change}. These names are generated: name the inputs and outputs that clients use"
    return change


@sentence.register(kinds.WeightsDiffer)
def _weights_differ(found: kinds.WeightsDiffer) -> str:
    lines = which_weights_differ(found)
    if isinstance(found, kinds.UnpairedWeightsDiffer):
        return "; ".join(["the outputs agree on the inputs tried, from other weights", *lines])
    return "\n".join(["the weights differ, though the outputs agree on the inputs tried", *lines])


def which_weights_differ(found: kinds.WeightsDiffer) -> list[str]:
    lines = []
    if found.changed:
        count = f"{len(found.changed)} of {found.total} weights"
        lines.append(f"never loaded, or changed ({count}): {some(found.changed)}")
    if found.lacking:
        lines.append(f"the reference's weights that the subject lacks: {some(found.lacking)}")
    return lines


@sentence.register(kinds.FailsAlone)
def _fails_alone(found: kinds.FailsAlone) -> str:
    where = f"the tests use this instance only inside {some(found.parents, 3)}"
    why = f": {found.cause}" if found.cause else ""
    return f"{where}; alone it fails {found.format}{why}"


def _shown(value: Any) -> Any:
    return (some(value) or "none") if isinstance(value, list) else value


def _round_up(number: float) -> str:
    step = 10.0 ** (math.floor(math.log10(number)) - 1)
    return f"{(math.floor(number / step) + 1) * step:.2g}"
