"""The first step of a round trip: gives the model its inputs, and weights that differ from new."""

from __future__ import annotations

import contextlib
from typing import Iterator

from ..bundle.tree import Tree
from ..findings.kinds import NotNudgedForTop1
from ..formats.base import Format
from ..subjects import inputs
from ..subjects.base import Subject
from ..subjects.original import Original
from . import memory, prepare
from .trip import Trip

__tracebackhide__ = True


def has_top1(format: str | Format) -> bool:
    """`top1` is judged on the user's own weights, so such a format forbids the nudge."""
    return isinstance(format, Format) and format._acceptable().top1 is not None


@contextlib.contextmanager
def nudged(subject: Subject, given: Tree, trip: Trip) -> Iterator[Original]:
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
