"""A model whose graph differs from its eager call, by when or for what shapes it was traced."""

from __future__ import annotations

import contextlib
from dataclasses import dataclass, field
from typing import Iterable, Iterator

from ...bundle.description import Value
from ...bundle.observation import SECOND
from ...report import sentences
from ...subjects import tracing
from ...subjects.description import walk
from ...subjects.original import Original
from .. import graph_trials, traced_values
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

    #: The value that it reads now, if `name` is the only one that can be outdated.
    now: Value = field(default_factory=Value)

    @classmethod
    def find(cls, lab: Lab) -> Iterator[SaveSuspect]:
        if lab.proof.in_graph and lab.failure.stage != "save":
            yield cls()

    def passes(self, lab: Lab, original: Original, is_whole: bool) -> bool:
        """The original's own call may use a stale trace too, so it is recorded anew."""
        with tracing.eagerly(retracing=True) as functions, lab.recorded(
            original, is_whole
        ) as bundle:
            if not (functions and graph_trials.run_graph(lab, original, bundle).passed):
                return False
        self._note_values(functions.values(), original)
        return True

    def _note_values(self, functions: Iterable[object], original: Original) -> None:
        parts = list(walk.parts_by_key(original.subject.model).values())
        reads = [read for function in functions for read in traced_values.outdated(function, parts)]
        names = list(dict.fromkeys(read.name for read in reads))
        self.name = sentences.some(names, 4)
        self.now = reads[0].now if len(names) == 1 else Value()

    def change(self) -> str:
        return "each tf.function is traced anew"

    def explain(self, failure: Failure) -> Claim:
        trace = f"a tf.function in {failure.place} has a trace"
        if self.now.text:
            text = f"{trace} with an earlier value of {self.name}, which is now {self.now.text}"
        elif self.name:
            text = f"{trace} with an earlier value of one of {self.name}"
        else:
            text = f"{trace} with Python values that have changed"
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
            self._note_values(functions.values(), original)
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
