"""Measures how far rounding alone moves the original's outputs. A graph may differ by that much.

The measurement takes further calls of the model. So a round trip that is unlikely to need it first
assumes no noise. If a format then fails, `submit.py` has the noise measured and verifies it again.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from .. import compare, options
from ..bundle import tree
from ..bundle.folder import Bundle
from ..bundle.manifest import Manifest
from ..bundle.observation import FAR_OUT, FIRST, VARIANTS, NamedCall, Observation
from ..bundle.outcome import Outcome
from ..bundle.tree import Tree
from ..compare.tolerances import Tolerances, is_float, scales
from ..errors import blame
from ..findings import kinds
from ..report import activity
from ..subjects import devices
from ..subjects.inputs import with_values
from ..subjects.original import Original
from . import ties, variant_calls
from .trip import Trip

#: A variable with more values than this is not moved.
_SMALL_WEIGHT = 4096
_MOST_NOISE = 5e-3
#: An output whose values are all smaller than this counts as near zero.
_NEAR_ZERO = 1e-6
#: On far-out inputs, gates saturate, and a gate that rounding can flip may not show under a single
#: ulp. So those inputs are also moved by this many, either way.
_FAR_OUT_ULPS = 256
#: This share of the effect of such a move counts as noise.
_FAR_OUT_SHARE = 1 / 30


def can_wait(original: Original, trip: Trip) -> bool:
    """Whether the measurement can be put off until a format fails.

    Where the same kernels run on the same CPU, a sound file seldom needs the allowance.
    """
    # A model that is not steady may keep state, and answer differently later.
    if trip.is_baseline or not original.is_steady:
        return False
    if devices.may_use_gpu() or options.is_gpu(trip.request.load_device) or trip.request.load_in:
        return False
    for format in trip.formats:
        if not format._is_built_in or not (format.facts.exact or format.facts.same_kernels):
            return False
    return True


@activity.timed(activity.ORIGINAL, "measuring rounding noise")
def measure_or_assume_none(original: Original, bundle: Bundle, is_needed: bool) -> None:
    """Writes the noise into the manifest: as measured if it `is_needed`, and otherwise as zero."""
    if not is_needed:
        _assume_none(original, bundle)
    elif kinds.ChangedBySaving() in original.findings:
        measure_after_saving(original, bundle)
    else:
        measure(original, bundle, Observation.read(bundle))


def _assume_none(original: Original, bundle: Bundle) -> None:
    """Sets the strictest terms. What passes under them passes under the measured ones too."""
    variant_noise: dict[str, dict[str, float]] = {}
    for call in original.more_calls:
        if call.name in VARIANTS:
            variant_noise[call.name] = {}
    bundle.update_manifest(variant_noise=variant_noise)


def is_needed_after(outcome: Outcome) -> bool:
    """Whether this outcome calls for the measurement that was put off.

    Any failure does: its bundle is kept, and the `verify` command may load that in another
    TensorFlow.
    """
    return outcome.failed or outcome.has(kinds.OverflowsFarOut)


def may_excuse(outcome: Outcome, assumed: Manifest, measured: Manifest) -> bool:
    """Whether a call that differed was judged too strictly. A crash gets no second chance.

    `assumed` is the manifest that the outcome was judged by, and `measured` the one with the noise.
    """
    is_of_a_call = outcome.call or outcome.stage == "resume" or outcome.has(kinds.OverflowsFarOut)
    if outcome.crashed or not is_of_a_call:
        return False
    if outcome.call in (measured.calls_with_ties or ()):
        return True

    noise_by_call = {FIRST: measured.noise, **(measured.variant_noise or {})}
    for call in _calls_that_may_have_failed(outcome, assumed):
        if call not in noise_by_call:
            return True  # The variant has proved too unstable to judge by.
        if _widens_tolerance(noise_by_call[call], measured.compute_dtype):
            return True
    return False


def _calls_that_may_have_failed(outcome: Outcome, assumed: Manifest) -> list[str]:
    """Names the calls whose noise matters. `FIRST` stands for each call that is no variant."""
    # A server's session is compared twice, so the call that it names may not be the first to fail.
    if not outcome.call or outcome.served:
        return [FIRST, *(assumed.variant_noise or ())]
    if outcome.call in VARIANTS:
        return [outcome.call]
    return [FIRST]


def _widens_tolerance(noise: dict[str, float], compute_dtype: str) -> bool:
    """Whether the noisiest of these outputs gets more than the usual tolerance."""
    usual = Tolerances(compute_dtype, exact=False)
    noisiest = replace(usual, noise={"": max(noise.values(), default=0.0)})
    return noisiest.for_output("", np.dtype(float)) != usual.for_output("", np.dtype(float))


def measure_after_saving(original: Original, bundle: Bundle) -> None:
    """Measures against new outputs, since what saving did to the model is not rounding noise."""
    expected = Observation.read(bundle)
    outputs = dict(expected.outputs)
    for name, inputs in original.calls():
        if name == FIRST or name in VARIANTS:
            with blame.ignoring_model_errors():
                outputs[name] = original.call(inputs)
    if not variant_calls.is_first_answer(outputs[FIRST], original, bundle.manifest):
        original.findings.append(kinds.ChangedBySaving())
    measure(original, bundle, replace(expected, outputs=outputs))


def measure(original: Original, bundle: Bundle, expected: Observation) -> None:
    """Writes into the bundle the noise of the first call and of each variant, and then the ties."""
    random = bundle.manifest.random
    first_outputs = expected.outputs[FIRST]
    first_noise = _measure_call(original, original.inputs, first_outputs, random)
    first_noise = _capped(first_noise, first_outputs)

    variant_noise = {}
    for call in expected.calls:
        if call.name not in VARIANTS:
            continue
        noise = _measure_variant(original, call, expected.outputs[call.name], random)
        # A noisier variant is too unstable to judge by, and is left out.
        if max(noise.values(), default=0.0) <= _MOST_NOISE:
            for path in noise:
                noise[path] = max(noise[path], first_noise.get(path, 0.0))
            variant_noise[call.name] = noise

    bundle.update_manifest(noise=first_noise, variant_noise=variant_noise)
    ties.record(original, bundle, expected)


def _capped(noise: dict[str, float], outputs: Tree) -> dict[str, float]:
    """Caps the noise, or a discontinuous output would widen its own tolerance without limit.

    An output near zero is exempt, since it consists of rounding errors.
    """
    outputs_by_path = dict(tree.leaves(outputs))
    capped = {}
    for path, amount in noise.items():
        magnitudes = np.abs(compare.widened(_values(outputs_by_path[path])))
        if float(magnitudes.max(initial=0.0)) < _NEAR_ZERO:
            capped[path] = amount
        else:
            capped[path] = min(amount, _MOST_NOISE)
    return capped


def _measure_variant(
    original: Original, call: NamedCall, outputs: Tree, random: list[str]
) -> dict[str, float]:
    """Does `_measure_call`, and for a far-out variant also tries larger moves of the inputs."""
    noise = _measure_call(original, call.inputs, outputs, random)
    if call.name in FAR_OUT:
        for ulps in (_FAR_OUT_ULPS, -_FAR_OUT_ULPS):
            effects = _measure_call(original, call.inputs, outputs, random, ulps)
            for path, effect in effects.items():
                noise[path] = max(noise.get(path, 0.0), _FAR_OUT_SHARE * effect)
    return noise


def _measure_call(
    original: Original, inputs: Tree, outputs: Tree, random: list[str], ulps: int = 1
) -> dict[str, float]:
    """Returns how far each output moves when inputs and weights are rounded, as in a conversion.

    The result is by output path. It leaves out the paths in `random`, and outputs without floats.
    """
    moved_outputs = _call_with_moved_values(original, inputs, ulps)
    noise = {}
    for path, output in tree.leaves(outputs):
        if moved_outputs.get(path) is None or path in random:
            continue
        before, after = _values(output), _values(moved_outputs[path])
        if is_float(before.dtype) and before.shape == after.shape:
            noise[path] = _largest_relative_change(before, after)
    return noise


def _call_with_moved_values(original: Original, inputs: Tree, ulps: int) -> dict[str, Tree]:
    """Calls the model with its inputs moved by `ulps`, and its small weights by a few.

    Returns the outputs by path, which are none if the model raises.
    """
    rng = np.random.default_rng(0)

    def move_inputs(values: np.ndarray) -> np.ndarray:
        # In half precision, many ulps would turn the values into quite other inputs.
        return _moved(values, rng, ulps if values.itemsize >= 4 else 1)

    # Only biases and statistics are moved: rounding errors in a large kernel average out.
    small_weights = []
    for variable in original.read:
        if variable.is_float and np.prod(variable.shape) <= _SMALL_WEIGHT:
            small_weights.append(variable)

    try:
        for variable in small_weights:
            # Four ulps, since the sum that a bias is added to has been rounded several times.
            variable.write(_moved(variable.read(), rng, ulps=4))
        moved_inputs = tree.map_leaves(lambda leaf: with_values(leaf, move_inputs), inputs)
        return dict(tree.leaves(original.call(moved_inputs)))
    except Exception as error:
        blame.raise_unless_model_fault(error)
        return {}
    finally:
        original.start.values.restore(small_weights)


def _moved(values: np.ndarray, rng: np.random.Generator, ulps: int) -> np.ndarray:
    """Moves each value up or down by `ulps`, except whole numbers, which may be ids or padding."""
    if values.dtype.kind != "f":
        return values
    steps = rng.choice(np.array([-ulps, ulps], values.dtype), values.shape)
    return np.where(values == np.round(values), values, values + steps * np.spacing(values))


def _largest_relative_change(before: np.ndarray, after: np.ndarray) -> float:
    before, after = compare.widened(before).ravel(), compare.widened(after).ravel()
    with np.errstate(all="ignore"):
        changes = np.abs(before - after) / scales(before)
    return float(changes[np.isfinite(changes)].max(initial=0.0))


def _values(output: Tree) -> np.ndarray:
    """Returns a dense output as it is, and the array of values of a ragged or sparse one."""
    if isinstance(output, (tree.Ragged, tree.Sparse)):
        return output.values
    return output
