"""Finds the first layer that fails as the whole model does, by trying half of them at a time."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, Callable

from ...bundle.proof import Part, Proof
from ...errors import blame
from ...formats.base import Format
from ...pipeline.surroundings import silenced
from ...results import UsageError
from ...subjects import layers, objects
from ...subjects.description.evidence import structure
from ...subjects.kinds import excerpts
from ...subjects.kinds.excerpts import Tap
from ...subjects.original import Original
from ..diagnosis.shrink import first_to_fail, shortest_to_fail
from . import graphs, ops, options
from .lab import Lab


def find(lab: Lab, proof: Proof, original: Original, format: Format) -> Original | None:
    """Returns that layer as a model. It notes each level as it goes, in case the time runs out."""
    keys = {id(part): key for key, part in structure.walk(original.subject)}
    if any(one.kind == "signature" for one in proof.cure):
        return None
    search = _Search(lab, original, options.plainest(format, proof), bool(proof.in_graph))
    tap = _descend(search, proof, original.subject.model, keys) if keys else None
    is_converters = format.name in ("tflite", "onnx") and not (proof.cure or proof.in_graph)
    if (
        is_converters
        and lab.failure.stage == "compare"
        and lab.may_run_graphs
        and (tap or not proof.part)
    ):
        proof.op = search.first_wrong_op(tap)
    return excerpts.side_by_side(original, [tap]) if tap else None


def _descend(search: _Search, proof: Proof, parent: Any, keys: dict[int, str]) -> Tap | None:
    """Returns the innermost layer that fails alone."""
    tap, key = None, ""
    while _has_insides(parent):
        taps = search.taps_inside(parent)
        found = first_to_fail([one for one in taps if one.given], search.fails_alone)
        if found is None or not search.is_sound(found):
            has_no_code = layers.is_functional(parent) or not all(one.given for one in taps)
            last = search.first_in_place(parent, tap, taps) if has_no_code and not found else None
            if last is None:
                break
            proof.part = replace(_part(keys.get(id(last.part), key), last.part), alone=False)
            return None
        parent, tap, key = found.part, found, keys.get(id(found.part), key)
        proof.part = replace(_part(key, parent), op_types=search.op_types(found))
    return tap


class _Search:
    def __init__(self, lab: Lab, original: Original, format: Format, in_graph: bool) -> None:
        self._lab, self._original, self._format, self._in_graph = lab, original, format, in_graph
        self._has_passed = False

    def taps_inside(self, parent: Any) -> list[Tap]:
        """A child that is never called itself stands for its own children."""
        found: list[Tap] = []
        level, seen = _children(parent), {id(parent)}
        while level:
            seen.update(map(id, level))
            found += excerpts.taps(self._original, level, self._lab.failure.call)
            called = {id(one.part) for one in found}
            inner = (one for part in level if id(part) not in called for one in _children(part))
            level = [one for one in inner if id(one) not in seen]
        return [one for one in found if one.specs]

    def fails_alone(self, chosen: list[Tap]) -> bool | None:
        return self._fails(lambda: excerpts.side_by_side(self._original, chosen))

    def is_sound(self, tap: Tap) -> bool:
        """False if no layer at all passes, as then the fault is not that of any."""
        if not self._has_passed:
            self.fails_alone([Tap(_unchanged, tap.given, tap.specs)])
        return self._has_passed

    def first_in_place(self, parent: Any, tap: Tap | None, taps: list[Tap]) -> Tap | None:
        """For a fault that needs the layers before it, such as one of two that are fused."""
        own = [tap] if tap else excerpts.taps(self._original, [parent], self._lab.failure.call)
        if len(taps) < 2 or not (own and own[0].given):
            return None

        def fails(last: Tap) -> bool | None:
            return self._fails(lambda: excerpts.cut_after(self._original, own[0], last.part))

        found = shortest_to_fail(taps, fails)
        return found if found and self.is_sound(own[0]) else None

    def op_types(self, tap: Tap) -> list[str]:
        with blame.ignoring_model_errors(), silenced():
            if tap.given:
                return sorted(excerpts.side_by_side(self._original, [tap]).flattened().op_types())
        return []

    def first_wrong_op(self, tap: Tap | None) -> str | None:
        """In that layer, or else in the whole model."""
        with blame.ignoring_model_errors(), silenced():
            excerpt = excerpts.side_by_side(self._original, [tap]) if tap else self._original
            return ops.first_wrong(excerpt, lambda smaller: self._fails(lambda: smaller))
        return None

    def _fails(self, make: Callable[[], Original]) -> bool | None:
        lab = self._lab
        try:
            with blame.ignoring_model_errors(), self._original.subject.stand_ins.active():
                excerpt = make()
                with lab.bundle_of(excerpt) as bundle:
                    if self._in_graph:
                        outcome = graphs.outcome(lab, excerpt, bundle)
                        fails = outcome.failed and (outcome.stage == "save") == self._is_of_saving
                    else:
                        outcome = lab.round_trip(excerpt, self._format, bundle)
                        fails = lab.failure.is_like(outcome)
                self._has_passed |= outcome.passed
                return fails or (False if outcome.passed else None)
        except UsageError:
            pass  # Out of its model, the part proves nothing.
        return None

    @property
    def _is_of_saving(self) -> bool:
        return self._lab.failure.stage == "save"


def _children(part: Any) -> list[Any]:
    """In Keras 3, a functional model also holds operations that are no layers."""
    listed = getattr(part, "operations", ()) if layers.is_functional(part) else ()
    operations = [one for one in listed if not layers.is_layer(one)]
    is_operation = objects.is_a(part, "Operation") and not layers.is_layer(part)
    return [] if is_operation else [*structure.children(part), *operations]


def _has_insides(part: Any) -> bool:
    """Users do not make what is inside Keras's own layers, such as an LSTM's cell."""
    is_container = layers.is_model(part) or objects.is_a(part, "Wrapper", "Pipeline")
    return is_container or blame.is_project_code(type(part)) or type(part).__name__ == "Module"


def _unchanged(*args: Any, **kwargs: Any) -> Any:
    return args, kwargs


def _part(key: str, part: Any) -> Part:
    return Part(key, f"{structure.name_of(part)} ({type(part).__name__})")
