"""Whether two models that answer alike also have the same weights, under whatever names."""

from __future__ import annotations

from collections import Counter
from typing import Mapping

import numpy as np

from .. import compare
from ..bundle.outcome import Outcome
from ..compare.tolerances import Allowance, Tolerances, is_float
from ..findings.kinds import UnpairedWeightsDiffer, WeightsDiffer
from . import weights
from .base import BundledProbe
from .sides import Candidate
from .terms import Role


class WeightValues(BundledProbe):
    gives_clues = True

    def can_check(self, candidate: Candidate) -> bool:
        return candidate.terms.role is Role.OTHER_MODEL and bool(candidate.expected.weights)

    def check(self, candidate: Candidate) -> Outcome:
        candidate.undo_calls()
        seen = weights.by_name_of(candidate.subject)
        if seen is None:
            return Outcome("passed")
        return compare_by_value(candidate.expected.weights or {}, seen, candidate)


def compare_by_value(
    reference: Mapping[str, object], subject: Mapping[str, object], candidate: Candidate
) -> Outcome:
    finding = _difference(reference, subject, candidate.terms.tolerances)
    return candidate.outcome_of([finding] if finding else [])


def _difference(
    reference: Mapping[str, object], subject: Mapping[str, object], tolerances: Tolerances
) -> WeightsDiffer | None:
    expected, seen = _as_float32(reference), _as_float32(subject)
    lacking, changed = _without_equal(expected, seen), _without_equal(seen, expected)
    by_position = compare.pair_weights(
        {name: expected[name] for name in lacking},
        {name: seen[name] for name in changed},
        by_value=False,
    )
    pairs = {old: new for old, new in by_position.items() if expected[old].shape == seen[new].shape}
    unpaired = [expected[name] for name in lacking if name not in pairs]
    unpaired += [seen[name] for name in changed if name not in pairs.values()]
    # Weights of zeros, such as a bias that only one side has, cannot have been folded into others.
    if any(weight.any() for weight in unpaired):
        return UnpairedWeightsDiffer(changed, lacking, len(subject))

    of_floats = tolerances.for_output("", np.dtype("float32"))
    allowance = Allowance(of_floats.rtol, of_floats.atol)
    differing = {}
    for old, new in pairs.items():
        if any(compare.weights({old: expected[old]}, {old: seen[new]}, allowance)):
            differing[old] = new
    if differing:
        changed = [name for name in changed if name in differing.values()]
        return WeightsDiffer(changed, [name for name in lacking if name in differing], len(subject))
    return UnpairedWeightsDiffer(changed, lacking, len(subject)) if unpaired else None


def _as_float32(by_name: Mapping[str, object]) -> dict[str, np.ndarray]:
    """Only the weights that are floats."""
    floats = {}
    for name, weight in by_name.items():
        array = np.asarray(weight)
        if is_float(array.dtype):
            floats[name] = array.astype(np.float32, copy=False)
    return floats


def _without_equal(ours: Mapping[str, np.ndarray], theirs: Mapping[str, np.ndarray]) -> list[str]:
    """The names of our weights whose values no weight of the other model has."""
    our_digests = {name: compare.digest(array.ravel()) for name, array in ours.items()}
    their_digests = {name: compare.digest(array.ravel()) for name, array in theirs.items()}
    unclaimed = Counter(their_digests.values())
    without = set()
    # Untrained biases are all alike, so one that has an equal of its own name claims that first.
    for name in sorted(ours, key=lambda name: their_digests.get(name) != our_digests[name]):
        unclaimed[our_digests[name]] -= 1
        if unclaimed[our_digests[name]] < 0:
            without.add(name)
    return [name for name in ours if name in without]
