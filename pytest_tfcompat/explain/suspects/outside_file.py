"""A saved model that holds the path of a file which it reads."""

from __future__ import annotations

from typing import Iterator

from ...findings.kinds import FileLeftOutside
from ..cause import Cause, Claim
from ..failure import Failure
from ..suspect import Suspect

FILE_LEFT_OUTSIDE = Cause(
    "file-left-outside",
    summary="The saved model holds the path of a file that it reads, and not the file's content.",
    fix="pass the content instead of its path; in a SavedModel, hold it as a tf.saved_model.Asset",
)


class OutsideFile(Suspect):
    @classmethod
    def read_error(cls, failure: Failure) -> Iterator[Claim]:
        for finding in failure.outcome.findings:
            if isinstance(finding, FileLeftOutside):
                text = f"the model was given {finding.path!r} by its path, and only that was saved"
                # The probe itself is the experiment: it loads a copy that names another path.
                yield FILE_LEFT_OUTSIDE.claim(text, proved=True)
