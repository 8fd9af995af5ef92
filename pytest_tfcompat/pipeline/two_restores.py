"""Tells state from randomness: an output is random only if two restores of one file disagree."""

from __future__ import annotations

from dataclasses import replace

from ..bundle.job import Job
from ..bundle.outcome import Outcome
from ..findings.kinds import CallStateLost
from ..probes import table
from ..probes.randomness import UndeclaredRandomness
from .dispatch import Attempt
from .trip import Trip

__tracebackhide__ = True


def settle(attempt: Attempt, trip: Trip) -> Attempt:
    """Where the calls did not go on as the original's, asks two more fresh processes.

    Those get no global seed, as production has none: it would also change what an op with a seed
    of its own draws.
    """
    if not _digests(attempt.outcome):
        return attempt
    first, second = (trip.dispatcher.verify_again(attempt, _unseeded) for _ in range(2))
    if first.outcome.passed and second.outcome.passed:
        return first
    if _digests(first.outcome).items() & _digests(second.outcome).items():
        return attempt

    manifest = trip.bundle.manifest
    if manifest.has_undeclared:
        raise UndeclaredRandomness(manifest.random)
    return trip.dispatcher.verify_again(attempt, _as_random)


def _digests(outcome: Outcome) -> dict[str, str]:
    for finding in outcome.findings:
        if isinstance(finding, CallStateLost):
            return finding.digests
    return {}


def _unseeded(job: Job) -> Job:
    return replace(job, is_unseeded=True)


def _as_random(job: Job) -> Job:
    return replace(job, allow=[*job.allow, table.CALL_STATE])
