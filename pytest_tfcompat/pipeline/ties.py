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
from ..bundle.tree import Tree
from ..compare import ties
from ..compare.tolerances import Tolerances, is_float, scales
from ..errors import blame
from ..subjects import tracing
from ..subjects.inputs import batches, with_values
from ..subjects.original import Original

#: How many pairs of calls are made for inputs that have shown a tie.
_PAIRS = 8
#: How far each input is moved.
_ULPS = 4
#: The size that a score of zero is taken to have, among scores that are not negative.
_TINY = 1e-30


def record(original: Original, bundle: Bundle, expected: Observation) -> None:
    """Writes the ties of each call into the bundle.

    The manifest must have the noise already, which tells a jump in an output from rounding.
    """
    manifest = bundle.manifest
    first_outputs, _ = tree.flatten(expected.outputs[FIRST])
    has_discrete_output = not all(is_float(array.dtype) for array in first_outputs)
    if original.state or not (has_discrete_output or _makes_choices(original)):
        return

    variant_noise = manifest.variant_noise or {}
    ties_by_call = {}
    for name, inputs in expected.calls:
        if name == SECOND:
            continue  # It has the inputs of the first call, and so gets the same ties below.
        noise = variant_noise.get(name, manifest.noise)
        tolerances = Tolerances(manifest.compute_dtype, exact=False, noise=noise)
        with blame.ignoring_model_errors():
            ties_by_path = _find_in_call(original, inputs, tolerances, manifest.random)
            if ties_by_path:
                ties_by_call[name] = ties_by_path
    if FIRST in ties_by_call:
        ties_by_call[SECOND] = ties_by_call[FIRST]

    if ties_by_call:
        bundle.write(TIES, ties_by_call)
        bundle.update_manifest(calls_with_ties=list(ties_by_call))


def _makes_choices(original: Original) -> bool:
    """Whether the first call runs an argmax, an argmin or a top-k."""
    has_chosen = False

    def note_choice(scores: tf.Tensor) -> tf.Tensor:
        nonlocal has_chosen
        has_chosen = True
        return scores

    with blame.ignoring_model_errors(), _choosing_by(note_choice):
        original.call(original.inputs)
    return has_chosen


def _find_in_call(
    original: Original, inputs: Tree, tolerances: Tolerances, random: list[str]
) -> dict[str, ties.Ties]:
    """Returns the ties for these inputs by output path, without the paths in `random`."""
    rtol = replace(tolerances, noise={}).for_output("", np.dtype(float)).rtol
    answers = []
    for seed in range(_PAIRS):
        # The two calls of a pair lean opposite ways, so one of them makes each tied choice anew.
        for sign in (1, -1):
            answers.append(_leaning_call(original, inputs, rtol, seed, sign))
        ties_by_path = ties.find_ties(answers, tolerances)
        for path in random:
            ties_by_path.pop(path, None)
        if not ties_by_path:
            break
    return ties_by_path


def _leaning_call(original: Original, inputs: Tree, rtol: float, seed: int, sign: int) -> Tree:
    """Calls the model with its inputs moved by a few ulps, and its scores within the tolerance.

    The scores are what argmax and the like choose by. With the same `seed`, the other `sign` moves
    every value the opposite way.
    """
    rng = np.random.default_rng(seed)

    def move_inputs(values: np.ndarray) -> np.ndarray:
        if values.dtype.kind != "f":
            return values
        steps = sign * rng.choice([-_ULPS, _ULPS], values.shape) * np.spacing(values)
        # Whole numbers stay as they are, since they may be ids or padding.
        return np.where(values == np.round(values), values, values + steps).astype(values.dtype)

    def move_scores(scores: tf.Tensor) -> tf.Tensor:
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

    moved_inputs = tree.map_leaves(lambda leaf: with_values(leaf, move_inputs), inputs)
    with _choosing_by(move_scores):
        return original.call(moved_inputs)


@contextlib.contextmanager
def _choosing_by(change: Callable[[tf.Tensor], tf.Tensor]) -> Iterator[None]:
    """In the block, argmax, argmin and top-k choose by what `change` makes of their scores."""

    def choose(op: Callable[..., Tree], input: object, *args: Any, **kwargs: Any) -> Tree:
        if not tf.executing_eagerly():
            return op(input, *args, **kwargs)
        scores = tf.convert_to_tensor(input)
        chosen = op(change(scores), *args, **kwargs)
        if not hasattr(chosen, "indices"):
            return chosen
        # Top-k also returns the scores that it has chosen, and those must be the unchanged ones.
        values = np.take_along_axis(scores.numpy(), chosen.indices.numpy(), axis=-1)
        return chosen._replace(values=tf.constant(values))

    with contextlib.ExitStack() as stack:
        stack.enter_context(tracing.eagerly())
        for private_op in internals.CHOOSING_OPS:
            for module in private_op.holders():
                replacement = functools.partial(choose, private_op.get(module))
                stack.enter_context(mock.patch.object(module, private_op.names[0], replacement))
        yield
