"""Loads a file once more as production does: without this machine's settings for Keras."""

from __future__ import annotations

from dataclasses import replace

from ..findings import verdicts
from ..findings.kinds import NeedsKerasSettings
from ..isolation import keras_home
from . import two_restores
from .dispatch import Attempt
from .trip import Trip


def verify(attempt: Attempt, trip: Trip) -> Attempt:
    """Returns the attempt, unless it has passed and fails under Keras's defaults."""
    artifact, request = attempt.artifact, trip.request
    if artifact is None or not attempt.outcome.passed or request.isolation == "none":
        return attempt
    # Discovery sets Keras up as each test had it.
    if request.lenient or not trip.formats[artifact.position].facts.loads_code:
        return attempt
    finding = NeedsKerasSettings(keras_home.off_default())
    if not (finding.settings and verdicts.not_allowed([finding], request.allow)):
        return attempt

    plain = replace(artifact, has_default_settings=True)
    again = trip.dispatcher.verify_again(replace(attempt, artifact=plain))
    again = two_restores.settle(again, trip)
    if not again.outcome.failed:
        return attempt
    artifacts = trip.dispatcher.artifacts
    if artifact in artifacts:  # The `verify` command must load it in the same way.
        artifacts[artifacts.index(artifact)] = plain
    return replace(again, outcome=again.outcome.with_findings([finding]))
