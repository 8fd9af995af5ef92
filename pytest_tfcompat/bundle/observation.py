"""What a model did: a list of named calls with their outputs, and its weights."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, Mapping, NamedTuple

from .folder import Bundle

FIRST, SECOND, OTHER_BATCH = "first", "second", "other_batch"
#: Calls with inputs that the plugin derived, not the user: see `subjects/inputs/variants.py`.
SIGNED, PADDED, UNKNOWN_WORDS = "signed", "padded", "unknown_words"
PIXELS, LARGE = "pixels", "large"
#: The variants that lie far outside the given inputs, with how many times as large they are.
FAR_OUT = {PIXELS: 255.0, LARGE: 1000.0}
ONE_ROW, LONGER, TWICE_AS_LONG = "one_row", "longer", "twice_as_long"
OTHER_LENGTHS = LONGER, TWICE_AS_LONG
VARIANTS = SIGNED, PADDED, UNKNOWN_WORDS, ONE_ROW, *OTHER_LENGTHS, *FAR_OUT
#: For two models: inputs that cover the words that the reference knows.
VOCABULARY = "vocabulary"
#: A call's inputs are stored under its name, except that these two share one copy.
_STORED_AS = {FIRST: "inputs", SECOND: "inputs"}
#: The bundle's file for `Observation.ties`.
TIES = "ties"


def is_given(call: str) -> bool:
    """Whether the call is the first with rows of the user's own: the inputs, or a later batch."""
    return call not in (SECOND, OTHER_BATCH, VOCABULARY, *VARIANTS)


class NamedCall(NamedTuple):
    name: str
    inputs: Any


@dataclass(frozen=True)
class Observation:
    #: In order. The model keeps its state from one to the next.
    calls: list[NamedCall]
    #: By the call's name.
    outputs: Mapping[str, Any]
    weights: Mapping[str, Any] | None
    #: By call and output: the values that rounding decides. See `compare/ties.py`.
    ties: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)

    def inputs_of(self, name: str) -> Any:
        return dict(self.calls).get(name)

    def write(self, bundle: Bundle) -> None:
        inputs = {_STORED_AS.get(name, name): values for name, values in self.calls}
        bundle.write("inputs", {**inputs, OTHER_BATCH: self.inputs_of(OTHER_BATCH)})
        bundle.write("expected", {"outputs": self.outputs, "weights": self.weights})

    @classmethod
    def read(cls, bundle: Bundle) -> Observation:
        inputs, expected = bundle.read("inputs"), bundle.read("expected")
        calls = [NamedCall(one, inputs[_STORED_AS.get(one, one)]) for one in expected["outputs"]]
        ties = bundle.read(TIES) if bundle.manifest.calls_with_ties else {}
        return cls(calls, expected["outputs"], expected["weights"], ties)
