"""In a fresh process: an experiment that only loads a user's file, or a repaired copy of it."""

from __future__ import annotations

import shutil
import tempfile
from pathlib import Path

from ..bundle.folder import Bundle
from ..bundle.job import Job, Reply
from ..bundle.outcome import Outcome
from ..formats import built_in, repairs
from ..formats.base import Format
from ..formats.built_in import Loading
from ..probes.sides import Progress


def run(bundle: Bundle, job: Job, format: Format, loading: Loading, progress: Progress) -> Reply:
    folder = bundle.folder / job.artifact.folder
    with tempfile.TemporaryDirectory() as scratch:
        try:
            if job.repair:
                folder = shutil.copytree(folder, Path(scratch, "repaired"))
                repairs.BY_NAME[job.repair](folder / format.facts.file)
            built_in.load(format, loading, folder)
        except Exception as error:
            return Reply(Outcome.raised("load", "loading failed", error))
    return Reply(Outcome("passed"))
