"""A file that is right, and a runtime that does something to it."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Iterator

from ... import spelling, versions
from ...bundle.observation import SECOND
from ...findings.differences import OtherValues
from ...formats import switches
from ...pipeline.request import INTERPRETER_STATE
from ..cause import Cause, Claim
from ..failure import Failure
from ..lab import Lab
from ..remedies import UNROLLED
from ..suspect import SaveSuspect, Suspect, When

TFLITE_KEEPS_STATE = Cause(
    "tflite-keeps-state",
    summary=(
        "With a fixed batch size an LSTM becomes TFLite's fused op, which keeps its state between"
        " calls."
    ),
    fix="call reset_all_variables() before each invoke",
    remedies=(UNROLLED,),
)
RUNTIME_OPTIMISATION = Cause(
    "runtime-optimisation",
    summary=(
        "The file is right, and an optimisation of the runtime's changes its results or breaks it."
    ),
    fix="switch the optimisation off, or compute the same with other ops",
    may_be_rounding=True,
)
LAYER_NORM_EPSILON_LOST = Cause(
    "layer-norm-epsilon-lost",
    summary=(
        "With oneDNN, TensorFlow 2.9 to 2.15 can run a frozen LayerNormalization with epsilon"
        " 0.001."
    ),
    fix="run the graph with TF_ENABLE_ONEDNN_OPTS=0, or on a later TensorFlow",
)


@dataclass(eq=False)
class InterpreterState(SaveSuspect):
    """What a TFLite interpreter keeps from one call to the next."""

    kind = "state"
    when = When.RUNNING

    @classmethod
    def find(cls, lab: Lab) -> Iterator[SaveSuspect]:
        # A file for one row gets a batch row by row, so its state can show in the first call.
        may_be_state = lab.failure.call == SECOND or (lab.artifact.match and lab.failure.call)
        if lab.artifact.format.built_in == "tflite" and may_be_state:
            yield cls()

    def ends_failure(self, lab: Lab) -> bool:
        return lab.load_again(switched_off=switches.STATE).passed

    def change(self) -> str:
        return "each call gets a new interpreter"

    def explain(self, failure: Failure) -> Claim:
        if not failure.of_two_models:
            return _keeps_state(failure.place)
        text = "the file keeps state from one call to the next, and the reference does not"
        check = spelling.to_allow(INTERPRETER_STATE)
        fix = f"call reset_all_variables() before each invoke; if your client does, {check}"
        return TFLITE_KEEPS_STATE.claim(text, fix)

    @classmethod
    def reasons(cls, failure: Failure) -> Iterator[Claim]:
        if (
            failure.at("compare", "tflite")
            and not failure.of_two_models
            and failure.call == SECOND
            and not failure.original.state
        ):
            for layer in failure.layers_of("RNN"):
                yield _keeps_state(layer.class_name)


@dataclass(eq=False)
class Optimisation(SaveSuspect):
    """The part of the runtime that rewrites a graph: see `FormatFacts.optimiser`."""

    kind = "optimisation"
    when = When.RUNNING

    @classmethod
    def find(cls, lab: Lab) -> Iterator[SaveSuspect]:
        # A converted file's runtime optimises it while it loads.
        is_running = lab.failure.call or (lab.failure.stage == "load" and lab.facts.converts)
        if lab.facts.optimiser and is_running:
            yield cls(lab.facts.optimiser)

    def ends_failure(self, lab: Lab) -> bool:
        return lab.load_again(switched_off=switches.OPTIMISATION).passed

    @classmethod
    def find_cure(cls, lab: Lab) -> list[Suspect]:
        """oneDNN's ops are put in by Grappler, so switching off only those says more."""
        cure = super().find_cure(lab)
        return cure and (OneDNN.find_cure(lab) or cure)

    def change(self) -> str:
        return f"{self.name} is switched off"

    def explain(self, failure: Failure) -> Claim:
        return _broken_by(self.name, failure.facts.without_optimiser, failure)


@dataclass(eq=False)
class OneDNN(SaveSuspect):
    """It is tried last, since only a new interpreter can do without it."""

    kind = "onednn"
    when = When.LOCATED

    @classmethod
    def find(cls, lab: Lab) -> Iterator[SaveSuspect]:
        differs = lab.failure.stage == "compare" and lab.failure.call
        if differs and lab.facts.same_kernels and not lab.proof.in_graph:
            yield cls("oneDNN")

    def ends_failure(self, lab: Lab) -> bool:
        return lab.load_again(without_onednn=True).passed

    def change(self) -> str:
        return "oneDNN is switched off"

    def explain(self, failure: Failure) -> Claim:
        return _broken_by("oneDNN", "run it with TF_ENABLE_ONEDNN_OPTS=0", failure)

    @classmethod
    def reasons(cls, failure: Failure) -> Iterator[Claim]:
        differs = failure.format == "frozen" and failure.outcome.has(OtherValues)
        if not (differs and versions.loses_layer_norm_epsilon(failure.loaded_with)):
            return
        for layer in failure.layers_of("LayerNormalization"):
            epsilon = layer.configured("epsilon").text
            if epsilon not in (None, "0.001"):
                text = f"{layer} has epsilon={epsilon}, which this runtime's fused op drops"
                yield LAYER_NORM_EPSILON_LOST.claim(text)


def _keeps_state(part: str) -> Claim:
    symptom = "the first call agrees and the second does not"
    return TFLITE_KEEPS_STATE.claim(
        f"{symptom}: once converted, {part} keeps its state between calls"
    )


def _broken_by(optimiser: str, switch_off: str, failure: Failure) -> Claim:
    text = f"the file is right, and {optimiser} breaks {failure.place}"
    return RUNTIME_OPTIMISATION.claim(text, f"{switch_off}, or compute the same with other ops")
