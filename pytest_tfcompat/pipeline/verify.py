"""The other side of every check: whether a candidate does what the bundle says the original did."""

from __future__ import annotations

from dataclasses import replace

from ..bundle.outcome import Outcome
from ..findings.kinds import Finding
from ..probes import table
from ..probes.sides import Candidate
from ..probes.terms import Role
from ..subjects.description import describe
from ..subjects.variables import Values


def verify(candidate: Candidate) -> Outcome:
    """A failure comes with a description of the candidate, for its diagnosis."""
    subject = candidate.subject
    built = describe.built_parts(subject) if candidate.terms.role is Role.COPY else []
    outcome = run_probes(candidate)
    if not outcome.failed:
        return outcome
    description = describe.describe_candidate(subject, candidate.expected, outcome, built)
    return replace(outcome, description=description)


def run_probes(candidate: Candidate) -> Outcome:
    """In the order of their table. After a failure, only those that give clues still run."""
    candidate.progress("call")
    candidate.subject.reset_recurrent_state()
    if candidate.resumes:
        candidate.weights_as_loaded = Values(candidate.subject.weights() or ())
    outcome = Outcome("passed")
    clues: list[Finding] = []
    probes = table.probes(candidate.terms.allow)
    if candidate.bundle.manifest.course:
        probes = [table.probe(table.RESUMED_FIT)]
    for probe in probes:
        if (outcome.passed or probe.gives_clues) and probe.can_check(candidate):
            if probe.gives_clues:
                clues += probe.check(candidate).findings
            else:
                outcome = outcome.then(probe.check(candidate))

    of_clues = Outcome.from_findings(clues)
    if of_clues.failed and not outcome.has_symptom:
        return of_clues.with_findings(outcome.findings)
    return outcome.with_findings(clues)
