"""Whether a model that has come to JAX from another backend can run in `predict`.

JAX compiles the model there. A plain call is eager, and lets TensorFlow's and NumPy's functions
take JAX's tensors, so a layer that is written with those shows no fault in it.
"""

from __future__ import annotations

import numpy as np

from ..bundle import tree
from ..bundle.outcome import Outcome
from ..subjects import layers, limits
from ..subjects.call import is_call
from ..subjects.state.snapshot import Snapshot, undone
from .base import BundledProbe
from .sides import Candidate
from .terms import Role


class Predicting(BundledProbe):
    def can_check(self, candidate: Candidate) -> bool:
        subject, manifest = candidate.subject, candidate.bundle.manifest
        # A user's file is recorded where it is to load, whichever backend it came from.
        is_users_file = bool(candidate.file and candidate.file.job.artifact.copied)
        if subject.backend != "jax" or (manifest.backend == "jax" and not is_users_file):
            return False
        if candidate.terms.role is not Role.COPY or not layers.is_model(subject.model):
            return False
        if subject.method or is_call(candidate.inputs):
            return False  # `predict` takes only one argument, for `call`.
        return all(isinstance(leaf, np.ndarray) for _, leaf in tree.leaves(candidate.inputs))

    def check(self, candidate: Candidate) -> Outcome:
        subject = candidate.subject
        try:
            with undone(Snapshot.take(subject)):
                limits.call(subject.model.predict_on_batch, candidate.inputs)
        except Exception as error:
            return Outcome.raised("call", "predict() of the loaded model failed", error)
        return Outcome("passed")
