"""What a model did: a list of named calls with their outputs, and its weights."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, Mapping, NamedTuple

from .folder import Bundle
from .tree import Tree

# The names of the calls. The first two have the same inputs, and the third has more rows.
FIRST = "first"
SECOND = "second"
OTHER_BATCH = "other_batch"

# The variants: calls with inputs that the plugin derives. See `subjects/inputs/variants.py`.
SIGNED = "signed"
PADDED = "padded"
UNKNOWN_WORDS = "unknown_words"
PIXELS = "pixels"
LARGE = "large"
ONE_ROW = "one_row"
LONGER = "longer"
TWICE_AS_LONG = "twice_as_long"
#: The variants that lie far outside the given inputs, with how many times as large they are.
FAR_OUT = {PIXELS: 255.0, LARGE: 1000.0}
OTHER_LENGTHS = (LONGER, TWICE_AS_LONG)
VARIANTS = (SIGNED, PADDED, UNKNOWN_WORDS, ONE_ROW, *OTHER_LENGTHS, *FAR_OUT)

#: The call, in a match of two models, whose inputs cover the words that the reference knows.
VOCABULARY = "vocabulary"

#: The bundle's file for `Observation.ties`.
TIES = "ties"


def is_given(call: str) -> bool:
    """Whether the call brings new rows of the user's own, as the first and a later batch do."""
    return call not in (SECOND, OTHER_BATCH, VOCABULARY, *VARIANTS)


class NamedCall(NamedTuple):
    name: str
    inputs: Tree


@dataclass(frozen=True)
class Observation:
    """The original's calls with their outputs, and its weights, as a bundle holds them."""

    #: The calls in the order in which they are made. The model keeps its state between them.
    calls: list[NamedCall]
    #: The outputs by the name of their call.
    outputs: Mapping[str, Tree]
    #: The weights by name, or None if the model does not show them. They are the model's variables
    #: when they are written, and arrays once they have been read.
    weights: Mapping[str, Any] | None
    #: The values that rounding decides, by call and output. See `compare/ties.py`.
    ties: Mapping[str, Mapping[str, Tree]] = field(default_factory=dict)

    def inputs_of(self, name: str) -> Tree:
        """Returns the inputs of the call with that name, or None if there is no such call."""
        return dict(self.calls).get(name)

    def write(self, bundle: Bundle) -> None:
        """Stores everything but the ties, which `pipeline/ties.py` finds later."""
        inputs = {_key_of_inputs(call.name): call.inputs for call in self.calls}
        inputs[OTHER_BATCH] = self.inputs_of(OTHER_BATCH)
        bundle.write("inputs", inputs)
        bundle.write("expected", {"outputs": self.outputs, "weights": self.weights})

    @classmethod
    def read(cls, bundle: Bundle) -> Observation:
        inputs = bundle.read("inputs")
        expected = bundle.read("expected")
        calls = [NamedCall(name, inputs[_key_of_inputs(name)]) for name in expected["outputs"]]
        ties = bundle.read(TIES) if bundle.manifest.calls_with_ties else {}
        return cls(calls, expected["outputs"], expected["weights"], ties)


def _key_of_inputs(call: str) -> str:
    """A call's inputs are stored under its name, except that the first two share one copy."""
    return "inputs" if call in (FIRST, SECOND) else call
