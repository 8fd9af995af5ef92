"""A model whose call overwrites a weight before it uses it, and a file whose model does not."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Iterator

from ...errors import blame
from ..cause import Cause, Claim
from ..failure import Failure
from ..lab import Lab
from ..suspect import SaveSuspect, When

WEIGHT_SET_BY_CALL = Cause(
    "weight-set-by-call",
    summary=(
        "Each call overwrites a weight before using it, as pruning applies its mask. A model that"
        " is saved without that code keeps the value from before the call."
    ),
    fix="call the model once, or apply its masks, just before saving",
)


@dataclass(eq=False)
class CalledFirst(SaveSuspect):
    kind = "called-first"
    when = When.RELOADED

    @classmethod
    def find(cls, lab: Lab) -> Iterator[SaveSuspect]:
        written = [variable.name for variable in lab.original.state if variable.trainable]
        if written and lab.failure.stage == "compare" and lab.failure.call:
            yield cls(written[0])

    def ends_failure(self, lab: Lab) -> bool:
        original = lab.original
        original.restore()
        with blame.ignoring_model_errors():
            original.subject.call(original.inputs)
            start = original.start.with_present_values(original.subject.parts())
            called = replace(original, start=start)
            with lab.recorded(called, is_whole=True) as bundle:
                outcome = lab.round_trip(called, lab.format, bundle)
            # A later failure, such as of the weights that were stripped, has a cause of its own.
            return outcome.passed or (outcome.stage == "compare" and outcome.call is None)
        return False

    def change(self) -> str:
        return "the model is called once before it is saved"

    def explain(self, failure: Failure) -> Claim:
        overwrites = f"a call of the original first overwrites the weight {self.name!r}"
        return WEIGHT_SET_BY_CALL.claim(f"{overwrites}, and the file has its earlier value")
