"""Warns if `predict` runs a step of the project's own, which no graph of the model's call holds."""

from __future__ import annotations

from ..bundle.observation import FIRST
from ..bundle.outcome import Outcome
from ..compare import randomness
from ..compare.tolerances import Tolerances
from ..errors import blame
from ..findings.kinds import PredictStepLeftOut
from ..subjects import limits, tensors, tracing
from ..subjects.call import is_call
from ..subjects.state.snapshot import Snapshot, undone
from .base import Probe
from .sides import Candidate, Recording
from .terms import Role


class PredictStep(Probe):
    def record(self, recording: Recording) -> None:
        original, subject = recording.original, recording.original.subject
        step = getattr(type(subject.model), "predict_step", None)
        if recording.is_reference or not subject.can_train or not blame.is_project_code(step):
            return
        if subject.method or subject.backend or is_call(original.inputs):
            return
        original.start.restore_contents()
        with blame.ignoring_model_errors(), undone(Snapshot.take(subject)), tracing.eagerly():
            # `predict` passes the inputs alone, or in a tuple where they could pass for a batch.
            inputs = subject.arguments(original.inputs)
            data = (inputs,) if isinstance(inputs, (list, tuple)) else inputs
            predicted = tensors.to_plain(limits.call(subject.model.predict_step, data))
            usual = Tolerances(recording.bundle.manifest.compute_dtype, exact=False)
            changed = randomness.changed(original.outputs[FIRST], predicted, usual)
            if set(changed) - set(recording.bundle.manifest.random):
                recording.bundle.write(self.file, type(subject.model).__name__)

    def can_check(self, candidate: Candidate) -> bool:
        if candidate.terms.role is not Role.COPY or candidate.file is None:
            return False
        # A signature of the user's own may well run that step.
        format = candidate.file.format
        is_of_call = format.facts.is_graph and not format._has_own_signature()
        return is_of_call and candidate.bundle.has(self.file)

    def check(self, candidate: Candidate) -> Outcome:
        return candidate.outcome_of([PredictStepLeftOut(self.expected(candidate))])
