"""Whether two models that answer alike also have the same weights."""

from __future__ import annotations

from collections import Counter
from typing import Any, Mapping

import numpy as np

from .. import compare
from ..compare.tolerances import Allowance, Tolerances, is_float
from ..findings.kinds import UnpairedWeightsDiffer, WeightsDiffer


def difference(
    reference: Mapping[str, Any], subject: Mapping[str, Any], tolerances: Tolerances
) -> WeightsDiffer | None:
    """Weights go by their values, since a port has other names and another order."""
    expected, seen = _floats(reference), _floats(subject)
    lacking, changed = _absent(expected, seen), _absent(seen, expected)
    expected_rest = {name: expected[name] for name in lacking}
    seen_rest = {name: seen[name] for name in changed}
    pairs = compare.pair_weights(expected_rest, seen_rest, by_value=False)
    pairs = {old: new for old, new in pairs.items() if expected[old].shape == seen[new].shape}
    unpaired = [expected[name] for name in lacking if name not in pairs]
    unpaired += [seen[name] for name in changed if name not in pairs.values()]
    # Weights of zeros, such as a bias that only one side has, cannot have been folded into others.
    if any(weight.any() for weight in unpaired):
        return UnpairedWeightsDiffer(changed, lacking, len(subject))
    of_floats = tolerances.of_output("", np.dtype("float32"))
    allowance = Allowance(of_floats.rtol, of_floats.atol)
    differing = {
        old: new
        for old, new in pairs.items()
        if any(compare.weights({old: expected[old]}, {old: seen[new]}, allowance))
    }
    if not differing:
        return UnpairedWeightsDiffer(changed, lacking, len(subject)) if unpaired else None
    changed = [name for name in changed if name in differing.values()]
    return WeightsDiffer(changed, [name for name in lacking if name in differing], len(subject))


def _floats(weights: Mapping[str, Any]) -> dict[str, np.ndarray]:
    arrays = {name: np.asarray(weight) for name, weight in weights.items()}
    floats = (name for name, array in arrays.items() if is_float(array.dtype))
    return {name: arrays[name].astype(np.float32, copy=False) for name in floats}


def _absent(weights: Mapping[str, np.ndarray], others: Mapping[str, np.ndarray]) -> list[str]:
    """The names of the weights whose values no weight of the other model has."""
    ours, theirs = (
        {name: compare.digest(array.ravel()) for name, array in side.items()}
        for side in (weights, others)
    )
    # Untrained biases are all alike, so one that has a twin of its own name claims that first.
    left, absent = Counter(theirs.values()), set()
    for name in sorted(ours, key=lambda name: theirs.get(name) != ours[name]):
        left[ours[name]] -= 1
        if left[ours[name]] < 0:
            absent.add(name)
    return [name for name in ours if name in absent]
