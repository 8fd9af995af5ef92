"""Runs a model's graph before any of it is saved, to tell a fault of tracing from a format's."""

from __future__ import annotations

from dataclasses import replace

from ..bundle import tree
from ..bundle.folder import Bundle
from ..bundle.observation import FIRST, SECOND, Observation
from ..bundle.outcome import Outcome
from ..bundle.tree import Tree
from ..pipeline.surroundings import silenced
from ..pipeline.verify import run_probes
from ..probes import terms
from ..probes.sides import Candidate
from ..probes.terms import Role
from ..subjects import limits, tensors
from ..subjects.base import Subject
from ..subjects.flat import FlatTrace, signature_of
from ..subjects.original import Original
from .lab import Lab


class _Graph(Subject):
    """Runs a new trace of the model; without a signature, one for the shapes of each call."""

    def __init__(self, original: Original, signature: Tree) -> None:
        super().__init__(None)
        self._source = original.subject
        self._fixed = None if signature is None else self._traced(original.inputs, signature)

    def reset_recurrent_state(self) -> None:
        self._source.reset_recurrent_state()

    def call(self, inputs: Tree) -> Tree:
        trace = self._fixed or self._traced(inputs, signature_of(inputs, None, None))
        outputs = limits.call(trace.concrete, *map(tensors.tensor, tree.flatten(inputs)[0]))
        return tree.unflatten(trace.layout, list(map(tensors.to_array, outputs)))

    def _traced(self, inputs: Tree, signature: Tree) -> FlatTrace:
        source = self._source
        return FlatTrace(source.invoke, source.parts, source.stand_ins, inputs, signature)


def fails_before_saving(lab: Lab) -> bool | None:
    """For `Proof.in_graph`. None if the graph cannot be run here, or fails in another way."""
    failure = lab.failure
    if failure.stage in ("call", "compare") and not lab.may_run_graphs:
        return None
    in_graph = run_graph(lab, lab.original, lab.bundle)
    if not in_graph.failed:
        return False
    # Each runtime has its own words for a call that fails, so then only the call must match.
    is_same_call = failure.call is not None and failure.call == in_graph.call
    # Keras 3's export says this of a model whose call it could not trace when it built it.
    is_masked = "has never called" in failure.error and in_graph.stage == "save"
    return is_same_call or is_masked or failure.is_like(in_graph) or None


def run_graph(lab: Lab, original: Original, bundle: Bundle, is_static: bool = False) -> Outcome:
    """Traces the model, and where that is safe, compares the graph with the bundle's record.

    `is_static` traces for the exact shapes of the inputs.
    """
    lab.seconds_left()
    original.restore()
    signature = original.signature
    if is_static:
        signature = None if lab.may_run_graphs else signature_of(original.inputs, None, None)
    try:
        with silenced():
            graph = _Graph(original, signature)
    except Exception as error:
        return Outcome.raised("save", "tracing failed", error)
    return compare_calls(lab, graph, bundle) if lab.may_run_graphs else Outcome("passed")


def compare_calls(lab: Lab, subject: Subject, bundle: Bundle) -> Outcome:
    """On the first two calls, and the one that has failed."""
    recorded = Observation.read(bundle)
    calls = [call for call in recorded.calls if call.name in (FIRST, SECOND, lab.failure.call)]
    held_to = terms.for_live_model(Role.SAME_WEIGHTS, bundle.manifest, subject, "in a graph")
    with silenced():
        return run_probes(Candidate(subject, bundle, replace(recorded, calls=calls), held_to))
