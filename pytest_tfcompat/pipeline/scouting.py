"""Lets a loaded copy of the model try the variants of the inputs, before the original gets them.

A made-up input can crash a kernel or send compiled code into an endless loop. A check survives
those only if they happen in another process. `scout.py` is what that process runs.
"""

from __future__ import annotations

import inspect
import shutil
from dataclasses import replace

from ..bundle.job import Reply
from ..bundle.observation import NamedCall
from ..bundle.outcome import Outcome
from ..errors import blame
from ..findings import kinds
from ..formats.base import Format
from ..formats.saved_model import SavedModel
from ..probes import outputs
from ..report import activity
from ..results import SetupError, UsageError, UsesPatch
from ..subjects import objects
from ..subjects.original import Original
from . import save, scout, variant_calls
from .trip import Trip


@activity.timed(activity.ORIGINAL, "trying variants of the inputs on a copy")
def safe_variants(original: Original, calls: list[NamedCall], trip: Trip) -> list[NamedCall]:
    """Returns those of the variants in `calls` that the original can safely be given.

    The original's other calls must be in the bundle already.
    """
    if not calls or trip.request.isolation == "none" or not _has_own_code(original):
        return calls

    may_still_pass = list(trip.formats)
    for format in _formats_to_scout_with(trip.formats):
        reply = _try_on_copy(original, calls, format, trip)
        outcome = reply.outcome
        for name in reply.endless:
            original.findings.append(kinds.EndlessVariant(name))
        calls = [call for call in calls if call.name not in reply.endless]

        if outcome.is_lost and outcome.call:
            original.findings.append(_crash_finding(outcome.call, outcome, calls))
            return []
        if outcome.is_lost and format in trip.formats:
            trip.dispatcher.settle(trip.formats.index(format), outcome)
        if outcome.passed:
            break
        if outcome.failed and format in may_still_pass:
            may_still_pass.remove(format)
        if not may_still_pass:
            return []  # Every format is going to fail, so no variant is worth the risk.

    if not variant_calls.repeats_first_call(original, trip.bundle):
        original.findings.append(kinds.ChangedBySaving())
        return []
    return calls


def _has_own_code(original: Original) -> bool:
    """Whether a call may run the project's code.

    Keras's own layers need no scout: they neither loop on their inputs nor end the process.
    """
    if not original.subject.is_keras:
        return True
    for part in original.subject.parts():
        if objects.is_of_project(part):
            return True
        for value in objects.contents(part):
            if inspect.isfunction(value) and blame.is_project_code(value):
                return True
    return False


def _formats_to_scout_with(formats: list[Format]) -> list[Format]:
    """Returns the formats to try in turn: one that runs the model's own code, then its graph."""
    built_in = [format for format in formats if format._is_built_in]
    with_code = [format for format in built_in if format.facts.exact]
    saved_models = [format for format in built_in if isinstance(format, SavedModel)]
    graph = saved_models[0] if saved_models else SavedModel()
    if with_code:
        return [with_code[0], graph]
    return [graph]


def _try_on_copy(original: Original, calls: list[NamedCall], format: Format, trip: Trip) -> Reply:
    """Saves a copy, has a fresh process give it the calls, and removes the copy again.

    The copy is traced apart, since the original must not run a trace that saving has made.
    """
    bundle = trip.bundle
    entries_before = set(bundle.folder.iterdir())
    try:
        with original.subject.tracing_apart():
            request = replace(trip.request, formats=[format])
            (artifact,) = save.artifacts(original, [format], trip.builder, request, bundle)
        bundle.write(scout.FILE, [[call.name, call.inputs] for call in calls])
        return trip.dispatcher.scout(artifact)
    except (SetupError, UsesPatch):
        raise
    except UsageError as error:
        # For example, a local class cannot be imported, which only some formats need.
        return Reply(Outcome.skipped(error))
    finally:
        original.restore()
        bundle.remove(scout.FILE)
        for folder in set(bundle.folder.iterdir()) - entries_before:
            shutil.rmtree(folder, ignore_errors=True)


def _crash_finding(call: str, outcome: Outcome, calls: list[NamedCall]) -> kinds.VariantEndsProcess:
    """Returns the finding for the variant named `call`, on which the copy's process was lost."""
    inputs = dict(calls)[call]
    lines = [*outcome.detail.splitlines(), outputs.line_showing(inputs)]
    return kinds.VariantEndsProcess(call, outcome.headline, lines)
