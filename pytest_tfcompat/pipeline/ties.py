"""Finds the values of the original's outputs that rounding decides. See `compare/ties.py`."""

from __future__ import annotations

import contextlib
import functools
from dataclasses import replace
from typing import Any, Callable, Iterator
from unittest import mock

import numpy as np
import tensorflow as tf

from .. import internals
from ..bundle import tree
from ..bundle.folder import Bundle
from ..bundle.observation import FIRST, SECOND, TIES, Observation
from ..compare import ties
from ..compare.tolerances import Tolerances, is_float, scales
from ..errors import blame
from ..subjects import tracing
from ..subjects.inputs import batches, with_values
from ..subjects.original import Original

#: How many pairs of calls are made for inputs that have shown a tie.
_PAIRS = 8
_ULPS = 4
_TINY = 1e-30


def record(original: Original, bundle: Bundle, expected: Observation) -> None:
    """Call it once the manifest has the noise, which says what is a jump and what is not."""
    manifest = bundle.manifest
    is_discrete = not all(is_float(it.dtype) for it in tree.flatten(expected.outputs[FIRST])[0])
    if original.state or not (is_discrete or _makes_choices(original)):
        return
    found = {}
    for name, inputs in (call for call in expected.calls if call.name != SECOND):
        noise = (manifest.variant_noise or {}).get(name, manifest.noise)
        tolerances = Tolerances(manifest.compute_dtype, exact=False, noise=noise)
        with blame.ignoring_model_errors():
            tied = _of_call(original, inputs, tolerances, manifest.random)
            if tied:
                found[name] = tied
    if FIRST in found:
        found[SECOND] = found[FIRST]
    if found:
        bundle.write(TIES, found)
        bundle.update_manifest(calls_with_ties=list(found))


def _makes_choices(original: Original) -> bool:
    scored = []

    def note(scores: Any) -> Any:
        scored.append(scores)
        return scores

    with blame.ignoring_model_errors(), _choosing_by(note):
        original.call(original.inputs)
    return bool(scored)


def _of_call(
    original: Original, inputs: Any, tolerances: Tolerances, random: list[str]
) -> dict[str, ties.Ties]:
    rtol = replace(tolerances, noise={}).of_output("", np.dtype(float)).rtol
    answers: list[Any] = []
    for seed in range(_PAIRS):
        # The two calls of a pair lean opposite ways, so one of them makes each tied choice anew.
        answers += [_leaning_call(original, inputs, rtol, seed, sign) for sign in (1, -1)]
        tied = {
            path: it
            for path, it in ties.find_ties(answers, tolerances).items()
            if path not in random
        }
        if not tied:
            break
    return tied


def _leaning_call(original: Original, inputs: Any, rtol: float, seed: int, sign: int) -> Any:
    """Moves the inputs by a few ulps, and the scores that choices go by within the tolerance."""
    rng = np.random.default_rng(seed)

    def moved_inputs(values: np.ndarray) -> np.ndarray:
        if values.dtype.kind != "f":
            return values
        steps = sign * rng.choice([-_ULPS, _ULPS], values.shape) * np.spacing(values)
        # Whole numbers may be ids or padding.
        return np.where(values == np.round(values), values, values + steps).astype(values.dtype)

    def moved_scores(scores: Any) -> Any:
        values = scores.numpy()
        if not batches.is_continuous(values):
            return scores  # A mask or a count is exact in every runtime.
        values = values.astype(np.float64)
        if (values >= 0).all():
            # A small probability is as precise as a large one. Zeros are tied only with each other.
            sizes = np.maximum(values, _TINY)
        else:
            sizes = scales(values.reshape(-1)).reshape(values.shape)
        return tf.constant(values + sign * rng.uniform(-0.5, 0.5, values.shape) * rtol * sizes)

    moved = tree.map_leaves(functools.partial(with_values, change=moved_inputs), inputs)
    with _choosing_by(moved_scores):
        return original.call(moved)


@contextlib.contextmanager
def _choosing_by(change: Callable[[Any], Any]) -> Iterator[None]:
    """In the block, argmax, argmin and top-k choose by what `change` makes of their scores."""

    def choose(op: Any, input: Any, *args: Any, **kwargs: Any) -> Any:
        if not tf.executing_eagerly():
            return op(input, *args, **kwargs)
        scores = tf.convert_to_tensor(input)
        chosen = op(change(scores), *args, **kwargs)
        if not hasattr(chosen, "indices"):
            return chosen
        values = np.take_along_axis(scores.numpy(), chosen.indices.numpy(), axis=-1)
        return chosen._replace(values=tf.constant(values))

    with contextlib.ExitStack() as stack:
        stack.enter_context(tracing.eagerly())
        for private in internals.CHOOSING_OPS:
            for module in private.holders():
                chooser = functools.partial(choose, private.get(module))
                stack.enter_context(mock.patch.object(module, private.names[0], chooser))
        yield
