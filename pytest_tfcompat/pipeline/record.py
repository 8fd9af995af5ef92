"""The original's side of a round trip: nudges the model, and writes down what it then does."""

from __future__ import annotations

import contextlib
from typing import Any, Iterator

from ..bundle.observation import Observation
from ..findings.kinds import NotNudgedForTop1
from ..formats.base import Format
from ..subjects import inputs
from ..subjects.base import Subject
from ..subjects.original import Original
from . import expect, memory, noise, prepare, scouting, variant_calls
from .trip import Trip

__tracebackhide__ = True


def has_top1(format: str | Format) -> bool:
    """`top1` is judged on the user's own weights, so such a format forbids the nudge."""
    return isinstance(format, Format) and format._acceptable().top1 is not None


@contextlib.contextmanager
def nudged(subject: Subject, given: Any, trip: Trip) -> Iterator[Original]:
    """The model with its inputs, ready to be saved. After the block it is as the user had it."""
    had_weights = bool(subject.weights())
    memory.warn_if_short(subject, trip.formats)
    (first_inputs, *labels), *later_batches = inputs.unpack_batches(given, trip.request.batches)
    later_inputs = [batch[0] for batch in later_batches]
    with_top1 = [has_top1(format) for format in trip.formats]
    may_nudge = trip.request.nudge and not any(with_top1)
    with prepare.prepared(subject, first_inputs, may_nudge, later_inputs) as original:
        original.dataset_labels = labels
        if trip.request.nudge and not may_nudge and not all(with_top1):
            original.findings.append(NotNudgedForTop1())
        if not had_weights:  # The first call may have made them.
            memory.warn_if_short(subject, trip.formats)
        yield original


def observe(original: Original, trip: Trip) -> None:
    """Writes into the bundle what each loaded model will be held to."""
    request, formats, bundle = trip.request, trip.formats, trip.bundle
    with_traits = not trip.is_baseline and expect.needs_traits(original.subject, formats)

    def write_answers() -> None:
        expect.write(original, request, bundle, with_traits, *original.dataset_labels)

    write_answers()
    expect.refuse_unknown_outputs(formats, bundle)
    variant_calls.record(original, bundle, scouting.safe_variants(original, trip), write_answers)
    original.findings += expect.weaknesses(Observation.read(bundle), bundle.manifest.random)
    original.has_noise_measured = trip.is_baseline or not noise.can_wait(original, formats, request)
    noise.measure_or_assume_none(original, bundle, original.has_noise_measured)
