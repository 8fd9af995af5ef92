"""For a user's own Keras file that does not load: what it holds, and what wrote it."""

from __future__ import annotations

import importlib.util
from dataclasses import dataclass, replace
from typing import Iterator

from ... import versions
from ...findings.kinds import OnlyWeights
from ...formats import contents, repairs
from ..cause import Cause, Claim
from ..failure import Failure
from ..lab import Lab
from ..suspect import SaveSuspect, Suspect, When
from .changed_code import KERAS_2_FILE
from .located import OTHER_RUNTIME

ONLY_WEIGHTS = Cause(
    "only-weights",
    summary="save_weights() wrote the file, so it has no layers for load_model() to build.",
    fix=(
        "build the model in code and call load_weights(); name the file *.weights.h5, which is"
        " not taken for a model"
    ),
)
H5_NAMED_KERAS = Cause(
    "h5-named-keras",
    summary=(
        "Before TensorFlow 2.13, a path that ends in .keras got an H5 file. Keras 3 goes by the"
        " ending, and expects a zip archive."
    ),
    fix="rename it to end in .h5",
)
WINDOWS_GROUPS = Cause(
    "windows-groups",
    summary=(
        "On Windows, Keras 2.13 to 2.15 join the groups of weights in a .keras file with"
        " backslashes, and other systems then find no weights."
    ),
    fix=(
        "load it on Windows and save it as .h5; or in its model.weights.h5, move each group to"
        " its name with slashes for the backslashes"
    ),
)


class WrongContents(Suspect):
    """The file is not what its name says."""

    @classmethod
    def read_error(cls, failure: Failure) -> Iterator[Claim]:
        if failure.outcome.has(OnlyWeights):
            yield ONLY_WEIGHTS.claim("save_weights() wrote it, and it describes no layers")
        file = failure.users_file
        is_keras_3 = failure.loaded_with.keras_major == 3
        if file and is_keras_3 and failure.at("load", "keras") and contents.is_hdf5(file):
            yield H5_NAMED_KERAS.claim("it is an H5 file, and Keras 3 takes .keras for a zip file")


@dataclass(eq=False)
class WindowsGroups(SaveSuspect):
    kind = "windows-groups"
    when = When.RUNNING

    @classmethod
    def find(cls, lab: Lab) -> Iterator[SaveSuspect]:
        if lab.unloadable_file and contents.has_windows_groups(lab.unloadable_file):
            yield cls()

    def ends_failure(self, lab: Lab) -> bool:
        return lab.loads(repair=repairs.WINDOWS_GROUPS)

    def change(self) -> str:
        return "the backslashes are made slashes"

    def explain(self, failure: Failure) -> Claim:
        return _written_on_windows()

    @classmethod
    def guess(cls, failure: Failure) -> Iterator[Claim]:
        """Such a file can have a second fault, so this holds even if the repair was not enough."""
        file = failure.users_file
        if not (file and failure.at("load") and contents.has_windows_groups(file)):
            return
        claim = _written_on_windows()
        for further in KerasThatWrote.guess(failure):
            text, fix = f"{claim.text}; and {further.text}", f"{claim.fix}. Then {further.fix}"
            claim = replace(claim, text=text, fix=fix)
        yield claim


def _written_on_windows() -> Claim:
    text = "Keras wrote it on Windows, with backslashes in the names of its groups of weights"
    return WINDOWS_GROUPS.claim(text)


@dataclass(eq=False)
class KerasThatWrote(SaveSuspect):
    """tf-keras, where it is installed, shows whether Keras 2 reads the file."""

    kind = "keras-version"
    when = When.RUNNING

    @classmethod
    def find(cls, lab: Lab) -> Iterator[SaveSuspect]:
        file, loaded_with = lab.unloadable_file, lab.failure.loaded_with
        if not (file and lab.facts.holds_config and loaded_with and loaded_with.keras_major == 3):
            return
        has_tf_keras = not lab.attempt.load_in and importlib.util.find_spec("tf_keras")
        if has_tf_keras and not contents.keras_that_wrote(file).startswith("3."):
            yield cls()

    def ends_failure(self, lab: Lab) -> bool:
        return lab.loads(keras_flavour="tf_keras")

    def change(self) -> str:
        return "tf-keras loads it"

    def explain(self, failure: Failure) -> Claim:
        assert failure.users_file is not None
        wrote = contents.keras_that_wrote(failure.users_file) or "2"
        text = f"Keras {failure.loaded_with.keras} cannot read what Keras {wrote} wrote"
        return KERAS_2_FILE.claim(text)

    @classmethod
    def guess(cls, failure: Failure) -> Iterator[Claim]:
        file, reads = failure.users_file, failure.loaded_with.keras
        raised_in_keras = failure.error and not failure.outcome.raised_in
        if not (file and reads and raised_in_keras and failure.at("load", "keras", "h5")):
            return
        wrote = contents.keras_that_wrote(file)
        # tf-keras fails too on a file from Windows, which then clears nothing.
        is_cleared = failure.is_cleared(cls.kind) and not contents.has_windows_groups(file)
        if not wrote or is_cleared:
            return
        text = f"Keras {reads} cannot read what Keras {wrote} wrote"
        # The bundle has a record of the file only if some Keras has run it.
        is_own_record = failure.artifact is not None and failure.artifact.match is None
        is_proved = is_own_record and failure.saved_with.keras not in (None, reads)
        if versions.is_older(wrote, "3.0") and not versions.is_older(reads, "3.0"):
            yield KERAS_2_FILE.claim(text, proved=is_proved)
        elif versions.is_older(reads, wrote):
            fix = f"load it with Keras {wrote} or later; or export a SavedModel there"
            yield OTHER_RUNTIME.claim(text, fix, is_proved)
