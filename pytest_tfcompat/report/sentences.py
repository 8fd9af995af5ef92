"""Turns each kind of finding into a sentence. No code reads the sentences, so they may change.

A `Difference` registers its wording with `how_it_differs`. Any other finding has a row in
`_TEMPLATES`, or registers a function with `sentence` if filling in its fields is not enough.
"""

from __future__ import annotations

import functools
import math
from typing import NamedTuple

from .. import spelling
from ..bundle import observation
from ..findings import differences, kinds, verdicts
from ..findings.differences import Difference, Place, Quantity, SmallestTolerance
from ..findings.kinds import Finding
from ..results import Notice
from ..text import printable

_MOST_NAMES = 8
_MOST_DIFF_LINES = 24


class Sides(NamedTuple):
    """The words that say which side of a comparison a value is from."""

    expected: str
    seen: str

    def both(self, expected: object, seen: object) -> str:
        """Shows the two values, as in "3 saved, 4 loaded"."""
        return f"{expected} {self.expected}, {seen} {self.seen}"


ROUND_TRIP = Sides("saved", "loaded")
RESUMED = Sides("without the reload", "with it")
MATCH = Sides("in the reference", "in the subject")
TWO_RUNS = Sides("at first", "then")
BASELINE = Sides("in the baseline", "today")

#: For each call of the model, the words that end a sentence about it.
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
#: What to call each quantity: if its place has no name, and if it has one.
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
    Quantity.OTHER: ("the model", "{}"),
}


def on_call(call: str) -> str:
    """The words that end a sentence about a call. If there are any, they start with a space."""
    return _CALLS.get(call, f" on the call {call!r}")


def place(where: Place) -> str:
    """Names the value that differs, as in "output 'boxes' (its row splits)"."""
    unnamed, named = _PLACES[where.quantity]
    title = named.format(where.name) if where.name else unnamed
    if where.component:
        title += f" (its {where.component})"
    return title


def notice(finding: Finding) -> Notice:
    """The sentence of a finding together with its id, as a warning shows it."""
    return Notice(str(verdicts.id_of(finding)), sentence(finding))


def smallest_tolerance(passing: SmallestTolerance) -> str:
    line = f"smallest tolerance that passes: {spelling.name('rtol')}={_round_up(passing.rtol)}"
    line += f" or {spelling.name('atol')}={_round_up(passing.atol)}"
    if passing.is_usual:
        line += " (the default allows this much rounding)"
    return line


def some(names: list[str], most: int = _MOST_NAMES) -> str:
    """Lists the first `most` names, and counts the rest."""
    listed = ", ".join(names[:most])
    if len(names) > most:
        listed += f" and {len(names) - most} more"
    return listed


@functools.singledispatch
def how_it_differs(difference: Difference, sides: Sides) -> str:
    """Says how the two sides differ. A message puts this after the `place` of the difference."""
    raise NotImplementedError(type(difference).__name__)


@how_it_differs.register(differences.OtherStructure)
def _other_structure(difference: differences.OtherStructure, sides: Sides) -> str:
    return sides.both(difference.expected, difference.seen)


@how_it_differs.register(differences.OtherDtype)
def _other_dtype(difference: differences.OtherDtype, sides: Sides) -> str:
    return f"dtype {sides.both(difference.expected, difference.seen)}"


@how_it_differs.register(differences.OtherShape)
def _other_shape(difference: differences.OtherShape, sides: Sides) -> str:
    return f"shape {sides.both(tuple(difference.expected), tuple(difference.seen))}"


@how_it_differs.register(differences.UnequalItems)
def _unequal_items(difference: differences.UnequalItems, sides: Sides) -> str:
    values = sides.both(difference.expected, difference.seen)
    count = f"{difference.wrong} of {difference.total} values differ"
    return f"{count}; first at {difference.at}: {values}"


@how_it_differs.register(differences.BeyondTolerance)
def _beyond_tolerance(difference: differences.BeyondTolerance, sides: Sides) -> str:
    values = (
        f"{sides.both(difference.expected, difference.seen)} (allowed {difference.allowed:.2g})"
    )
    if not difference.at:  # The array is a scalar.
        return values
    count = f"{difference.wrong} of {difference.total} values differ"
    return f"{count}; largest at {difference.at}: {values}"


@how_it_differs.register(differences.OtherTopClass)
def _other_top_class(difference: differences.OtherTopClass, sides: Sides) -> str:
    agreeing = f"{difference.total - difference.wrong} of {difference.total} rows"
    return f"the top class agrees in {agreeing} ({spelling.given('top1', difference.needed)})"


@how_it_differs.register(differences.LowerAccuracy)
def _lower_accuracy(difference: differences.LowerAccuracy, sides: Sides) -> str:
    shares = [f"{right / difference.total:.2%}" for right in (difference.expected, difference.seen)]
    allowed = spelling.given("max_drop", difference.allowed)
    return f"accuracy on {difference.total} rows: {sides.both(*shares)} ({allowed})"


@how_it_differs.register(differences.RandomOverflow)
def _random_overflow(difference: differences.RandomOverflow, sides: Sides) -> str:
    return "finite before, now NaN or infinite"


@how_it_differs.register(differences.NoLongerRandom)
def _no_longer_random(difference: differences.NoLongerRandom, sides: Sides) -> str:
    return "it changed from call to call, and now gives the same values on every call"


@how_it_differs.register(differences.MissingVariable)
def _missing_variable(difference: differences.MissingVariable, sides: Sides) -> str:
    return f"it is missing: {sides.both(difference.expected_count, difference.seen_count)}"


@how_it_differs.register(differences.SurplusVariables)
def _surplus_variables(difference: differences.SurplusVariables, sides: Sides) -> str:
    counts = sides.both(difference.expected_count, difference.seen_count)
    return f"{counts}; new: {some(difference.names, 5)}"


@how_it_differs.register(differences.OtherTrainable)
def _other_trainable(difference: differences.OtherTrainable, sides: Sides) -> str:
    if difference.place.quantity is Quantity.GRADIENT:
        side = "reference" if difference.was_trainable else "subject"
        return f"only the {side} trains this weight"
    if difference.was_trainable:
        return "it was trainable, and is frozen"
    return "it was frozen, and is trainable"


@how_it_differs.register(differences.NoGradient)
def _no_gradient(difference: differences.NoGradient, sides: Sides) -> str:
    return "the original gives this weight one, and the loaded model does not"


@how_it_differs.register(differences.OtherProgress)
def _other_progress(difference: differences.OtherProgress, sides: Sides) -> str:
    return f"{difference.expected:g} without the reload, {difference.seen:g} with it"


@how_it_differs.register(differences.OtherCheckpoint)
def _other_checkpoint(difference: differences.OtherCheckpoint, sides: Sides) -> str:
    def written(epoch: int | None) -> str:
        return "not written" if epoch is None else f"written in epoch {epoch}"

    return f"{written(difference.expected)} without the reload, {written(difference.seen)} with it"


@how_it_differs.register(differences.Absent)
def _absent(difference: differences.Absent, sides: Sides) -> str:
    if difference.place.quantity is Quantity.METRIC:
        return "the loaded model does not report it"
    return "the loaded model has none"


#: The findings whose sentence only fills in their fields, and the advice that `sentence` spells. A
#: list is shown as its items.
_TEMPLATES: dict[type[Finding], str] = {
    kinds.NanOutput: (
        "output {path!r} is only NaN, so it proves nothing: {give_inputs} that suit it"
    ),
    kinds.IgnoresInputs: (
        "every row of inputs gives the same outputs, so a lost weight could go unseen"
    ),
    kinds.ReferenceIgnoresInputs: (
        "the reference gives the same outputs for every row, so a match proves nothing:"
        " {give_inputs} that it tells apart"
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
    kinds.NeedsKerasSettings: (
        "it passes with this machine's settings for Keras, and fails without them: {settings}"
    ),
    kinds.AveragesNotExported: (
        "{optimizer} holds moving averages of the weights, and these files get the raw ones:"
        " {formats}. Call optimizer.finalize_variable_values(model.trainable_variables) first"
    ),
    kinds.PredictStepLeftOut: (
        "predict() answers through {class_name}.predict_step(), and a graph holds only call(),"
        " which answers differently: move that work into call(), or export it as a signature"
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
    kinds.NeedsXla: (
        "{key} needs XLA, which a stock server has switched off\n"
        "jit_compile=True does that, and Keras does it unasked for a convolution with groups\n"
        "start the server with --xla_cpu_compilation_enabled, or export without those"
    ),
    kinds.JaxNeedsXla: (
        "an export from JAX needs XLA: start the server with --xla_cpu_compilation_enabled"
    ),
    kinds.CompositeTensor: (
        "the {role} {name!r} of {key} is ragged or sparse, and a server handles only dense"
        " tensors\n"
        "serve it padded, or as its values and row lengths"
    ),
    kinds.WarmUpFails: (
        "a server does not load it, since its warm-up fails\n"
        "{problem}\n"
        "write assets.extra/tf_serving_warmup_requests anew for these signatures, or remove it"
    ),
    kinds.OnlyWeights: "{path} holds only weights, and no model",
    kinds.OnlyInSession: (
        "a server or a session loads this SavedModel, and tf.saved_model.load does not: {error}"
    ),
    kinds.NotForLoadModel: (
        "Keras 2 wrote this SavedModel, and Keras 3's load_model no longer reads it: use"
        " tf.saved_model.load, keras.layers.TFSMLayer or tf-keras"
    ),
    kinds.NotComparedHere: (
        "the file does not run in this interpreter, so its answers were compared with no other"
        " version's: {problem}"
    ),
    kinds.InputDtypeChanged: (
        "a client of the reference must send {name} as {seen} in place of {expected}"
    ),
    kinds.WeakInputs: (
        "the reference does not show its vocabulary, so few of its ids or words were tried:"
        " {give_inputs}"
    ),
    kinds.OtherKeras: (
        "Keras {wrote} wrote the reference, and Keras {ran}, which ran it, computes {layers}"
        " differently: {use_keras_2}, or record its baseline on Keras 2"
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
    kinds.KerasArgumentsLost: "its config drops {arguments}: start from super().get_config()",
    kinds.FailsInParent: (
        "its build() leaves a sublayer unbuilt, so a model whose build() builds it does not load"
        " its weights: build each sublayer there"
    ),
    kinds.StepFault: "{cause}",
}


@functools.singledispatch
def sentence(finding: Finding) -> str:
    """Words a finding that is no `Difference`. The first line can stand alone as a headline."""
    fields = {name: _shown(value) for name, value in vars(finding).items()}
    fields["give_inputs"] = spelling.to_give_inputs()
    fields["use_keras_2"] = spelling.advice("reference_in", "2.15")
    for kind in type(finding).__mro__:
        if kind in _TEMPLATES:
            return _TEMPLATES[kind].format(**fields)
    raise NotImplementedError(type(finding).__name__)


@sentence.register(kinds.NotCalibrated)
def _not_calibrated(finding: kinds.NotCalibrated) -> str:
    problem = finding.error or "the outputs were no longer finite"
    return f"batch norm could not be calibrated: {problem}"


@sentence.register(kinds.SettingLost)
def _setting_lost(finding: kinds.SettingLost) -> str:
    owner = finding.owner_class
    if finding.owner:
        owner = f"{finding.owner} ({finding.owner_class})"
    name = f"self.{finding.argument}" if finding.is_derived else finding.argument
    # Two different values look the same if they are withheld or cut short.
    now = "another" if finding.seen == finding.expected else finding.seen
    return printable(f"after loading, {owner}: {name} was {finding.expected} and is {now}")


@sentence.register(kinds.CallStateLost)
def _call_state_lost(finding: kinds.CallStateLost) -> str:
    remedy = f"if the calls may start anew after loading, {spelling.to_allow('state')}"
    return f"two restores of the file agree, so this is lost state, and not randomness\n{remedy}"


@sentence.register(kinds.EndlessVariant)
def _endless_variant(finding: kinds.EndlessVariant) -> str:
    return f"the model gives no answer in time{on_call(finding.call)}, so that call was left out"


@sentence.register(kinds.VariantEndsProcess)
def _variant_ends_process(finding: kinds.VariantEndsProcess) -> str:
    remedy = f"if the model need not take such inputs, {spelling.to_allow('variants')}"
    return "\n  ".join([f"{finding.headline}{on_call(finding.call)}", *finding.lines, remedy])


@sentence.register(kinds.OverflowsFarOut)
def _overflows_far_out(finding: kinds.OverflowsFarOut) -> str:
    output = place(Place(Quantity.OUTPUT, finding.path))
    return (
        f"{output} overflows{on_call(finding.call)}: {finding.seen} in place of {finding.expected}"
    )


@sentence.register(kinds.WeightsMerged)
def _weights_merged(finding: kinds.WeightsMerged) -> str:
    effect = "`lora_rank` is lost" if finding.is_rank_lost else "fine-tuning starts anew"
    return f"saving merged the LoRA weights: the outputs agree, but {effect}"


@sentence.register(kinds.SignatureNotRun)
def _signature_not_run(finding: kinds.SignatureNotRun) -> str:
    why = finding.error or "the plugin cannot make inputs for it"
    remedy = f"to give it inputs of its own, {spelling.advice('method', finding.key)}"
    return f"{finding.key} was not run ({why}); {remedy}"


@sentence.register(kinds.SignatureValuesNotJudged)
def _signature_values_not_judged(finding: kinds.SignatureValuesNotJudged) -> str:
    remedy = f"to judge its values, {spelling.advice('method', finding.key)}"
    return f"of the signature {finding.key}, only the interface was compared; {remedy}"


@sentence.register(kinds.InterfaceChanged)
def _interface_changed(finding: kinds.InterfaceChanged) -> str:
    lines = [f"the interface has changed, which breaks a client of {finding.whose}"]
    lines += finding.diff[:_MOST_DIFF_LINES]
    if len(finding.diff) > _MOST_DIFF_LINES:
        lines.append(f"and {len(finding.diff) - _MOST_DIFF_LINES} more lines")
    return "\n".join(lines)


@sentence.register(kinds.NotTaggedServe)
def _not_tagged_serve(finding: kinds.NotTaggedServe) -> str:
    tags = " and ".join(f"[{tag_set}]" for tag_set in finding.tag_sets)
    return f"a server loads only a graph tagged [serve], and the file has {tags}"


@sentence.register(kinds.ScalesChanged)
def _scales_changed(finding: kinds.ScalesChanged) -> str:
    headline = "the quantisation has changed, which breaks a client that has the old one built in"
    return "\n".join([headline, *finding.lines[:_MOST_DIFF_LINES]])


@sentence.register(kinds.NamesChanged)
def _names_changed(finding: kinds.NamesChanged) -> str:
    names = some([f"{old} to {new}" for old, new in finding.names])
    change = f"a client of {finding.whose} must change {names}"
    if isinstance(finding, kinds.GeneratedNamesChanged):
        return f"{change}. These names are generated: name the inputs and outputs that clients use"
    return change


@sentence.register(kinds.WeightsDiffer)
def _weights_differ(finding: kinds.WeightsDiffer) -> str:
    lines = which_weights_differ(finding)
    if isinstance(finding, kinds.UnpairedWeightsDiffer):
        return "; ".join(["the outputs agree on the inputs tried, from other weights", *lines])
    return "\n".join(["the weights differ, though the outputs agree on the inputs tried", *lines])


def which_weights_differ(finding: kinds.WeightsDiffer) -> list[str]:
    """The lines that list the weights, without a headline."""
    lines = []
    if finding.changed:
        count = f"{len(finding.changed)} of {finding.total} weights"
        lines.append(f"never loaded, or changed ({count}): {some(finding.changed)}")
    if finding.lacking:
        lines.append(f"the reference's weights that the subject lacks: {some(finding.lacking)}")
    return lines


@sentence.register(kinds.FailsAlone)
def _fails_alone(finding: kinds.FailsAlone) -> str:
    where = f"the tests use this instance only inside {some(finding.parents, 3)}"
    text = f"{where}; alone it fails {finding.format}"
    if finding.cause:
        text += f": {finding.cause}"
    return text


def _shown(value: object) -> object:
    """What a template gets for a field of a finding."""
    if isinstance(value, list):
        return some(value) or "none"
    return value


def _round_up(number: float) -> str:
    """The next larger number with two digits, so that the tolerance as printed does pass."""
    step = 10.0 ** (math.floor(math.log10(number)) - 1)
    return f"{(math.floor(number / step) + 1) * step:.2g}"
