"""A SavedModel that predicts as the original does, and has other gradients."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Iterator

import tensorflow as tf

from ...formats.saved_model import SavedModel
from ..cause import Cause, Claim
from ..failure import Failure
from ..lab import Lab
from ..suspect import SaveSuspect

CUSTOM_GRADIENT_NOT_EXPORTED = Cause(
    "custom-gradient-not-exported",
    summary="A SavedModel holds a tf.custom_gradient only if it is saved with the option for that.",
    fix="save with options=tf.saved_model.SaveOptions(experimental_custom_gradients=True)",
)

_OPTION = "experimental_custom_gradients"


@dataclass(eq=False)
class CustomGradients(SaveSuspect):
    kind = "custom-gradients"

    @classmethod
    def find(cls, lab: Lab) -> Iterator[SaveSuspect]:
        if isinstance(lab.format, SavedModel) and lab.failure.stage == "resume":
            options = lab.format._given_options().get("options") or tf.saved_model.SaveOptions()
            if not getattr(options, _OPTION, True):
                yield cls()

    def ends_failure(self, lab: Lab) -> bool:
        assert isinstance(lab.format, SavedModel)
        options = tf.saved_model.SaveOptions(**{_OPTION: True})
        format = SavedModel(**{**lab.format._given_options(), "options": options})
        return lab.round_trip(lab.original, format, lab.bundle).passed

    def change(self) -> str:
        return f"it is saved with {_OPTION}=True"

    def explain(self, failure: Failure) -> Claim:
        text = "the model has a tf.custom_gradient, and the SavedModel is written without it"
        return CUSTOM_GRADIENT_NOT_EXPORTED.claim(text)
