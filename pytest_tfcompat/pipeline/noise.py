"""How far rounding alone moves the original's outputs. A loaded graph may differ by that much."""

from __future__ import annotations

import functools
from dataclasses import replace
from typing import Any

import numpy as np

from .. import compare, options
from ..bundle import tree
from ..bundle.folder import Bundle
from ..bundle.manifest import Manifest
from ..bundle.observation import FAR_OUT, FIRST, VARIANTS, Observation
from ..bundle.outcome import Outcome
from ..compare.tolerances import Tolerances, is_float, scales
from ..errors import blame
from ..findings import kinds
from ..report import activity
from ..subjects import devices
from ..subjects.inputs import with_values
from ..subjects.original import Original
from . import ties, variant_calls
from .trip import Trip

_SMALL_WEIGHT = 4096
_MOST_NOISE = 5e-3
#: Far out, gates saturate, and one that rounding can flip may not show under a single ulp. So the
#: inputs are also moved by this many, either way, and a share of the effect counts as noise.
_FAR_OUT_ULPS, _FAR_OUT_SHARE = 256, 1 / 30


def can_wait(original: Original, trip: Trip) -> bool:
    """Where the same kernels run on the same CPU, a sound file seldom needs the allowance."""
    formats, request = trip.formats, trip.request
    # A model that is not steady may keep state, and answer differently later.
    if trip.is_baseline or not original.is_steady:
        return False
    on_gpu = devices.may_use_gpu() or options.is_gpu(request.load_device)
    alike = all(one._is_built_in and (one.facts.exact or one.facts.same_kernels) for one in formats)
    return alike and not (on_gpu or request.load_in)


@activity.timed(activity.ORIGINAL, "measuring rounding noise")
def measure_or_assume_none(original: Original, bundle: Bundle, is_needed: bool) -> None:
    if not is_needed:
        _assume_none(original, bundle)
    elif kinds.ChangedBySaving() in original.findings:
        measure_after_saving(original, bundle)
    else:
        measure(original, bundle, Observation.read(bundle))


def _assume_none(original: Original, bundle: Bundle) -> None:
    """The strictest terms: what passes under them passes under the measured ones too."""
    variants: Any = {name: {} for name, _ in original.more_calls if name in VARIANTS}
    bundle.update_manifest(variant_noise=variants)


def is_needed_after(outcome: Outcome) -> bool:
    """After any failure, since the `again:` command can load its bundle in another TensorFlow."""
    return outcome.failed or outcome.has(kinds.OverflowsFarOut)


def may_excuse(outcome: Outcome, assumed: Manifest, measured: Manifest) -> bool:
    """Whether a call that differed was judged too strictly. A crash gets no second chance."""
    is_of_a_call = outcome.call or outcome.stage == "resume" or outcome.has(kinds.OverflowsFarOut)
    if outcome.crashed or not is_of_a_call:
        return False
    if outcome.call in (measured.calls_with_ties or ()):
        return True
    by_call = {FIRST: measured.noise, **(measured.variant_noise or {})}
    # A server's session is compared twice, so the call that it names may not be the first to fail.
    is_known = outcome.call and not outcome.served
    failed = [outcome.call if outcome.call in VARIANTS else FIRST] if is_known else []
    usual = Tolerances(measured.compute_dtype, exact=False)

    def is_wider(call: str) -> bool:
        worst = replace(usual, noise={"": max(by_call[call].values(), default=0.0)})
        return worst.of_output("", np.dtype(float)) != usual.of_output("", np.dtype(float))

    calls = failed or [FIRST, *(assumed.variant_noise or ())]
    return any(call not in by_call or is_wider(call) for call in calls)


def measure_after_saving(original: Original, bundle: Bundle) -> None:
    """From new answers: what saving did to the model must not count as rounding."""
    expected, manifest = Observation.read(bundle), bundle.manifest
    outputs = dict(expected.outputs)
    for name, inputs in (one for one in original.calls() if one.name in (FIRST, *VARIANTS)):
        with blame.ignoring_model_errors():
            outputs[name] = original.call(inputs)
    if not variant_calls.is_first_answer(outputs[FIRST], original, manifest):
        original.findings.append(kinds.ChangedBySaving())
    measure(original, bundle, replace(expected, outputs=outputs))


def measure(original: Original, bundle: Bundle, expected: Observation) -> None:
    random = bundle.manifest.random
    first = _of_call(original, original.inputs, expected.outputs[FIRST], random)
    # Cap the noise, or a discontinuous output would widen its own tolerance without limit.
    # An output near zero is exempt, since it consists of rounding errors.
    sizes = {
        path: _size(leaf) for path, leaf in tree.leaves(expected.outputs[FIRST]) if path in first
    }
    noise = {
        path: one if sizes[path] < 1e-6 else min(one, _MOST_NOISE) for path, one in first.items()
    }
    variant_noise = {}
    for name, inputs in (call for call in expected.calls if call.name in VARIANTS):
        outputs = expected.outputs[name]
        found = _of_call(original, inputs, outputs, random)
        for ulps in (_FAR_OUT_ULPS, -_FAR_OUT_ULPS) if name in FAR_OUT else ():
            for path, effect in _of_call(original, inputs, outputs, random, ulps).items():
                found[path] = max(found.get(path, 0.0), _FAR_OUT_SHARE * effect)
        if max(found.values(), default=0.0) <= _MOST_NOISE:
            variant_noise[name] = {
                path: max(one, noise.get(path, 0.0)) for path, one in found.items()
            }
    bundle.update_manifest(noise=noise, variant_noise=variant_noise)
    ties.record(original, bundle, expected)


def _of_call(
    original: Original, inputs: Any, outputs: Any, random: list[str], ulps: int = 1
) -> dict[str, float]:
    """How far each output moves when inputs and weights are rounded, as in any conversion."""
    move = functools.partial(_moved, rng=np.random.default_rng(0))

    def move_inputs(values: np.ndarray) -> np.ndarray:
        # In half precision, many ulps would make other inputs of them.
        return move(values, ulps=ulps if values.itemsize >= 4 else 1)

    # Only biases and statistics are moved: rounding errors in a large kernel average out.
    small = [one for one in original.read if one.is_float and np.prod(one.shape) <= _SMALL_WEIGHT]
    try:
        for variable in small:
            # Four ulps, since the sum that a bias is added to has been rounded several times.
            variable.write(move(variable.read(), ulps=4))
        moved = tree.map_leaves(lambda leaf: with_values(leaf, move_inputs), inputs)
        others = dict(tree.leaves(original.call(moved)))
    except Exception as error:
        blame.raise_unless_model_fault(error)
        return {}
    finally:
        original.start.values.restore(small)
    noise = {}
    for path, leaf in tree.leaves(outputs):
        if others.get(path) is None or path in random:
            continue
        one, other = (getattr(side, "values", side) for side in (leaf, others[path]))
        if is_float(one.dtype) and one.shape == other.shape:
            one, other = compare.widened(one).ravel(), compare.widened(other).ravel()
            with np.errstate(all="ignore"):
                relative = np.abs(one - other) / scales(one)
            noise[path] = float(relative[np.isfinite(relative)].max(initial=0.0))
    return noise


def _size(leaf: Any) -> float:
    return float(np.abs(compare.widened(getattr(leaf, "values", leaf))).max(initial=0.0))


def _moved(values: np.ndarray, rng: Any, ulps: int = 1) -> np.ndarray:
    """Moves each value by `ulps`, except whole numbers, which may be ids or padding."""
    if values.dtype.kind != "f":
        return values
    steps = rng.choice(np.array([-ulps, ulps], values.dtype), values.shape)
    return np.where(values == np.round(values), values, values + steps * np.spacing(values))
