"""Experiments that tell what tracing changes from what saving or converting does."""

from __future__ import annotations

import contextlib
from dataclasses import replace
from typing import Any

from ... import versions
from ...bundle import tree
from ...bundle.folder import Bundle
from ...bundle.observation import FIRST, SECOND, Observation
from ...bundle.outcome import Outcome
from ...bundle.proof import Proof, Suspect
from ...formats.base import Format
from ...pipeline.surroundings import silenced
from ...probes import terms
from ...probes.judge import Judge
from ...subjects import limits, tensors, tracing
from ...subjects.base import Subject
from ...subjects.flat import FlatTrace, signature_of
from ...subjects.kinds.keras_model import KerasModel
from ...subjects.original import Original
from .lab import Lab


class _Graph(Subject):
    """Runs a new trace of the model; without a signature, one for the shapes of each call."""

    def __init__(self, original: Original, signature: Any) -> None:
        super().__init__(None)
        self._source = original.subject
        self._fixed = None if signature is None else self._traced(original.inputs, signature)

    def reset_recurrent_state(self) -> None:
        self._source.reset_recurrent_state()

    def call(self, inputs: Any) -> Any:
        trace = self._fixed or self._traced(inputs, signature_of(inputs, None, None))
        outputs = limits.call(trace.concrete, *map(tensors.tensor, tree.flatten(inputs)[0]))
        return tree.unflatten(trace.layout, list(map(tensors.to_array, outputs)))

    def _traced(self, inputs: Any, signature: Any) -> FlatTrace:
        source = self._source
        return FlatTrace(source.invoke, source.parts, source.stand_ins, inputs, signature)


class _WithoutTraining(Subject):
    """Calls a Keras model as its export does: with no `training` argument."""

    def __init__(self, source: Subject) -> None:
        super().__init__(source.model)
        self.spreads, self.stand_ins = False, source.stand_ins
        self.reset_recurrent_state = source.reset_recurrent_state  # type: ignore[method-assign]


class _InTraining(KerasModel):
    def invoke(self, inputs: Any) -> Any:
        return self.run(inputs, training=True)


def try_tracing(lab: Lab, proof: Proof, original: Original, format: Format) -> None:
    if lab.failure.stage in ("call", "compare") and not lab.may_run_graphs:
        return
    in_graph = outcome(lab, original, lab.bundle)
    # A graph that fails in another way shows nothing about this failure.
    proof.in_graph = shows(lab.failure, in_graph) or (False if in_graph.passed else None)
    if in_graph.passed and lab.failure.stage == "save" and _traces_training(original, format):
        in_training = replace(original, subject=_InTraining(original.subject.model))
        if lab.failure.is_like(outcome(lab, in_training, lab.bundle)):
            proof.cure = [Suspect("training-trace")]
    elif in_graph.passed and lab.failure.stage == "compare" and _uses_export(original, format):
        original.put_back()
        if lab.failure.is_like(_judged(lab, _WithoutTraining(original.subject), lab.bundle)):
            proof.cure = [Suspect("training-argument")]
        else:
            proof.cleared.append("training-argument")
    if in_graph.passed and lab.failure.call and not proof.cure and _is_stale(lab, original, format):
        proof.cure = [Suspect("stale-trace")]


def _is_stale(lab: Lab, original: Original, format: Format) -> bool:
    """Whether the file is right, and it is the live model that runs an outdated trace."""
    original.put_back()
    with contextlib.ExitStack() as stack:
        with tracing.eagerly() as met:
            if _judged(lab, original.subject, lab.bundle).passed or not met:
                return False
            anew = stack.enter_context(lab.bundle_of(original, is_whole=True))
        return lab.round_trip(original, format, anew).passed


def outcome(lab: Lab, original: Original, bundle: Bundle, is_static: bool = False) -> Outcome:
    lab.request()
    original.put_back()
    signature = None if is_static else original.signature
    if is_static and not lab.may_run_graphs:
        signature = signature_of(original.inputs, None, None)
    try:
        with silenced():
            graph = _Graph(original, signature)
    except Exception as error:
        return Outcome.raised("save", "tracing failed", error)
    return _judged(lab, graph, bundle) if lab.may_run_graphs else Outcome("passed")


def shows(failure: Outcome, in_graph: Outcome) -> bool:
    """Each runtime has its own words for a call that fails, so then only the call must match."""
    is_same_call = in_graph.failed and failure.call is not None and failure.call == in_graph.call
    # Keras 3's export says this of a model whose call it could not trace when it built it.
    is_masked = "has never called" in failure.error and in_graph.failed and in_graph.stage == "save"
    return is_same_call or is_masked or failure.is_like(in_graph)


def try_other_traces(lab: Lab, proof: Proof, original: Original, part: Original | None) -> None:
    """For a fault that is in the graph. What does not mend the part is not tried on the whole."""
    failure, tried = lab.failure, {}
    if failure.stage != "save":
        tried["stale-trace"] = _passes_retraced
    # A trace for each call would also draw a random number of Python's anew each time.
    if failure.stage == "save" or failure.call not in (None, SECOND):
        tried["static-shape"] = _passes_static
    for kind, passes in tried.items():
        if (part is None or passes(lab, part, None)) and passes(lab, original, lab.bundle):
            proof.cure = [Suspect(kind)]
            return
        proof.cleared.append(kind)


def _passes_retraced(lab: Lab, original: Original, bundle: Bundle | None) -> bool:
    """The original's own call may use a stale trace too, so it is observed anew."""
    with tracing.eagerly(retracing=True) as met, lab.bundle_of(original, bool(bundle)) as anew:
        return bool(met) and outcome(lab, original, anew).passed


def _passes_static(lab: Lab, original: Original, bundle: Bundle | None) -> bool:
    with contextlib.nullcontext(bundle) if bundle else lab.bundle_of(original) as expected:
        return outcome(lab, original, expected, is_static=True).passed


def _uses_export(original: Original, format: Format) -> bool:
    is_exported = format.name == "saved_model" or format._facts.renames
    return is_exported and original.subject.is_keras and original.subject.method is None


def _traces_training(original: Original, format: Format) -> bool:
    return _uses_export(original, format) and not versions.is_keras_3(original.subject.model)


def _judged(lab: Lab, subject: Subject, bundle: Bundle) -> Outcome:
    """On the first two calls, and the one that failed."""
    expected = Observation.read(bundle)
    calls = [one for one in expected.calls if one.name in (FIRST, SECOND, lab.failure.call)]
    held_to = terms.for_other_model(bundle.manifest, subject, {}, {}, (), "in a graph")
    held_to = replace(held_to, weights=False)
    with silenced():
        return Judge(subject, bundle, replace(expected, calls=calls), held_to).outcome()
