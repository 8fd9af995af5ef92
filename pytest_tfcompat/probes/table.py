"""The probes, in the order in which they run. It needs no TensorFlow."""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Collection, NamedTuple

if TYPE_CHECKING:
    from .base import Probe


class Row(NamedTuple):
    #: The probe's file in this folder. Its observation is stored in the bundle under this name.
    module: str
    class_name: str
    #: The word with which `allow=` leaves it out, if one does.
    word: str | None = None


CALL_STATE = "state"

#: A new probe goes last. The first failure is the one reported, and some rows need an earlier one:
#: `Outputs` and `Randomness` record what the others read, and `Weights` finds lost LoRA factors.
#: `Resuming` follows all that call the loaded model in training, since its step can change state
#: that no snapshot holds, and it reports the failures that they have postponed.
PROBES = [
    Row("outputs", "Outputs"),
    Row("weights", "Weights", "weights"),
    Row("settings", "LostSettings"),
    Row("randomness", "Randomness"),
    Row("trainable_weights", "TrainableWeights", "training"),
    Row("training_mode", "TrainingMode", "training"),
    Row("resuming", "Resuming", "training"),
    Row("unsaved_state", "UnsavedState"),
    Row("client_names", "ClientNames", "serving"),
    Row("gradients", "Gradients", "training"),
    Row("weight_values", "WeightValues", "weights"),
    Row("outside_files", "OutsideFiles"),
    Row("input_order", "InputOrder", "serving"),
    Row("serving", "Serving", "serving"),
    Row("successor", "SameSignatures", "serving"),
    Row("further_signatures", "FurtherSignatures", "serving"),
    Row("python_loaders", "PythonLoaders"),
    Row("predicting", "Predicting", "serving"),
    Row("predict_step", "PredictStep", "serving"),
    Row("export_gradients", "ExportGradients", "gradients"),
    Row("call_state", "CallState", CALL_STATE),
]
#: Only this probe is checked in the round trip that `callbacks=` adds.
RESUMED_FIT = Row("resumed_fit", "ResumedFit")

#: The parts of the comparison that `allow=` can leave out. The variants are some of the calls.
WORDS = sorted({"variants", *(row.word for row in PROBES if row.word)})


def probes(allow: Collection[str]) -> list[Probe]:
    """Those that the user has not left out."""
    return [probe(row) for row in PROBES if row.word is None or row.word not in allow]


def probe(row: Row) -> Probe:
    module = importlib.import_module(f"{__package__}.{row.module}")
    return getattr(module, row.class_name)(file=row.module)
