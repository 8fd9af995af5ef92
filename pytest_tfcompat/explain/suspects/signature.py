"""An export that infers a signature which does not fit the model's inputs."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Iterator

from ... import versions
from ...formats.saved_model import SavedModel
from ...subjects import layers, tensors
from ...subjects.call import is_call
from ..cause import Cause, Claim
from ..failure import Failure
from ..lab import Lab
from ..remedies import SIGNATURE
from ..suspect import SaveSuspect
from .format_options import CONVERTER_OPTION

EXPORT_GUESSES_FLOATS = Cause(
    "export-guesses-floats",
    summary="Keras 3 exports a subclassed model with float32 inputs, whatever it was called with.",
    fix="put the model behind a keras.Input of the right dtype",
    remedies=(SIGNATURE,),
)
EXPORT_FIXES_SHAPE = Cause(
    "export-fixes-shape",
    summary=(
        "A subclassed model declares no input shape, so the export takes that of its first call."
    ),
    fix="declare the free axes, with keras.Input",
    remedies=(SIGNATURE,),
)

#: How TensorFlow says that no saved trace takes the inputs.
NO_MATCHING_TRACE = (
    r"Could not find matching (concrete )?function|Found zero restored functions"
    r"|Binding inputs to tf.function failed|[Ii]ncompatible with input_signature"
)


@dataclass(eq=False)
class Signature(SaveSuspect):
    kind = "signature"

    @classmethod
    def find(cls, lab: Lab) -> Iterator[SaveSuspect]:
        format, subject = lab.format, lab.original.subject
        is_plain = (
            isinstance(format, SavedModel) and format._is_built_in and not format._given_options()
        )
        is_exported = layers.is_model(subject.model) and versions.is_keras_3(subject.model)
        is_called_plainly = not (subject.method or is_call(lab.original.inputs))
        takes_signature = is_exported and versions.export_takes_signature()
        if lab.failure.error and is_plain and takes_signature and is_called_plainly:
            yield cls("input_signature")

    def ends_failure(self, lab: Lab) -> bool:
        format = SavedModel(input_signature=[tensors.type_specs(lab.original.signature)])
        return lab.round_trip(lab.original, format, lab.bundle).passed

    def change(self) -> str:
        return "it is exported with an input_signature for these inputs"

    def explain(self, failure: Failure) -> Claim:
        text = "the signature that Keras's export infers does not fit the model's inputs"
        return CONVERTER_OPTION.claim(text, "pass input_signature= to export()")

    @classmethod
    def reasons(cls, failure: Failure) -> Iterator[Claim]:
        if failure.original.kind == "Keras model":
            yield from _traced_with_floats(failure)
            yield from _traced_for_one_shape(failure)


def _traced_with_floats(failure: Failure) -> Iterator[Claim]:
    original, options = failure.original, failure.options
    is_exported = failure.format == "saved_model" or options.get("route") == "export"
    is_given = options.get("_options", {}).get("input_signature")
    is_inferred = failure.saved_by_keras_3 and original.declares_inputs is False and not is_given
    got_floats = failure.says(r"has DataType float32 not in list of allowed values", "save")
    others = [dtype for dtype in original.input_dtypes if not dtype.startswith("float")]
    if is_exported and is_inferred and got_floats and others:
        text = f"the model takes {others[0]}, and Keras's export traces it with float32"
        yield EXPORT_GUESSES_FLOATS.claim(text)


def _traced_for_one_shape(failure: Failure) -> Iterator[Claim]:
    original = failure.original
    is_refused = failure.says(f"{NO_MATCHING_TRACE}|[Ii]ncompatible", "call", "saved_model")
    # A ragged or sparse input is several arrays, which pair with no shape.
    if not is_refused or len(original.first_called_with) != len(original.inputs):
        return
    for first, given in zip(original.first_called_with, original.inputs):
        if first is None:
            continue
        shapes = f"{tuple(first)}, and the inputs are {tuple(given)}"
        if not original.declares_inputs and list(first[1:]) != given[1:]:
            text = f"the export takes only the shape of the first call, {shapes}"
            yield EXPORT_FIXES_SHAPE.claim(text)
        if original.declares_inputs and len(first) != len(given):
            fix = "declare the rank that the inputs have: only the live model takes another"
            yield EXPORT_FIXES_SHAPE.claim(
                f"the export takes only the declared shape, {shapes}", fix
            )
