"""Whether a model does what the bundle says that the original did."""

from __future__ import annotations

import re
from dataclasses import dataclass, field, replace
from typing import Any, Callable

from .. import compare
from ..bundle.folder import Bundle
from ..bundle.observation import FIRST, LARGE, OTHER_BATCH, SECOND, VARIANTS, NamedCall, Observation
from ..bundle.outcome import Outcome
from ..compare import Difference
from ..subjects import devices
from ..subjects.base import Subject
from ..subjects.settings import Change
from . import observe, resume, traits
from .terms import Terms

#: Told the name of each stage as it begins.
Progress = Callable[[str], None]

_TRIES_TO_VARY = 64
_MOST_DIFFERENCES = 4
_BAD_INDEX = re.compile(r"is not in \[|out of (data )?(bounds|range)|does not index into")
_ONLY_PREDICTS = 'if the loaded model will only predict, pass allow=["training"]'
_ONLY_OUTPUTS = 'the outputs agree; to compare no weights, pass allow=["weights"]'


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
    _notices: list[tuple[str, str]] = field(default_factory=list)
    _lora_is_gone: bool = False

    def outcome(self) -> Outcome:
        self.progress("call")
        self.subject.reset_recurrent_state()
        failure = next(filter(None, map(self.of_call, self.expected.calls)), None)
        has_settings = self.terms.settings and traits.applies(self.subject)
        lost = (
            traits.lost_settings(self.subject, self.load_again, self.bundle) if has_settings else []
        )
        failure = failure or self._beyond_calls()
        if failure:
            return replace(failure, lost_settings=[(one.argument, one.text) for one in lost])
        remarks = (f"after loading, {one.text}" for one in self._worth_a_warning(lost))
        notices = [*self._notices, *(("setting-lost", remark) for remark in remarks)]
        return Outcome("passed", resumed=self._resumes, notices=notices)

    def of_call(self, call: NamedCall) -> Outcome | None:
        """The failure, if there is one."""
        name, terms, manifest = call.name, self.terms, self.bundle.manifest
        allowed, when = terms.tolerances, observe.phrase(name)
        if name in VARIANTS:
            if name not in terms.variants:
                return None
            allowed = replace(allowed, noise=(manifest.variant_noise or {}).get(name, {}))
        if name not in (FIRST, SECOND, OTHER_BATCH):
            allowed = replace(allowed, least_scale=compare.sizes(self.expected.outputs[FIRST]))
        try:
            outputs = self.subject.call(call.inputs)
        except Exception as error:
            if name in VARIANTS and terms.may_reject_variants and _BAD_INDEX.search(str(error)):
                return None
            failure = Outcome.raised("call", terms.call_failed + when, error)
        else:
            strayed = terms.device and devices.strayed(terms.device, self.subject.devices_used)
            if strayed:
                return Outcome("failed", "call", strayed)
            saved = self.expected.outputs[name]
            differences = list(
                compare.outputs(saved, self.nest(saved, outputs), allowed, self._random)
            )
            if name == LARGE:  # So far out, a random output can overflow by chance.
                differences = [one for one in differences if one.kind != "random-overflow"]
            if not differences:
                return None
            failure = differing("compare", terms.when + when, differences)
        if name in terms.only_warn:
            if not self._notices:
                first_line = failure.detail.partition("\n")[0]
                self._notices.append(("differs-far-out", f"{failure.headline}: {first_line}"))
            return None
        shown = [] if name in (FIRST, SECOND) else [observe.witness(call.inputs)]
        return replace(failure, call=name).with_lines(*shown)

    @property
    def _random(self) -> list[str]:
        return self.bundle.manifest.random if self.terms.random is None else self.terms.random

    @property
    def _resumes(self) -> bool:
        return self.terms.resumes and self.subject.can_train

    def _worth_a_warning(self, lost: list[Change]) -> list[Change]:
        """The first change of each argument. `weights-merged` already tells of a lost LoRA."""
        first: dict[str, Change] = {}
        for change in lost:
            if not (self._lora_is_gone and change.argument.startswith("lora_")):
                first.setdefault(change.argument, change)
        return list(first.values())[:_MOST_DIFFERENCES]

    def _beyond_calls(self) -> Outcome | None:
        weights = self._weight_differences()
        in_training = None if weights else self._in_training()
        # A training step is the better witness, and shows the harm of surplus weights too.
        if self._resumes and all(one.kind == "surplus" for one in weights):
            resumed = self._after_a_step(weights)
            if resumed:
                return resumed
        if weights:
            return differing("compare", self.terms.when, weights).with_lines(_ONLY_OUTPUTS)
        return self._no_longer_random() or in_training

    def _weight_differences(self) -> list[Difference]:
        saved, loaded = self.expected.weights, observe.weights(self.subject)
        if saved is None or loaded is None or not self.terms.weights:
            return []
        differences = list(compare.weights(saved, loaded, self.terms.tolerances.of_weights()))
        merged = _merged_by_lora(list(saved), differences)
        self._lora_is_gone = any(one.kind == "missing" for one in merged)
        if merged:
            effect = "`lora_rank` is lost" if self._lora_is_gone else "fine-tuning starts anew"
            remark = f"saving merged the LoRA weights: the outputs agree, but {effect}"
            self._notices.append(("weights-merged", remark))
        return [one for one in differences if one not in merged]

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
            return failure.with_lines(_ONLY_PREDICTS)
        if not found:
            return None
        failure = differing("compare", f"{self.terms.when}, in training", found)
        return failure.with_lines(_ONLY_PREDICTS)

    def _after_a_step(self, surplus: list[Difference]) -> Outcome | None:
        self.progress("resume")
        try:
            found = resume.differences(self.subject, self.bundle, self.terms)
        except Exception as error:
            return Outcome.raised("resume", "the next training step failed", error)
        when = "after one more training step"
        return differing("resume", when, found + surplus) if found else None

    def _no_longer_random(self) -> Outcome | None:
        random, inputs = self._random, self.expected.inputs_of(FIRST)
        if not random:
            return None

        def call() -> Any:
            return self.nest(self.expected.outputs[FIRST], self.subject.call(inputs))

        try:
            # Call again for a reference, since a training step may have moved the weights.
            varied = observe.varying(call, call(), random, _TRIES_TO_VARY)
        except Exception as error:
            return Outcome.raised("call", self.terms.call_failed, error)
        detail = "it was random, and now gives the same values on every call"
        fixed = (compare.output_name(path) for path in random if path not in varied)
        found = [Difference("not-random", name, detail) for name in fixed]
        return differing("compare", self.terms.when, found) if found else None


def _merged_by_lora(names: list[str], differences: list[Difference]) -> list[Difference]:
    """Keras saves a kernel with its LoRA factors added. They load as zeros, or not at all."""
    paths = {f"weight {name!r}": name.rpartition("/") for name in names}
    factors = {what for what, path in paths.items() if path[2].startswith("lora_")}
    adapted = {paths[what][0] for what in factors}
    changed = {what for what, path in paths.items() if path[0] in adapted and path[2] != "bias"}
    expected = {"values": changed, "missing": factors}
    return [one for one in differences if one.what in expected.get(one.kind, ())]


def differing(stage: str, when: str, differences: list[Difference]) -> Outcome:
    first, *others = differences[:_MOST_DIFFERENCES]
    lines = [first.detail, *(f"{other.what}: {other.detail}" for other in others)]
    if len(differences) > _MOST_DIFFERENCES:
        lines.append(f"and {len(differences) - _MOST_DIFFERENCES} more")
    headline, listed = f"{first.what} differs {when}", [(one.kind, one.what) for one in differences]
    return Outcome("failed", stage, headline, "\n".join(lines), differences=listed[:100])
