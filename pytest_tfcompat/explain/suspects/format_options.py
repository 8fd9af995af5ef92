"""A format that fails with the options that it was given, and works with others."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Iterator

from ...bundle.description import Layer
from ...bundle.observation import SECOND
from ...findings.differences import OtherValues
from ...findings.kinds import FormatNotRun
from ...formats.base import OtherOption
from ..cause import Cause, Claim
from ..failure import Failure
from ..lab import Lab
from ..suspect import SaveSuspect

CONVERTER_OPTION = Cause(
    "converter-option",
    summary="Saving or converting fails with the options that it was given, and works with others.",
    fix="change the option that the message names",
)
QUANTISATION_ERROR = Cause(
    "quantisation-error",
    summary=(
        "Quantisation rounds the weights, and moves the outputs by more than was stated to be"
        " acceptable."
    ),
    fix=(
        "state what is acceptable, as in TFLite(quantize=..., rtol=0.05) or top1=0.95; bring the"
        " features to a like scale; or quantise less"
    ),
    may_be_rounding=True,
)

_QUANTIZE = "quantize"


@dataclass(eq=False)
class FormatOption(SaveSuspect):
    """Each format says which other options are worth a try. `owner` is the format's class."""

    kind = "option"

    #: As source: the value that the user gave, if that can be shown, and the one that is tried.
    given: str = ""
    tried: str = ""

    @classmethod
    def find(cls, lab: Lab) -> Iterator[SaveSuspect]:
        for option in _other_options(lab):
            # Quantisation is a kind of its own, since only it can be answered with a tolerance.
            if (option.name == _QUANTIZE) == (cls.kind == _QUANTIZE):
                yield cls(
                    option.name, type(lab.format).__name__, given=option.given, tried=option.tried
                )

    def ends_failure(self, lab: Lab) -> bool:
        (option,) = [option for option in _other_options(lab) if option.name == self.name]
        outcome = lab.round_trip(lab.original, option.format, lab.bundle)
        # Where nothing here can run the new file, it is enough that saving no longer fails.
        return outcome.passed or (lab.failure.stage == "save" and outcome.has(FormatNotRun))

    def change(self) -> str:
        return f"it is saved with {self.name}={self.tried}"

    def explain(self, failure: Failure) -> Claim:
        if self.name == "signatures" and failure.says("Got a non-Tensor value"):
            text = "a function in signatures= returns nested outputs, or values that are no tensors"
            return CONVERTER_OPTION.claim(text, "let it return one flat dict of tensors")
        if self.name == "signatures":
            text = "the model is saved well, and a function in signatures= is not"
            return CONVERTER_OPTION.claim(text, "mend that function, or leave signatures= out")
        if self.name == "input_signature":
            fix = "list one entry for each argument of the call, nested as that is; or leave it out"
            return CONVERTER_OPTION.claim("the input_signature does not fit the model's call", fix)
        option = f"{self.name}={self.given}" if self.given else f"the given {self.name}="
        text = f"{failure.place} does not survive {self.owner} with {option}"
        return CONVERTER_OPTION.claim(text, f"pass {self.name}={self.tried}")


@dataclass(eq=False)
class Quantisation(FormatOption):
    kind = _QUANTIZE

    def change(self) -> str:
        return "it is converted without quantize="

    @classmethod
    def reasons(cls, failure: Failure) -> Iterator[Claim]:
        how = failure.options.get(_QUANTIZE) if failure.format == "tflite" else None
        if not (how and failure.outcome.has(OtherValues) and failure.call != SECOND):
            return
        part = failure.proof.part
        if how == "int8" and part and part.alone and _joins_other_ranges(failure.layer(part.key)):
            text = f"{part.title} joins tensors of different ranges, and int8 gives them one scale"
            fix = "bring them to the same range before they are joined, or return them apart"
            yield QUANTISATION_ERROR.claim(text, fix)
        text = f"quantising {failure.place} ({how}) costs more precision than the tolerance allows"
        yield QUANTISATION_ERROR.claim(text)


def _other_options(lab: Lab) -> list[OtherOption]:
    if not lab.format._is_built_in:
        return []
    return list(lab.format._other_options(lab.original.subject, lab.failure.stage == "save"))


def _joins_other_ranges(layer: Layer | None) -> bool:
    if not (layer and layer.call and "Concatenate" in layer.bases):
        return False
    sizes = [max(map(abs, sample.values)) for sample in layer.call.data]
    return bool(sizes) and max(sizes) > 10 * min(sizes)
