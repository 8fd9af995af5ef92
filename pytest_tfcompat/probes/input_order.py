"""Warns if `get_input_details()` lists a TFLite file's inputs in another order than the model's."""

from __future__ import annotations

from ..bundle.observation import FIRST, Observation
from ..bundle.outcome import Outcome
from ..findings.kinds import InputsReordered
from ..subjects.flat import numbered
from ..subjects.inputs.arrange import Arrangement
from .base import BundledProbe
from .sides import Candidate
from .terms import Role


class InputOrder(BundledProbe):
    def can_check(self, candidate: Candidate) -> bool:
        ports, file = candidate.bundle.manifest.input_ports, candidate.file
        if candidate.terms.role is not Role.COPY or file is None or file.job.artifact.copied:
            return False
        is_listed = bool(getattr(candidate.subject, "by_position", None))
        return is_listed and ports is not None and not ports.keyed

    def check(self, candidate: Candidate) -> Outcome:
        subject, bundle = candidate.subject, candidate.bundle
        assert candidate.file is not None
        listed = getattr(subject, "by_position", [])
        names = [aliases[-1] for aliases in subject.input_ports().names]
        if candidate.file.format.facts.renames:
            inputs = Observation.read(bundle).inputs_of(FIRST)
            arrangement = Arrangement(subject, inputs, bundle.manifest.input_ports, from_file=False)
            names = [name for _, name in sorted(zip(arrangement.sources(), names))]
        elif names == list(numbered("input", names)):
            return Outcome("passed")  # The plugin chose these names, and the order depends on them.
        if listed == [name for name in names if name in listed]:
            return Outcome("passed")
        return Outcome.from_findings([InputsReordered(names, listed)])
