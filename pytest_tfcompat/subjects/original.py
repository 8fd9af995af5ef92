"""The user's model during a check, with what `pipeline/prepare.py` has learned about it."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Mapping

from ..bundle.observation import FIRST, OTHER_BATCH, SECOND, NamedCall
from ..bundle.tree import Tree
from ..findings.kinds import Finding
from .base import Subject
from .state.snapshot import Snapshot
from .variables import Variable

if TYPE_CHECKING:
    from .description.callbacks import HeldByCallback


@dataclass
class Original:
    """The model that gets saved, and that each loaded copy is compared with."""

    subject: Subject
    #: The inputs of the first call, as a plain tree.
    inputs: Tree = None
    #: The specs that the user gave in place of inputs, as a tree of `Declared`.
    asked: Tree = None
    #: Inputs with more rows, if the model takes them.
    other_batch: Tree = None
    #: A dataset's later batches, and then the variants of the inputs that the model accepts.
    more_calls: list[NamedCall] = field(default_factory=list)
    #: The model's outputs by the name of the call, once `pipeline/record.py` has recorded them.
    outputs: Mapping[str, Tree] = field(default_factory=dict)
    #: Whether the model was called with variants, and no call has changed what it answers.
    is_steady: bool = False
    #: Whether a variant has changed state that no snapshot holds, such as a global.
    is_changed_for_good: bool = False
    first_call_seconds: float = 0.0
    #: The targets and sample weights of a dataset's first batch, as far as it has them.
    dataset_labels: list[Tree] = field(default_factory=list)
    #: Whether the rounding noise was measured before saving. If not, the bundle assumes none.
    has_noise_measured: bool = False
    #: The shapes and dtypes to trace with, as a tree of `Declared`.
    signature: Tree = None
    findings: list[Finding] = field(default_factory=list)
    #: Whether a stateful layer had seen inputs before the check, which resets its state to zero.
    had_recurrent_state: bool = False
    #: The class of an optimizer whose averages differed from the weights, before the nudge.
    averaging_optimizer: str | None = None
    #: The variables that a call reads, whichever object holds them.
    read: list[Variable] = field(default_factory=list)
    #: The variables that a call changes.
    state: list[Variable] = field(default_factory=list)
    #: What the callbacks of a `fit` held when it was interrupted.
    held_by_callbacks: list[HeldByCallback] = field(default_factory=list)
    #: What gets saved: the user's attributes, and the nudged weights. Each observation starts here.
    start: Snapshot = field(default_factory=lambda: Snapshot([]))

    def declared(self) -> Tree:
        """Returns the specs that the user gave, or else those that the model declares."""
        return self.subject.declared() if self.asked is None else self.asked

    def calls(self) -> list[NamedCall]:
        """Returns the calls whose outputs are compared, in the order in which they are made."""
        calls = [NamedCall(FIRST, self.inputs), NamedCall(SECOND, self.inputs)]
        if self.other_batch is not None:
            calls.append(NamedCall(OTHER_BATCH, self.other_batch))
        return calls + self.more_calls

    def restore(self) -> None:
        """Undoes what calls and saves did to the model.

        On Keras 2, a failed save can even leave the layers' `call` methods replaced.
        """
        self.start.restore()
        self.subject.forget_wrapper()

    def call(self, values: Tree) -> Tree:
        """Calls the model, and then restores the variables that a call changes."""
        try:
            return self.subject.call(values)
        finally:
            self.start.values.restore(self.state)

    def flattened(self) -> Any:
        """Returns the model as converters take it. See `Subject.flattened`."""
        return self.subject.flattened(self.inputs, self.signature)
