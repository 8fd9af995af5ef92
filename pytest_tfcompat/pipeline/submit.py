"""Saves each format of a round trip, has it verified in a fresh process, and waits for that."""

from __future__ import annotations

from ..subjects.original import Original
from . import noise, save
from .dispatch import Attempt
from .trip import Trip

__tracebackhide__ = True


def save_and_submit(original: Original, trip: Trip) -> None:
    """Each file starts to load while the next one is saved."""
    artifacts = save.artifacts(
        original, trip.formats, trip.builder, trip.request, trip.bundle, trip.dispatcher.forks
    )
    for artifact in artifacts:
        trip.dispatcher.submit(artifact)
    original.restore()


def attempts(original: Original, trip: Trip) -> list[Attempt]:
    """Waits for the outcome of each file in each interpreter."""
    found = trip.dispatcher.attempts()
    if original.has_noise_measured:
        return found
    if any(noise.is_needed_after(attempt.outcome) for attempt in found):
        return _allowing_for_noise(found, original, trip)
    return found


def _allowing_for_noise(found: list[Attempt], original: Original, trip: Trip) -> list[Attempt]:
    """Measures the noise, and verifies again each format whose terms that loosens."""
    assumed = trip.bundle.manifest
    noise.measure_after_saving(original, trip.bundle)
    original.restore()
    final = []
    for attempt in found:
        is_exact = attempt.artifact is None or trip.formats[attempt.artifact.position].facts.exact
        if not is_exact and noise.may_excuse(attempt.outcome, assumed, trip.bundle.manifest):
            attempt = trip.dispatcher.again(attempt)
        final.append(attempt)
    return final
