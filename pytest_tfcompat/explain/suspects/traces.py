"""A model whose graph differs from its eager call, by when or for what shapes it was traced."""

from __future__ import annotations

import contextlib
from dataclasses import dataclass
from typing import Iterator

from ...bundle.observation import SECOND
from ...subjects import tracing
from ...subjects.original import Original
from .. import graph_trials
from ..cause import Cause, Claim
from ..failure import Failure
from ..lab import Lab
from ..suspect import SaveSuspect, When

DIFFERS_IN_GRAPH = Cause(
    "differs-in-graph",
    summary="A layer runs eagerly, and fails or computes something else once it is traced.",
    fix=(
        "use tensor ops throughout call(): no NumPy, Python state, or Python branch or loop on a"
        " tensor"
    ),
)
STALE_TRACE = Cause(
    "stale-trace",
    summary=(
        "A tf.function read a Python value when it was traced, and keeps it after the value"
        " changes."
    ),
    fix="keep the value in a variable, or set it before the first call",
)
UNKNOWN_SIZE_IN_CALL = Cause(
    "unknown-size-in-call",
    summary=(
        "call() uses a static size, such as inputs.shape[0], which is None in a graph for any"
        " batch."
    ),
    fix="take the size from tf.shape(inputs), or write -1 in a reshape",
)


@dataclass(eq=False)
class _OtherTrace(SaveSuspect):
    """For a fault that is in the graph before any of it is saved."""

    when = When.LOCATED

    def ends_failure(self, lab: Lab) -> bool:
        """What does not mend the failing part is not tried on the whole model, which is slower."""
        if lab.failing_part and not self.passes(lab, lab.failing_part, is_whole=False):
            return False
        return self.passes(lab, lab.original, is_whole=True)

    def passes(self, lab: Lab, original: Original, is_whole: bool) -> bool:
        raise NotImplementedError


@dataclass(eq=False)
class StaleTrace(_OtherTrace):
    """A `tf.function` that holds Python values from when it was traced."""

    kind = "stale-trace"

    @classmethod
    def find(cls, lab: Lab) -> Iterator[SaveSuspect]:
        if lab.proof.in_graph and lab.failure.stage != "save":
            yield cls()

    def passes(self, lab: Lab, original: Original, is_whole: bool) -> bool:
        """The original's own call may use a stale trace too, so it is recorded anew."""
        with tracing.eagerly(retracing=True) as functions, lab.recorded(
            original, is_whole
        ) as bundle:
            return bool(functions) and graph_trials.run_graph(lab, original, bundle).passed

    def change(self) -> str:
        return "each tf.function is traced anew"

    def explain(self, failure: Failure) -> Claim:
        text = f"a tf.function in {failure.place} has a trace with Python values that have changed"
        return STALE_TRACE.claim(text)


@dataclass(eq=False)
class StaleLiveTrace(StaleTrace):
    """The same where the file is right, and it is the live model that runs the outdated trace."""

    when = When.TRACED

    @classmethod
    def find(cls, lab: Lab) -> Iterator[SaveSuspect]:
        if lab.proof.in_graph is False and lab.failure.call:
            yield cls()

    def ends_failure(self, lab: Lab) -> bool:
        original = lab.original
        original.restore()
        with contextlib.ExitStack() as stack:
            with tracing.eagerly() as functions:
                is_unchanged = graph_trials.compare_calls(lab, original.subject, lab.bundle).passed
                if is_unchanged or not functions:
                    return False
                without_traces = stack.enter_context(lab.recorded(original, is_whole=True))
            return lab.round_trip(original, lab.format, without_traces).passed


@dataclass(eq=False)
class StaticShape(_OtherTrace):
    """Code that needs a size which the graph leaves free."""

    kind = "static-shape"

    @classmethod
    def find(cls, lab: Lab) -> Iterator[SaveSuspect]:
        # A trace for each call would also draw a random number of Python's anew each time.
        is_of_a_shape = lab.failure.stage == "save" or lab.failure.call not in (None, SECOND)
        if lab.proof.in_graph and is_of_a_shape:
            yield cls()

    def passes(self, lab: Lab, original: Original, is_whole: bool) -> bool:
        if is_whole:
            return graph_trials.run_graph(lab, original, lab.bundle, is_static=True).passed
        with lab.recorded(original) as bundle:
            return graph_trials.run_graph(lab, original, bundle, is_static=True).passed

    def change(self) -> str:
        return "it is traced for the exact shapes of its inputs"

    def explain(self, failure: Failure) -> Claim:
        text = f"{failure.place} depends on a size or rank that the graph leaves unknown"
        return UNKNOWN_SIZE_IN_CALL.claim(text)
