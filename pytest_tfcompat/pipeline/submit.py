"""Saves each format of a round trip, has it verified in a fresh process, and waits for that."""

from __future__ import annotations

from ..subjects.original import Original
from . import default_settings, noise, save, two_restores
from .dispatch import Attempt
from .trip import Trip

__tracebackhide__ = True


def save_and_submit(original: Original, trip: Trip) -> None:
    """Saves each format and submits it at once, so that it loads while the next is saved."""
    artifacts = save.artifacts(
        original,
        trip.formats,
        trip.builder,
        trip.request,
        trip.bundle,
        quickest_first=trip.dispatcher.forks,
    )
    for artifact in artifacts:
        trip.dispatcher.submit(artifact)
    original.restore()


def wait_for_attempts(original: Original, trip: Trip) -> list[Attempt]:
    """Waits for the outcome of each file in each interpreter."""
    attempts = trip.dispatcher.attempts()
    needs_noise = any(noise.is_needed_after(attempt.outcome) for attempt in attempts)
    if needs_noise and not original.has_noise_measured:
        attempts = _allow_for_noise(attempts, original, trip)
    attempts = [two_restores.settle(attempt, trip) for attempt in attempts]
    return [default_settings.verify(attempt, trip) for attempt in attempts]


def _allow_for_noise(attempts: list[Attempt], original: Original, trip: Trip) -> list[Attempt]:
    """Measures the noise, and verifies each format again whose difference that may excuse."""
    assumed = trip.bundle.manifest
    noise.measure_after_saving(original, trip.bundle)
    original.restore()
    measured = trip.bundle.manifest

    final_attempts = []
    for attempt in attempts:
        is_exact = attempt.artifact is None or trip.formats[attempt.artifact.position].facts.exact
        if not is_exact and noise.may_excuse(attempt.outcome, assumed, measured):
            attempt = trip.dispatcher.verify_again(attempt)
        final_attempts.append(attempt)
    return final_attempts
