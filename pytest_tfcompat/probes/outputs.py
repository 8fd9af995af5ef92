"""The model's answers: to the user's inputs, twice, and to each other call in the bundle."""

from __future__ import annotations

import re
import textwrap
from dataclasses import replace
from typing import Iterable, Iterator, Mapping

import numpy as np

from .. import compare
from ..bundle import observation, tree
from ..bundle.folder import Bundle
from ..bundle.manifest import LABELS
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
from ..bundle.tree import Tree
from ..compare import accuracy, top_class
from ..compare.tolerances import Tolerances
from ..findings import kinds, verdicts
from ..findings.differences import BeyondTolerance, Difference, OtherShape, RandomOverflow
from ..report import sentences
from ..subjects import devices, output_names
from ..subjects.base import Subject
from ..subjects.original import Original
from . import output_paths, weights
from .base import Probe
from .sides import Candidate, Recording

#: How the runtimes say that an id is out of range.
BAD_INDEX = re.compile(r"is not in \[|out of (data )?(bounds|range)|does not index into")
#: A variant may be off by this many times what the first call's gap leads one to expect.
_GAP_MARGIN = 5


class Outputs(Probe):
    def record(self, recording: Recording) -> None:
        original, subject = recording.original, recording.original.subject
        answers = answer_calls(subject, original.calls())
        write(recording.original, recording.bundle, answers)
        first = answers[FIRST]
        aliases = output_names.aliases(subject, first)
        recording.bundle.update_manifest(
            strayed=devices.wrong_device_message(recording.named_device, subject.devices_used),
            output_names=aliases,
            named_outputs=output_names.user_chosen_names(subject, first) or None,
            rtol=output_paths.tolerance_by_path(recording.rtol, aliases, first, "rtol"),
            atol=output_paths.tolerance_by_path(recording.atol, aliases, first, "atol"),
            masked=subject.gave_mask or None,
        )

    def can_check(self, candidate: Candidate) -> bool:
        return True

    def check(self, candidate: Candidate) -> Outcome:
        return compare_calls(candidate, candidate.expected.calls)


def answer_calls(subject: Subject, calls: Iterable[NamedCall]) -> dict[str, Tree]:
    """In order, since the model keeps its state from one call to the next."""
    return {name: subject.call(inputs) for name, inputs in calls}


def write(original: Original, bundle: Bundle, answers: Mapping[str, Tree]) -> None:
    """Stores the original's calls with their `answers`, and its weights as they are now."""
    calls = original.calls()
    original.outputs = {call.name: answers[call.name] for call in calls}
    Observation(calls, original.outputs, weights.by_name_of(original.subject)).write(bundle)


def compare_calls(candidate: Candidate, calls: Iterable[NamedCall]) -> Outcome:
    """Stops at the first call that fails."""
    return _Comparison(candidate).of_calls(calls)


def line_showing(inputs: Tree) -> str:
    """For a message. The bundle holds the inputs whole."""
    with np.printoptions(precision=4, threshold=12, edgeitems=2):
        shown = [f"{array.shape} {array}" for array in tree.flatten(inputs)[0]]
    return "input: " + textwrap.shorten("; ".join(shown), 240, placeholder=" ...")


class _Comparison:
    """Holds what the earlier calls have shown."""

    def __init__(self, candidate: Candidate) -> None:
        self._candidate, self._terms = candidate, candidate.terms
        #: By output: how far off it was in the first call, which passed.
        self._first_gaps: dict[str, float] = {}
        self._classes = top_class.Tally()
        #: For `labels`: the outputs of the original and of the candidate, for each given batch.
        self._expected_answers: list[Tree] = []
        self._answers: list[Tree] = []
        self._overflow: kinds.OverflowsFarOut | None = None

    def of_calls(self, calls: Iterable[NamedCall]) -> Outcome:
        for call in calls:
            if call.name in VARIANTS and call.name not in self._terms.variants:
                continue
            outcome = self._of_call(call)
            if not outcome.failed:
                continue
            if self._strayed():
                return outcome  # It is no call's fault, so no call is replayed to explain it.
            if call.name in FAR_OUT:
                far_out = verdicts.not_allowed([kinds.DiffersFarOut()], self._terms.allow)
                if not far_out:
                    continue
                outcome = outcome.with_findings(far_out)
            if call.name not in (FIRST, SECOND):
                outcome = outcome.with_remarks(line_showing(call.inputs))
            return replace(outcome, call=call.name)

        shortfalls = list(self._shortfalls())
        if shortfalls:
            return replace(self._candidate.outcome_of(shortfalls), call=FIRST)
        return self._candidate.outcome_of([self._overflow] if self._overflow else [])

    def _shortfalls(self) -> Iterator[Difference]:
        """What shows only over all of the user's rows."""
        top1, max_drop = self._terms.tolerances.top1, self._terms.max_drop
        if top1:
            yield from self._classes.shortfalls(top1)
        if max_drop is not None:
            labels = self._candidate.bundle.read(LABELS)
            yield from accuracy.drops(self._expected_answers, self._answers, labels, max_drop)

    def _of_call(self, call: NamedCall) -> Outcome:
        subject, terms = self._candidate.subject, self._terms
        try:
            outputs = subject.call(call.inputs)
        except Exception as error:
            if call.name in VARIANTS and terms.may_reject_variants and BAD_INDEX.search(str(error)):
                return Outcome("passed")
            return Outcome.raised("call", terms.call_failed + sentences.on_call(call.name), error)
        strayed = self._strayed()
        if strayed:
            return Outcome("failed", "call", strayed)
        differences = self._differences(call.name, outputs)
        return self._candidate.outcome_of(differences, sentences.on_call(call.name))

    def _strayed(self) -> str | None:
        """The message, if the last call ran on another device than it was meant to."""
        return devices.wrong_device_message(
            self._terms.device, self._candidate.subject.devices_used
        )

    def _differences(self, call: str, outputs: Tree) -> list[Difference]:
        expected, random = self._candidate.expected.outputs[call], self._candidate.random_outputs
        outputs = self._candidate.nest(expected, outputs)
        tolerances = self._tolerances(call)
        unjudged = random if self._terms.compares_values else [""]
        differences = list(compare.outputs(expected, outputs, tolerances, unjudged))
        if self._terms.declared_outputs:
            return [found for found in differences if not self._may_follow_data(call, found)]
        if call in FAR_OUT:
            return [found for found in differences if not self._excuses_overflow(call, found)]
        if call == FIRST and not differences:
            self._first_gaps = compare.gaps(expected, outputs)
        if tolerances.top1 and observation.is_given(call) and not differences:
            self._classes.add(expected, outputs, tolerances, random)
        if self._terms.max_drop is not None and observation.is_given(call):
            self._expected_answers.append(expected)
            self._answers.append(outputs)
        return differences

    def _may_follow_data(self, call: str, difference: Difference) -> bool:
        """Whether only sizes differ that the reference leaves free, and that count no rows."""
        if not isinstance(difference, OtherShape):
            return False
        expected, seen = difference.expected, difference.seen
        inputs, _ = tree.flatten(self._candidate.expected.inputs_of(call))
        has_rows = any(list(array.shape[:1]) == expected[:1] for array in inputs)
        counts_rows = has_rows and expected[:1] != [1]  # One row may well give one detection.
        if len(seen) != len(expected) or (counts_rows and seen[:1] != expected[:1]):
            return False
        by_name = self._terms.declared_outputs
        # A file's only output has no name here.
        own = [tensor for name, tensor in by_name if name == difference.place.name]
        declared = own or [tensor for _, tensor in by_name]
        return any(tensor.admits(expected) and tensor.admits(seen) for tensor in declared)

    def _tolerances(self, call: str) -> Tolerances:
        tolerances, expected = self._terms.tolerances, self._candidate.expected
        if call in VARIANTS:
            by_variant = self._candidate.bundle.manifest.variant_noise or {}
            tolerances = replace(tolerances, noise=by_variant.get(call, {}))
        if call not in (FIRST, SECOND, OTHER_BATCH):
            tolerances = replace(tolerances, least_scale=compare.sizes(expected.outputs[FIRST]))
        if tolerances.exact:
            return tolerances
        # A user's tolerance was chosen for the given inputs, and rounding grows with the inputs.
        if call in FAR_OUT or (call in VARIANTS and (tolerances.rtol or tolerances.atol)):
            factor = _GAP_MARGIN * FAR_OUT.get(call, 1.0)
            gaps = {path: factor * gap for path, gap in self._first_gaps.items()}
            tolerances = replace(tolerances, known_gap=gaps, allows_any_rounding=call in FAR_OUT)
        return replace(tolerances, ties=expected.ties.get(call, {}))

    def _excuses_overflow(self, call: str, difference: Difference) -> bool:
        """Far out, other kernels can overflow where the original's do not; a draw can anywhere."""
        if isinstance(difference, RandomOverflow):
            return True
        if not isinstance(difference, BeyondTolerance) or self._terms.tolerances.exact:
            return False
        if difference.is_overflow and self._overflow is None:
            values = difference.expected, difference.seen
            self._overflow = kinds.OverflowsFarOut(call, difference.place.name, *values)
        return bool(difference.is_overflow)
