"""The user's model during a check, with what `pipeline/prepare.py` has learned about it."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, Mapping

from ..bundle.observation import FIRST, OTHER_BATCH, SECOND, NamedCall
from ..findings.kinds import Finding
from .base import Subject
from .state.snapshot import Snapshot
from .variables import Variable


@dataclass
class Original:
    subject: Subject
    inputs: Any = None
    #: The specs that the user gave in place of inputs, as a tree of `Declared`.
    asked: Any = None
    #: Inputs with more rows, where the model takes them.
    other_batch: Any = None
    #: A dataset's later batches, and then the variants of the inputs that the model accepts.
    more_calls: list[NamedCall] = field(default_factory=list)
    #: By call: what it answered, once `pipeline/expect.py` has recorded that.
    outputs: Mapping[str, Any] = field(default_factory=dict)
    #: Whether it took variants, and no call has changed what it answers.
    is_steady: bool = False
    first_call_seconds: float = 0.0
    #: The targets and sample weights of a dataset's first batch, as far as it has them.
    dataset_labels: list[Any] = field(default_factory=list)
    #: Whether its rounding noise was measured before saving. If not, the bundle assumes none.
    has_noise_measured: bool = False
    #: The shapes and dtypes to trace with, as a tree of `Declared`.
    signature: Any = None
    findings: list[Finding] = field(default_factory=list)
    #: Whether a stateful layer had seen inputs. The check starts it from zero.
    had_recurrent_state: bool = False
    #: The variables that a call reads, whoever holds them, and those that it changes.
    read: list[Variable] = field(default_factory=list)
    state: list[Variable] = field(default_factory=list)
    #: What gets saved: the user's attributes, and the nudged weights. Each observation starts here.
    start: Snapshot = field(default_factory=lambda: Snapshot([]))

    def declared(self) -> Any:
        return self.subject.declared() if self.asked is None else self.asked

    def calls(self) -> list[NamedCall]:
        calls = [NamedCall(FIRST, self.inputs), NamedCall(SECOND, self.inputs)]
        if self.other_batch is not None:
            calls.append(NamedCall(OTHER_BATCH, self.other_batch))
        return calls + self.more_calls

    def put_back(self) -> None:
        """Undoes what calls and saves did. A failed save can leave Keras 2's `call`s swapped."""
        self.start.restore()
        self.subject.forget_wrapper()

    def call(self, values: Any) -> Any:
        """One call that leaves the model's state where it was."""
        try:
            return self.subject.call(values)
        finally:
            self.start.values.restore(self.state)

    def flattened(self) -> Any:
        return self.subject.flattened(self.inputs, self.signature)
