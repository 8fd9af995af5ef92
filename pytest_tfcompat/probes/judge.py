"""Whether a model does what the bundle says that the original did."""

from __future__ import annotations

import re
from dataclasses import dataclass, field, replace
from typing import Any, Callable, Iterable

from .. import compare
from ..bundle import observation
from ..bundle.folder import Bundle
from ..bundle.observation import (
    FAR_OUT,
    FIRST,
    OTHER_BATCH,
    SECOND,
    VARIANTS,
    NamedCall,
    Observation,
)
from ..bundle.outcome import Outcome
from ..compare import randomness, top_class
from ..compare.tolerances import Tolerances
from ..findings import kinds, verdicts
from ..findings.differences import (
    BeyondTolerance,
    Difference,
    MissingVariable,
    NoLongerRandom,
    OtherValues,
    Place,
    Quantity,
    RandomOverflow,
    SurplusVariables,
)
from ..findings.kinds import Finding
from ..report import sentences
from ..subjects import devices
from ..subjects.base import Subject
from ..subjects.variables import Values
from . import observe, resume, traits, unsaved_state
from .terms import Terms

#: Told the name of each stage as it begins.
Progress = Callable[[str], None]

#: A variant may be off by this many times what the first call's gap leads one to expect.
_GAP_MARGIN = 5
_ONLY_PREDICTS = 'if the loaded model will only predict, pass allow=["training"]'
_ONLY_OUTPUTS = 'the outputs agree; to compare no weights, pass allow=["weights"]'
BAD_INDEX = re.compile(r"is not in \[|out of (data )?(bounds|range)|does not index into")


@dataclass
class Judge:
    subject: Subject
    bundle: Bundle
    expected: Observation
    terms: Terms
    progress: Progress = field(default=lambda stage: None)
    #: Gives another copy of the model, where it came from a file.
    load_again: Callable[[], Subject] | None = None
    #: Gives the outputs the nesting of the expected ones, where that need not be the same.
    nest: Callable[[Any, Any], Any] = field(default=lambda expected, outputs: outputs)
    #: What was seen along the way, and does not end the comparison.
    _findings: list[Finding] = field(default_factory=list)
    #: By output: how far off it was in the first call, which passed.
    _first_gaps: dict[str, float] = field(default_factory=dict)
    _classes: top_class.Tally = field(default_factory=top_class.Tally)
    _lora_is_gone: bool = False

    def outcome(self) -> Outcome:
        self.progress("call")
        self.subject.reset_recurrent_state()
        outcome = self.of_calls(self.expected.calls)
        lost = self._lost_settings()
        failure = outcome if outcome.failed else self._beyond_calls()
        if self._lora_is_gone:  # `WeightsMerged` tells of that already.
            lost = [setting for setting in lost if not setting.argument.startswith("lora_")]
        if failure:
            return failure.with_findings(verdicts.not_allowed(lost, self.terms.allow))
        outcome = Outcome.of([*self._findings, *lost], self.terms.allow)
        outcome = outcome.then(self._of_unsaved_state()) if outcome.passed else outcome
        return replace(outcome, resumed=self._resumes)

    def of_calls(self, calls: Iterable[NamedCall]) -> Outcome:
        for call in calls:
            failure = self._of_call(call)
            if failure:
                return failure
        needed = self.terms.tolerances.top1
        shortfalls = list(self._classes.shortfalls(needed)) if needed else []
        if shortfalls:
            return replace(self._failure(shortfalls), call=FIRST)
        return Outcome.of(self._findings, self.terms.allow)

    def of_randomness(self) -> Outcome | None:
        """The failure, if an output that was random no longer is."""
        random, inputs = self._random, self.expected.inputs_of(FIRST)
        if not random:
            return None

        def call() -> Any:
            return self.nest(self.expected.outputs[FIRST], self.subject.call(inputs))

        try:
            # Call again for a reference, since a training step may have moved the weights.
            varied = randomness.varying(call, call(), random, randomness.PATIENT_TRIES)
        except Exception as error:
            return Outcome.raised("call", self.terms.call_failed, error)
        fixed = [NoLongerRandom(Place(Quantity.OUTPUT, it)) for it in random if it not in varied]
        return self._failure(fixed) if fixed else None

    def _of_call(self, call: NamedCall) -> Outcome | None:
        """The failure, if there is one."""
        name = call.name
        if name in VARIANTS and name not in self.terms.variants:
            return None
        try:
            outputs = self.subject.call(call.inputs)
        except Exception as error:
            may_reject = name in VARIANTS and self.terms.may_reject_variants
            if may_reject and BAD_INDEX.search(str(error)):
                return None
            headline = self.terms.call_failed + sentences.on_call(name)
            failure = Outcome.raised("call", headline, error)
        else:
            device = self.terms.device
            strayed = device and devices.strayed(device, self.subject.devices_used)
            if strayed:
                return Outcome("failed", "call", strayed)
            differences = self._differences(name, outputs)
            if not differences:
                return None
            failure = self._failure(differences, sentences.on_call(name))
        if name in FAR_OUT:
            far_out = verdicts.not_allowed([kinds.DiffersFarOut()], self.terms.allow)
            if not far_out:
                return None
            failure = failure.with_findings(far_out)
        if name not in (FIRST, SECOND):
            failure = failure.with_remarks(observe.witness(call.inputs))
        return replace(failure, call=name)

    def _differences(self, name: str, outputs: Any) -> list[Difference]:
        expected, allowed = self.expected.outputs[name], self._tolerances(name)
        outputs = self.nest(expected, outputs)
        differences = list(compare.outputs(expected, outputs, allowed, self._random))
        if name in FAR_OUT:
            return self._without_overflows(name, differences)
        if name == FIRST and not differences:
            self._first_gaps = compare.gaps(expected, outputs)
        if allowed.top1 and observation.is_given(name) and not differences:
            self._classes.add(expected, outputs, allowed, self._random)
        return differences

    def _tolerances(self, call: str) -> Tolerances:
        allowed = self.terms.tolerances
        if call in VARIANTS:
            noise = (self.bundle.manifest.variant_noise or {}).get(call, {})
            allowed = replace(allowed, noise=noise)
        if call not in (FIRST, SECOND, OTHER_BATCH):
            allowed = replace(allowed, least_scale=compare.sizes(self.expected.outputs[FIRST]))
        if allowed.exact:
            return allowed
        # A user's tolerance was chosen for the given inputs, and rounding grows with the inputs.
        if call in FAR_OUT or (call in VARIANTS and (allowed.rtol or allowed.atol)):
            factor = _GAP_MARGIN * FAR_OUT.get(call, 1.0)
            known_gap = {path: factor * gap for path, gap in self._first_gaps.items()}
            allowed = replace(allowed, known_gap=known_gap, allows_any_rounding=call in FAR_OUT)
        return replace(allowed, ties=self.expected.ties.get(call, {}))

    def _without_overflows(self, call: str, differences: list[Difference]) -> list[Difference]:
        """Far out, other kernels can overflow where the original's do not; a draw can anywhere."""
        kept = []
        for found in differences:
            is_overflow = isinstance(found, BeyondTolerance) and found.is_overflow
            if isinstance(found, BeyondTolerance) and is_overflow and not self._is_exact:
                overflow = kinds.OverflowsFarOut(call, found.place.name, found.expected, found.seen)
                if not any(isinstance(it, kinds.OverflowsFarOut) for it in self._findings):
                    self._findings.append(overflow)
            elif not isinstance(found, RandomOverflow):
                kept.append(found)
        return kept

    @property
    def _is_exact(self) -> bool:
        return self.terms.tolerances.exact

    @property
    def _random(self) -> list[str]:
        return self.bundle.manifest.random if self.terms.random is None else self.terms.random

    @property
    def _resumes(self) -> bool:
        return self.terms.resumes and self.subject.can_train

    def _failure(self, differences: Iterable[Difference], circumstance: str = "") -> Outcome:
        return Outcome.of(differences, when=self.terms.when + circumstance)

    def _lost_settings(self) -> list[kinds.SettingLost]:
        if not (self.terms.settings and traits.applies(self.subject)):
            return []
        return traits.lost_settings(self.subject, self.load_again, self.bundle, self.terms.training)

    def _of_unsaved_state(self) -> Outcome:
        if not self.terms.drops_state:
            return Outcome("passed")
        lost = unsaved_state.lost(self.bundle.manifest, self._resumes)
        return Outcome.of(lost, self.terms.allow, stage="resume")

    def _beyond_calls(self) -> Outcome | None:
        weights = self._weight_differences()
        in_training = None if weights else self._in_training()
        # A training step is the better witness, and shows the harm of surplus weights too.
        if self._resumes and all(isinstance(found, SurplusVariables) for found in weights):
            resumed = self._after_a_step(weights)
            if resumed:
                return resumed
        if weights:
            return self._failure(weights).with_remarks(_ONLY_OUTPUTS)
        return self.of_randomness() or in_training

    def _weight_differences(self) -> list[Difference]:
        saved, loaded = self.expected.weights, observe.weights(self.subject)
        if saved is None or loaded is None or not self.terms.weights:
            return []
        differences = list(compare.weights(saved, loaded, self.terms.tolerances.of_weights()))
        merged = _merged_by_lora(list(saved), differences)
        self._lora_is_gone = any(isinstance(found, MissingVariable) for found in merged)
        if merged:
            kind = kinds.WeightsMergedWhenResuming if self._resumes else kinds.WeightsMerged
            self._findings.append(kind(self._lora_is_gone))
        return [found for found in differences if found not in merged]

    def _in_training(self) -> Outcome | None:
        subject, bundle, inputs = self.subject, self.bundle, self.expected.inputs_of(FIRST)
        if not (self.terms.training and self.load_again and traits.applies(subject)):
            return None
        pairs = compare.pair_weights(self.expected.weights or {}, observe.weights(subject) or {})
        if self._lora_is_gone:
            pairs = {}  # Enabling LoRA is what froze the other weights, so they thaw with it.
        try:
            found = [
                *traits.weight_differences(subject, bundle, pairs),
                *traits.call_differences(subject, self.load_again, bundle, inputs, self.terms),
            ]
        except Exception as error:
            failure = Outcome.raised("call", f"{self.terms.call_failed} in training mode", error)
        else:
            if not found:
                return None
            failure = self._failure(found, ", in training")
        return replace(failure, in_training=True).with_remarks(_ONLY_PREDICTS)

    def _after_a_step(self, surplus: list[Difference]) -> Outcome | None:
        self.progress("resume")
        untrained = Values(self.subject.weights() or ())
        try:
            found = resume.differences(self.subject, self.bundle, self.terms)
        except Exception as error:
            return Outcome.raised("resume", "the next training step failed", error)
        if not found:
            untrained.restore()  # The diagnosis of a later failure compares the weights.
            return None
        return Outcome.of(found + surplus, stage="resume", when="after one more training step")


def _merged_by_lora(names: list[str], differences: list[Difference]) -> list[Difference]:
    """Keras saves a kernel with its LoRA factors added. They load as zeros, or not at all."""
    factors = {name for name in names if name.rpartition("/")[2].startswith("lora_")}
    adapted_layers = {name.rpartition("/")[0] for name in factors}
    merged = []
    for found in differences:
        layer, _, weight = found.place.name.rpartition("/")
        is_changed = isinstance(found, OtherValues) and layer in adapted_layers and weight != "bias"
        if is_changed or (isinstance(found, MissingVariable) and found.place.name in factors):
            merged.append(found)
    return merged
