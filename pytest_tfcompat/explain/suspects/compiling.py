"""A user's own Keras file that loads only with `compile=False`."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Iterator

from ... import spelling
from ...formats import switches
from ..cause import Cause, Claim
from ..failure import Failure
from ..lab import Lab
from ..suspect import SaveSuspect, When

COMPILE_CONFIG_NOT_LOADED = Cause(
    "compile-config-not-loaded",
    summary="The layers load, and what the model was compiled with does not.",
    fix=(
        "load with compile=False and compile again; or give the loss, metric or optimizer a"
        " config that rebuilds it"
    ),
)


def without_compiling() -> str:
    """The fix for a user's file that loads with `compile=False`."""
    return f"load it with compile=False; to check it so, {spelling.to_allow('training')}"


@dataclass(eq=False)
class Compiling(SaveSuspect):
    kind = "load-option"
    when = When.RUNNING

    @classmethod
    def find(cls, lab: Lab) -> Iterator[SaveSuspect]:
        if lab.unloadable_file and lab.facts.holds_config:
            yield cls("compile")

    def ends_failure(self, lab: Lab) -> bool:
        return lab.loads(switched_off=switches.COMPILING)

    def change(self) -> str:
        return "it is loaded with compile=False"

    def explain(self, failure: Failure) -> Claim:
        text = (
            "the layers load, and the optimizer, loss or metrics that were saved with them do not"
        )
        return COMPILE_CONFIG_NOT_LOADED.claim(text, without_compiling())
