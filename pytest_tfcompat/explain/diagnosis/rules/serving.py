"""What a file loses only on the way that a server, or Keras's own export or revival, takes."""

from __future__ import annotations

from typing import Iterator

from ....findings.differences import Quantity
from ..failure import Failure


def variables_only_in_python(failure: Failure) -> Iterator[str]:
    match = failure.says(r"Could not find variable (\S+?)\. This could mean")
    if match:
        yield f"the graph's restore op leaves out {match[1]}, which only Python's loader finds"


def revived_layer_stops_mask(failure: Failure) -> Iterator[str]:
    for layer, twin in failure.pairs() if failure.at("compare", "keras_saved_model") else ():
        is_revived = any(base.startswith("Revived") for base in twin.bases)
        is_lost = layer.passes_mask and not twin.passes_mask
        if is_revived and is_lost and failure.may_be_cured_by("mask"):
            yield f"{layer} was revived without its class, and no longer passes its mask on"


def optimizer_not_revived(failure: Failure) -> Iterator[str]:
    restarted = failure.outcome.differs_in(Quantity.STEP_COUNT)
    if restarted and failure.at("resume", "keras_saved_model"):
        yield "load_model made the optimizer anew, without its state"


def export_guesses_floats(failure: Failure) -> Iterator[str]:
    original = failure.original
    guesses = failure.saved_by_keras_3 and original.declares_inputs is False
    guesses = guesses and not failure.options.get("_options", {}).get("input_signature")
    uses_export = failure.format == "saved_model" or failure.options.get("route") == "export"
    has_floats = failure.says(r"has DataType float32 not in list of allowed values", "save")
    if guesses and uses_export and has_floats and original.kind == "Keras model":
        taken = [dtype for dtype in original.input_dtypes if not dtype.startswith("float")]
        if taken:
            yield f"the model takes {taken[0]}, and Keras's export traces it with float32"
