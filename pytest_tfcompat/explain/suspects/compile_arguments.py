"""An argument of `compile` without which the model saves and loads."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Iterator

import tensorflow as tf

from ... import versions
from ...errors import blame
from ...subjects.description import compiling
from ...subjects.state.snapshot import Snapshot
from ...subjects.variables import is_variable
from ..cause import Cause, Claim
from ..failure import Failure
from ..lab import Lab
from ..suspect import SaveSuspect

COMPILE_ARGUMENT_NOT_SAVED = Cause(
    "compile-argument-not-saved",
    summary=(
        "Keras writes the arguments of compile() as JSON, which holds no variable, and no object"
        " without a config."
    ),
    fix="give it plain values, registered functions, or objects whose get_config() rebuilds them",
)

#: In the order in which they are left out. A loss's weights are refused without the loss.
_ARGUMENTS = ("loss_weights", "metrics", "weighted_metrics", "loss", "optimizer")


@dataclass(eq=False)
class CompileArgument(SaveSuspect):
    kind = "compile-argument"

    holds_variable: bool = False

    @classmethod
    def find(cls, lab: Lab) -> Iterator[SaveSuspect]:
        if not (lab.facts.holds_config and lab.failure.stage in ("save", "load")):
            return
        given = compiling.arguments(lab.original.subject.model)
        for name in _ARGUMENTS:
            if name in given:
                holds_variable = any(map(is_variable, tf.nest.flatten(given[name])))
                yield cls(name, holds_variable=holds_variable)

    def ends_failure(self, lab: Lab) -> bool:
        original, subject = lab.original, lab.original.subject
        remaining = compiling.arguments(subject.model)
        del remaining[self.name]
        if self.name == "loss":
            remaining.pop("loss_weights", None)
        # The project's own `compile` may take other arguments.
        compile_model = versions.keras_api(subject.keras_flavour()).Model.compile
        with Snapshot.take(subject), blame.ignoring_model_errors():
            blame.call(compile_model, subject.model, **remaining)
            recompiled = replace(original, start=Snapshot.take(subject))
            outcome = lab.round_trip(recompiled, lab.format, lab.bundle)
            return outcome.stage not in ("save", "load")
        return False

    def change(self) -> str:
        return f"it is compiled without {self.name}="

    def explain(self, failure: Failure) -> Claim:
        argument = f"the {self.name}= of compile()"
        if self.holds_variable:
            text = f"{argument} holds a variable, and the file stores that argument as JSON"
            fix = "keep the variable in a layer, as a non-trainable weight, and apply it there"
            return COMPILE_ARGUMENT_NOT_SAVED.claim(text, fix)
        verb = "saved" if failure.stage == "save" else "loaded"
        return COMPILE_ARGUMENT_NOT_SAVED.claim(f"the layers are {verb}, and {argument} is not")
