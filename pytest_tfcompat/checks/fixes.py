"""Tries the fixes of a failure that a check can make itself, each by a whole new round trip."""

from __future__ import annotations

import time
from dataclasses import replace
from typing import Callable

from ..bundle import records
from ..bundle.folder import Bundle, temporary
from ..bundle.tree import Tree
from ..explain import diagnosis
from ..explain.failure import Failure
from ..explain.remedies import Remedy
from ..pipeline.dispatch import Attempt
from ..pipeline.request import Request
from ..pipeline.trip import Trip
from ..report import activity
from ..results import Report, UsageError
from ..subjects.original import Original

#: `roundtrip.check_model`, which is passed in, since that module imports this one.
CheckModel = Callable[[Bundle, object, Tree, Request], Report]


def try_all(
    attempts: list[Attempt], original: Original, given: Tree, trip: Trip, check: CheckModel
) -> None:
    """Notes in each failure's proof which remedies pass. The model must be as the user had it."""
    deadline = time.monotonic() + trip.request.explain
    if not trip.request.explain or trip.request.callbacks:
        return
    for attempt in attempts:
        outcome, artifact = attempt.outcome, attempt.artifact
        if not outcome.failed or artifact is None or outcome.states_its_cause:
            continue
        failure = Failure(outcome, artifact, trip.bundle)
        for remedy in diagnosis.remedies_to_try(failure):
            if time.monotonic() < deadline:
                passes = _passes(remedy, attempt, original, given, trip, check)
                if passes is not None:
                    failure.proof.remedies[remedy.text] = passes
        if failure.proof.remedies:
            trip.bundle.add_proof(
                outcome.fingerprint(artifact.folder), records.to_json(failure.proof)
            )


@activity.timed(activity.EXPLAINING, "trying a fix")
def _passes(
    remedy: Remedy, attempt: Attempt, original: Original, given: Tree, trip: Trip, check: CheckModel
) -> bool | None:
    """Returns None if the new file is written, and nothing here can run it."""
    assert attempt.artifact is not None
    request = replace(
        trip.request,
        formats=[remedy.format_instead_of(trip.formats[attempt.artifact.position], original)],
        rebuild=trip.builder,
        load_in=[attempt.load_in] if attempt.load_in else [],
        explain=0.0,
        strict=False,
    )
    with temporary(trip.bundle.folder.parent, request.device) as bundle:
        try:
            with remedy.applied_to(original):
                report = check(bundle, original.subject.model, given, request)
        except UsageError:
            return False  # The format does not apply to this model, or this TensorFlow lacks it.
        finally:
            bundle.outlives_check = False
    if report.unchecked and not report.failures and not request.trains:
        return None
    return report.ok
