"""For a baseline: what has changed since it was made, be that Keras or the project's code."""

from __future__ import annotations

from typing import Iterator

from .. import changes
from ..cause import Cause, Claim
from ..failure import Failure, Pair
from ..suspect import Suspect

KERAS_2_FILE = Cause(
    "keras-2-file",
    summary=(
        "Keras 3 does not read everything that Keras 2 wrote: some layers, arguments and weight"
        " layouts are gone."
    ),
    fix=(
        "serve it as a SavedModel, or load it with tf-keras (TF_USE_LEGACY_KERAS=1) and copy the"
        " weights to a Keras 3 model"
    ),
)
CODE_CHANGED = Cause(
    "code-changed",
    summary=(
        "The model's code, or a layer that it uses, computes something else than when the"
        " baseline was made."
    ),
    fix=(
        "undo the change; or, if it is meant and old weights need not work, run pytest"
        " --tf-replace-baselines"
    ),
)


class OtherKerasFile(Suspect):
    @classmethod
    def guess(cls, failure: Failure) -> Iterator[Claim]:
        saved, loaded = failure.saved_with, failure.loaded_with
        is_upgrade = (saved.keras_major, loaded.keras_major) == (2, 3)
        is_of_keras = failure.at("load", "keras", "h5", "weights", "keras_saved_model")
        raised_in_keras = failure.error and not failure.outcome.raised_in
        # A user's own file says itself which Keras wrote it: see `keras_file.py`.
        is_keras_2_file = is_upgrade and is_of_keras and not failure.users_file
        if is_keras_2_file and raised_in_keras and not failure.is_cleared("version"):
            text = f"Keras {loaded.keras} cannot read what Keras {saved.keras} wrote"
            yield KERAS_2_FILE.claim(text, proved=bool(failure.proof.passes_at_home))


class ChangedCode(Suspect):
    explains_two_models = True

    @classmethod
    def guess(cls, failure: Failure) -> Iterator[Claim]:
        if not failure.of_todays_code:
            return
        saved, today = failure.saved_with, failure.loaded_with
        is_same_runtime = (saved.tensorflow, saved.keras) == (today.tensorflow, today.keras)
        if is_same_runtime or _points_to_project(failure.first_to_differ()):
            effect = "makes other weights" if failure.stage == "load" else "gives other results"
            text = f"today's code {effect} than the code that the baseline was made with"
            yield CODE_CHANGED.claim(text)


def _points_to_project(culprit: Pair | None) -> bool:
    """After an upgrade, only a layer of the project's, or another setting, does."""
    if culprit is None:
        return False
    layer, twin = culprit
    if layer.custom or layer.class_name != twin.class_name:
        return True
    changed = changes.in_attributes(layer, twin)
    return any(attribute.loaded and attribute.name in layer.arguments for attribute in changed)
