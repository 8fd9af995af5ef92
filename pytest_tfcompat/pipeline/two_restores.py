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
    """Where the calls did not go on as the original's, asks more fresh processes.

    TensorFlow's global seed also changes what an op with a seed of its own draws, so the plugin's
    may be at fault. The first process gets the user's instead, and the two that must agree none.
    """
    if not _digests(attempt.outcome):
        return attempt

    def restore(seed: int | None) -> Attempt:
        def with_seed(job: Job) -> Job:
            return replace(job, is_unseeded=True, tensorflow_seed=seed)

        return trip.dispatcher.verify_again(attempt, with_seed)

    first = restore(trip.users_seed)
    if first.outcome.passed:
        return first
    if trip.users_seed is not None:
        first = restore(None)
    second = restore(None)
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


def _as_random(job: Job) -> Job:
    return replace(job, allow=[*job.allow, table.CALL_STATE])
