"""The first step of a round trip: gives the model its inputs, and weights that differ from new."""

from __future__ import annotations

import contextlib
from typing import Iterator

from ..bundle.observation import FIRST, SECOND
from ..bundle.tree import Tree
from ..compare import randomness
from ..compare.tolerances import Tolerances
from ..findings.kinds import NotNudgedForTop1
from ..formats.base import Format
from ..subjects import inputs
from ..subjects.base import Subject
from ..subjects.original import Original
from ..subjects.state import averages
from ..subjects.state.snapshot import Snapshot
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

    averaging_optimizer = averages.optimizer_with_other_values(subject)
    # A project's own format may count on a mask's values, as one that strips the masks does.
    keeps_masks = not all(format._is_built_in for format in trip.formats)

    with prepare.prepared(subject, first_inputs, may_nudge, later_inputs, keeps_masks) as original:
        original.averaging_optimizer = averaging_optimizer
        original.dataset_labels = labels
        if trip.request.nudge and not may_nudge and not all(with_top1):
            original.findings.append(NotNudgedForTop1())
        if not had_weights:  # The first call may have made them.
            memory.warn_if_short(subject, trip.formats)
        yield original


def move_state_on(original: Original, trip: Trip) -> bool:
    """Keeps what one call does to a model whose answers depend on earlier calls.

    A lost counter would otherwise start where the saved one was. Returns whether it has done so.
    """
    if not (trip.follows_state and trip.request.nudge) or trip.request.callbacks:
        return False
    subject, manifest = original.subject, trip.bundle.manifest
    recurrent = {variable.key for variable in subject.recurrent_state()}
    has_variable = any(variable.key not in recurrent for variable in original.state)
    first, second = original.outputs[FIRST], original.outputs[SECOND]
    changed = randomness.changed(first, second, Tolerances(manifest.compute_dtype, exact=False))
    if not (manifest.stateful or (has_variable and set(changed) - set(manifest.random))):
        return False

    original.restore()
    subject.call(original.inputs)
    subject.reset_recurrent_state()
    parts = subject.parts()
    if manifest.stateful:  # The state may be in an attribute.
        original.start = Snapshot(parts, original.start.values)
    else:
        original.start = original.start.with_present_values(parts)
    original.restore()
    return True
