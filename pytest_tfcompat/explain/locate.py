"""Finds the first layer that fails as the whole model does, by trying half of them at a time.

Within a layer that a converter gets wrong, the same finds the first op whose result differs.
"""

from __future__ import annotations

import functools
from dataclasses import replace
from typing import Any, Callable

import tensorflow as tf

from .. import internals
from ..bundle import tree
from ..errors import blame
from ..formats.base import Format
from ..pipeline.surroundings import silenced
from ..results import UsageError
from ..subjects import layers, objects
from ..subjects.description import walk
from ..subjects.kinds import excerpts
from ..subjects.kinds.excerpts import RecordedCall
from ..subjects.kinds.module import TracedFunction
from ..subjects.original import Original
from . import graph_trials
from .lab import Lab
from .proof import FailingPart
from .shrink import first_to_fail, shortest_to_fail

#: Ops that only hold or pass on values.
PLUMBING = {
    *("Const", "Identity", "IdentityN", "NoOp", "Placeholder", "ReadVariableOp", "Shape", "Pack"),
    *("PartitionedCall", "StatefulPartitionedCall", "StopGradient", "Cast"),
}
_MOST_OPS = 500


def failing_part(lab: Lab) -> Original | None:
    """Returns the innermost layer that fails alone, as a model.

    It notes each level in the lab's proof as it goes, in case the time runs out.
    """
    proof = lab.proof
    if any(suspect.kind == "signature" for suspect in proof.cure):
        return None  # A part would be exported with a signature of its own, and pass.
    search = _Search(lab)
    tap = search.descend()

    is_converters_fault = lab.format.facts.converts and not (proof.cure or proof.in_graph)
    is_alone_or_whole = tap is not None or proof.part is None
    can_compare = lab.failure.stage == "compare" and lab.may_run_graphs
    if is_converters_fault and is_alone_or_whole and can_compare:
        proof.op = search.first_wrong_op(tap)
    return excerpts.side_by_side(lab.original, [tap]) if tap else None


class _Search:
    """A `RecordedCall` is a layer with the inputs that it had in the model."""

    def __init__(self, lab: Lab) -> None:
        self._lab, self._original = lab, lab.original
        self._keys = walk.keys_by_id(walk.parts_by_key(lab.original.subject.model))
        self._format: Format = lab.format
        if "quantize" in lab.proof.cleared:
            self._format = self._format._with(quantize=None)
        self._format = self._format._for_part()
        self._has_anything_passed = False

    def descend(self) -> RecordedCall | None:
        proof, parent = self._lab.proof, self._original.subject.model
        tap, key = None, ""
        while self._keys and _has_insides(parent):
            taps = self._taps_inside(parent)
            failing = first_to_fail([inner for inner in taps if inner.given], self._fail_alone)
            if failing is None:
                last = self._first_to_fail_in_place(parent, tap, taps)
                if last is None:
                    return tap
                proof.part = FailingPart(self._keys.get(id(last.part), key), _title(last), False)
                return None
            if not self._can_a_part_pass(failing):
                return tap
            parent, tap, key = failing.part, failing, self._keys.get(id(failing.part), key)
            proof.part = FailingPart(key, _title(failing), op_types=self._op_types(failing))
        return tap

    def first_wrong_op(self, tap: RecordedCall | None) -> str | None:
        """In that layer, or else in the whole model."""
        with blame.ignoring_model_errors(), silenced():
            excerpt = excerpts.side_by_side(self._original, [tap]) if tap else self._original
            return self._first_wrong_op_of(excerpt)
        return None

    def _taps_inside(self, parent: object) -> list[RecordedCall]:
        """A child that is never called itself stands for its own children."""
        taps: list[RecordedCall] = []
        level, seen = _children(parent), {id(parent)}
        while level:
            seen.update(map(id, level))
            taps += excerpts.record_calls(self._original, level, self._lab.failure.call)
            called = {id(tap.part) for tap in taps}
            next_level = []
            for part in level:
                if id(part) not in called:
                    next_level += [child for child in _children(part) if id(child) not in seen]
            level = next_level
        return [tap for tap in taps if tap.specs]

    def _fail_alone(self, taps: list[RecordedCall]) -> bool | None:
        return self._fails(lambda: excerpts.side_by_side(self._original, taps))

    def _can_a_part_pass(self, tap: RecordedCall) -> bool:
        """If even a layer that does nothing fails on these inputs, the fault is no layer's."""
        if not self._has_anything_passed:
            self._fail_alone([RecordedCall(_unchanged, tap.given, tap.specs)])
        return self._has_anything_passed

    def _first_to_fail_in_place(
        self, parent: object, tap: RecordedCall | None, taps: list[RecordedCall]
    ) -> RecordedCall | None:
        """For a fault that needs the layers before it, such as one of two that are fused."""
        if not layers.is_functional(parent) and all(inner.given for inner in taps):
            return None  # The fault may as well be in the parent's own code.
        own = (
            [tap]
            if tap
            else excerpts.record_calls(self._original, [parent], self._lab.failure.call)
        )
        if len(taps) < 2 or not (own and own[0].given):
            return None

        def fails_when_cut_after(last: RecordedCall) -> bool | None:
            return self._fails(lambda: excerpts.cut_after(self._original, own[0], last.part))

        last = shortest_to_fail(taps, fails_when_cut_after)
        return last if last and self._can_a_part_pass(own[0]) else None

    def _op_types(self, tap: RecordedCall) -> list[str]:
        with blame.ignoring_model_errors(), silenced():
            if tap.given:
                return sorted(excerpts.side_by_side(self._original, [tap]).flattened().op_types())
        return []

    def _first_wrong_op_of(self, excerpt: Original) -> str | None:
        """None also if the fault goes once each op's result is an output, as in a fusion."""
        trace = excerpt.flattened()
        frozen = internals.FREEZE.load()(trace.concrete)
        ops = list(filter(_computes_values, frozen.graph.get_operations()))

        def up_to(last: tf.Operation) -> Original:
            results = [op.outputs[0] for op in ops[: ops.index(last) + 1]]
            pruned = frozen.prune(frozen.inputs[: len(trace.specs)], results)
            function = tf.function(lambda *given: pruned(*tree.flatten(given)[0]), autograph=False)
            return replace(excerpt, subject=TracedFunction(function))

        def fails_up_to(last: tf.Operation) -> bool | None:
            return self._fails(functools.partial(up_to, last))

        if not 1 < len(ops) <= _MOST_OPS or not fails_up_to(ops[-1]):
            return None
        wrong = shortest_to_fail(ops[:-1], fails_up_to) or ops[-1]
        inputs = ", ".join(f"{tensor.dtype.name} {tensor.shape}" for tensor in wrong.inputs)
        return f"{wrong.type}({inputs})"

    def _fails(self, make_excerpt: Callable[[], Original]) -> bool | None:
        """Whether the excerpt fails as the model did. None if it fails in another way."""
        lab = self._lab
        try:
            with blame.ignoring_model_errors(), self._original.subject.stand_ins.active():
                excerpt = make_excerpt()
                with lab.recorded(excerpt) as bundle:
                    if lab.proof.in_graph:
                        outcome = graph_trials.run_graph(lab, excerpt, bundle)
                        is_alike = (outcome.stage == "save") == (lab.failure.stage == "save")
                    else:
                        outcome = lab.round_trip(excerpt, self._format, bundle)
                        is_alike = lab.failure.is_like(outcome)
                if outcome.passed:
                    self._has_anything_passed = True
                    return False
                return (outcome.failed and is_alike) or None
        except UsageError:
            pass  # Out of its model, the part proves nothing.
        return None


def _children(part: Any) -> list[object]:
    if objects.is_a(part, "Operation") and not layers.is_layer(part):
        return []
    children = walk.children(part)
    if layers.is_functional(part):
        # In Keras 3, a functional model also holds operations that are no layers.
        children += [op for op in getattr(part, "operations", ()) if not layers.is_layer(op)]
    return children


def _has_insides(part: object) -> bool:
    """Users do not make what is inside Keras's own layers, such as an LSTM's cell."""
    is_container = layers.is_model(part) or objects.is_a(part, "Wrapper", "Pipeline")
    return is_container or blame.is_project_code(type(part)) or type(part).__name__ == "Module"


def _computes_values(op: tf.Operation) -> bool:
    return op.type not in PLUMBING and bool(op.outputs) and op.outputs[0].dtype.is_numpy_compatible


def _unchanged(*args: Any, **kwargs: Any) -> object:
    return args, kwargs


def _title(tap: RecordedCall) -> str:
    return f"{walk.name_of(tap.part)} ({type(tap.part).__name__})"
