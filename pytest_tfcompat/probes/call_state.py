"""Outputs that change from call to call, as a counter, a generator or an iterator moves on.

After loading, the calls must go on as the original's do after the save. The other probes skip the
values of such outputs, as they do random ones. Whether an output is random after all shows only
once it differs: `pipeline/two_restores.py` decides that.
"""

from __future__ import annotations

import random
from dataclasses import replace
from typing import Any, Collection

import numpy as np

from .. import compare
from ..bundle import tree
from ..bundle.folder import Bundle
from ..bundle.observation import FIRST, OTHER_BATCH
from ..bundle.outcome import Outcome
from ..bundle.records import short_digest
from ..bundle.tree import Tree
from ..compare import randomness
from ..compare.tolerances import Tolerances, is_float
from ..errors import blame
from ..findings.kinds import CallStateLost
from ..subjects import graphs
from ..subjects.base import Subject
from ..subjects.original import Original
from ..subjects.variables import Variable
from .base import BundledProbe
from .sides import Candidate
from .terms import Role

#: How many calls with the user's inputs follow the save. One with another batch comes after them.
_CALLS = 6
#: Two restores agree if they do to this many digits. A GPU sums in a changing order.
_DIGITS = 3


class CallState(BundledProbe):
    def can_check(self, candidate: Candidate) -> bool:
        if candidate.terms.role is not Role.COPY or candidate.artifact is None:
            return False
        # From the same state, each backend of Keras draws other numbers.
        is_same_backend = candidate.subject.backend in (None, candidate.bundle.manifest.backend)
        return is_same_backend and candidate.bundle.has(_file(candidate.artifact.folder))

    def check(self, candidate: Candidate) -> Outcome:
        assert candidate.artifact is not None
        assert candidate.load_again is not None
        expected = candidate.bundle.read(_file(candidate.artifact.folder))
        other_batch = candidate.expected.inputs_of(OTHER_BATCH)
        try:
            subject = candidate.load_again()  # The other probes' calls have moved its state.
            answers = _answers(subject, candidate.expected.inputs_of(FIRST), other_batch, expected)
            seen = [candidate.nest(*both) for both in zip(expected, answers)]
        except Exception as error:
            return Outcome.raised("call", candidate.terms.call_failed, error)

        manifest = candidate.bundle.manifest
        unjudged = [path for path in manifest.random if path not in (manifest.stateful or ())]
        for number, both in enumerate(zip(expected, seen), start=1):
            differences = list(compare.outputs(*both, candidate.terms.tolerances, unjudged))
            if differences:
                paths = {difference.place.name for difference in differences}
                lost = CallStateLost(_digests(seen, paths))
                outcome = candidate.outcome_of([*differences, lost])
                return replace(outcome, when=f"on call {number} after the save")
        return Outcome("passed")


def record_after_saving(original: Original, bundle: Bundle, folder: str) -> None:
    """Notes how the calls go on. Each format has its own record, as some state has no undo."""
    if not bundle.manifest.stateful:
        return
    original.restore()
    answers: list[Tree] = []
    # An iterator may run out. The calls up to there are compared.
    with blame.ignoring_model_errors():
        for inputs in _inputs(original.inputs, original.other_batch):
            answers.append(original.subject.call(inputs))
    original.restore()
    bundle.write(_file(folder), answers)


def stateful_outputs(original: Original, paths: list[str], declared: Collection[str]) -> list[str]:
    """Returns those of the varying outputs that no global source of randomness explains."""
    if not paths:
        return []
    before = _global_generators()
    first, *repeats = (_sequence(original) for _ in range(3))
    draws_from_python = before != _global_generators()
    varying = _changed(first[:1] * _CALLS, first)
    unrepeatable = {path for repeat in repeats for path in _changed(first, repeat)}

    # Keras's files never hold the seeds of its own layers. `unsaved_state.py` judges that.
    seeds = [variable for variable in original.state if "seed_generator" in variable.name]
    if seeds:
        without_draws = _sequence(original, held=seeds)
        varying -= set(declared) - _changed(without_draws[:1] * _CALLS, without_draws)
    original.restore()

    # What a snapshot does not repeat is random, or has state that no snapshot holds.
    if unrepeatable and (draws_from_python or _has_random_op(original)):
        varying -= unrepeatable
    return [path for path in paths if path in varying]


def _sequence(original: Original, held: Collection[Variable] = ()) -> list[Tree]:
    """The answers to repeated calls, as long as an iterator lasts. The `held` do not move on."""
    original.restore()
    answers = []
    with blame.ignoring_model_errors():
        for _ in range(_CALLS):
            answers.append(original.subject.call(original.inputs))
            original.start.values.restore(held)
    return answers


def _global_generators() -> list[Any]:
    _, key, position, *_ = np.random.get_state()
    return [random.getstate(), np.asarray(key).tobytes(), position]


def _has_random_op(original: Original) -> bool:
    has_one = False
    with blame.ignoring_model_errors(), original.subject.tracing_apart():
        if original.subject.can_convert and not original.subject.backend:
            has_one = graphs.has_random_op(original.flattened().op_types())
    original.restore()
    return has_one


def _changed(answers: list[Tree], others: list[Tree]) -> set[str]:
    paths = set()
    for both in zip(answers, others):
        paths.update(randomness.changed(*both, Tolerances(exact=False)))
    return paths


def _file(folder: str) -> str:
    return f"calls-after-{folder}"


def _inputs(first: Tree, other_batch: Tree) -> list[Tree]:
    return [first] * _CALLS + ([] if other_batch is None else [other_batch])


def _answers(subject: Subject, first: Tree, other_batch: Tree, expected: list[Tree]) -> list[Tree]:
    subject.reset_recurrent_state()
    return [subject.call(inputs) for inputs in _inputs(first, other_batch)[: len(expected)]]


def _digests(answers: list[Tree], paths: Collection[str]) -> dict[str, str]:
    """Returns a hash of all the values of each of those outputs, by its path."""
    texts = dict.fromkeys(paths, "")
    for answer in answers:
        for path, leaf in tree.leaves(answer):
            if path in texts:
                texts[path] += "".join(map(_rounded_digest, tree.flatten(leaf)[0]))
    return {path: short_digest(text) for path, text in texts.items()}


def _rounded_digest(array: np.ndarray) -> str:
    if not is_float(array.dtype):
        return compare.digest(array)
    values = np.nan_to_num(compare.widened(array))
    scale = float(f"{np.abs(values).max(initial=0.0):.{_DIGITS}g}") or 1.0
    return f"{scale}{compare.digest(np.round(values / scale, _DIGITS) + 0.0)}"
