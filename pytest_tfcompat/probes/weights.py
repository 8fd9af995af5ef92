"""The weights of a loaded copy. A call may not show a lost one, such as a row of an embedding."""

from __future__ import annotations

from typing import Iterable

from .. import compare, spelling
from ..bundle.outcome import Outcome
from ..findings import kinds
from ..findings.differences import Difference, MissingVariable, OtherValues, SurplusVariables
from ..subjects.base import Subject
from ..subjects.variables import Variable, by_name
from .base import BundledProbe
from .sides import Candidate
from .terms import Role


class Weights(BundledProbe):
    def can_check(self, candidate: Candidate) -> bool:
        return candidate.terms.role is Role.COPY and candidate.expected.weights is not None

    def check(self, candidate: Candidate) -> Outcome:
        saved, loaded = candidate.expected.weights or {}, by_name_of(candidate.subject)
        if loaded is None:
            return Outcome("passed")
        differences = list(compare.weights(saved, loaded, candidate.terms.tolerances.for_weights()))
        merged = _merged_by_lora(saved, differences)
        others = [difference for difference in differences if difference not in merged]
        candidate.lora_is_gone = any(isinstance(found, MissingVariable) for found in merged)

        if others:
            remark = f"the outputs agree; to compare no weights, {spelling.to_allow('weights')}"
            outcome = candidate.outcome_of(others).with_remarks(remark)
        elif merged and candidate.resumes:
            outcome = candidate.outcome_of(
                [kinds.WeightsMergedWhenResuming(candidate.lora_is_gone)]
            )
        elif merged:
            outcome = candidate.outcome_of([kinds.WeightsMerged(candidate.lora_is_gone)])
        else:
            return Outcome("passed")

        can_take_a_step = all(isinstance(difference, SurplusVariables) for difference in others)
        return candidate.postpone(outcome) if can_take_a_step else outcome


def by_name_of(subject: Subject) -> dict[str, Variable] | None:
    """None where the model does not show them. They are live: use them before the next call."""
    weights = subject.weights()
    return None if weights is None else by_name(weights)


def _merged_by_lora(names: Iterable[str], differences: list[Difference]) -> list[Difference]:
    """Keras saves a kernel with its LoRA factors added. They load as zeros, or not at all."""
    factors = {name for name in names if name.rpartition("/")[2].startswith("lora_")}
    adapted_layers = {name.rpartition("/")[0] for name in factors}
    merged = []
    for difference in differences:
        layer, _, weight = difference.place.name.rpartition("/")
        if isinstance(difference, OtherValues):
            is_merged = layer in adapted_layers and weight != "bias"
        else:
            is_merged = isinstance(difference, MissingVariable) and difference.place.name in factors
        if is_merged:
            merged.append(difference)
    return merged
