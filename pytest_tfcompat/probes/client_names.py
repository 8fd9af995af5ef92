"""Whether a file takes and returns its tensors under the names and dtypes that another file did."""

from __future__ import annotations

from typing import Iterable

from ..bundle.observation import FIRST, Observation
from ..bundle.outcome import Outcome
from ..bundle.ports import without_counter
from ..compare.pairing import Nesting
from ..findings import kinds
from ..findings.kinds import Finding
from ..subjects import output_names
from .base import BundledProbe
from .sides import Candidate
from .terms import Role


class ClientNames(BundledProbe):
    def can_check(self, candidate: Candidate) -> bool:
        are_files = bool(candidate.bundle.manifest.is_flat) and candidate.subject.is_flat
        return are_files and candidate.terms.role is Role.OTHER_MODEL

    def check(self, candidate: Candidate) -> Outcome:
        arrangement, nest = candidate.arrangement, candidate.nest
        assert arrangement is not None
        assert isinstance(nest, Nesting)
        renamed = [*arrangement.renamed(), *nest.renamed]
        findings = judge(renamed, _has_same_clients(candidate))
        findings += arrangement.other_dtypes(Observation.read(candidate.bundle).inputs_of(FIRST))
        return Outcome.from_findings(findings, candidate.terms.allow)


def judge(renamed: Iterable[tuple[str, str]], has_same_clients: bool) -> list[Finding]:
    """`renamed` has the old and the new name of inputs and outputs."""
    chosen, generated = [], []
    for old, new in renamed:
        if _was_chosen(old, new, has_same_clients):
            chosen.append((old, new))
        elif without_counter(old) != without_counter(new):
            generated.append((old, new))

    findings: list[Finding] = []
    if chosen:
        findings.append(kinds.NamesChanged("the reference", chosen))
    if generated:
        findings.append(kinds.GeneratedNamesChanged("the reference", generated))
    return findings


def _has_same_clients(candidate: Candidate) -> bool:
    """Whether the two are files of one format."""
    match = candidate.file and candidate.file.job.artifact.match
    if match:
        return match.has_same_clients
    return candidate.subject.kind == candidate.bundle.manifest.kind


def _was_chosen(old: str, new: str, has_same_clients: bool) -> bool:
    """Whether a user chose the name that has changed, so that clients will ask for it."""
    # Users choose plain words too that are the names of Keras's classes, such as `embedding`.
    if old.isalpha() and new.isalpha() and (old + new).islower():
        return True
    are_generated = [output_names.is_generated_in_file(name) for name in (old, new)]
    if has_same_clients:
        return not all(are_generated)
    # Between formats, a converter makes names up, and clients have to be written anew anyway.
    return not any(are_generated)
