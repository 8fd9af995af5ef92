"""Warns of a user's SavedModel that serves well, and that Python's usual calls do not load."""

from __future__ import annotations

from pathlib import Path

from .. import versions
from ..bundle.outcome import Outcome
from ..findings import kinds
from ..findings.kinds import Finding
from ..formats import signatures
from ..subjects.kinds.converted import FlatModel
from .base import BundledProbe
from .sides import Candidate
from .terms import Role


class PythonLoaders(BundledProbe):
    def can_check(self, candidate: Candidate) -> bool:
        file = candidate.file
        if file is None or not file.job.artifact.copied or candidate.terms.role is not Role.COPY:
            return False
        return file.format.name == "saved_model"

    def check(self, candidate: Candidate) -> Outcome:
        subject, file = candidate.subject, candidate.file
        assert file is not None
        findings: list[Finding] = []
        if isinstance(subject, FlatModel) and subject.python_error:
            findings.append(kinds.OnlyInSession(subject.python_error))
        folder = file.folder / file.format.facts.file
        if _is_of_keras_2(folder) and not versions.load_model_reads_saved_models():
            findings.append(kinds.NotForLoadModel())
        return Outcome.from_findings(findings)


def _is_of_keras_2(folder: Path) -> bool:
    """Whether it has what `load_model` needs. Before 2.5, that was in the first node."""
    if (folder / "keras_metadata.pb").exists():
        return True
    nodes = signatures.read_graphs(folder)[0].object_graph_def.nodes
    return bool(nodes and nodes[0].user_object.metadata)
