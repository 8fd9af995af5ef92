"""Lets a loaded copy of the model try the variants of the inputs, before the original gets them.

A made-up input can crash a kernel or send compiled code into an endless loop. Only another
process can be rid of those.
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
    """Those of the calls that the original can be given. Its other calls are recorded already."""
    request, formats = trip.request, trip.formats
    if not calls or request.isolation == "none" or not _has_own_code(original):
        return calls
    untried = list(formats)
    for format in _scouts(formats):
        reply = _sent_ahead(original, calls, format, trip)
        outcome = reply.outcome
        original.findings += [kinds.EndlessVariant(name) for name in reply.endless]
        calls = [call for call in calls if call.name not in reply.endless]
        if outcome.is_lost and outcome.call:
            original.findings.append(_crash_on(outcome.call, outcome, calls))
            return []
        if outcome.is_lost and format in formats:
            trip.dispatcher.settle(formats.index(format), outcome)
        if outcome.passed:
            break
        if outcome.failed and format in untried:
            untried.remove(format)
        if not untried:
            return []  # Each format is going to fail, and so none is worth the risk.
    if not variant_calls.repeats_first_call(original, trip.bundle):
        original.findings.append(kinds.ChangedBySaving())
        return []
    return calls


def _has_own_code(original: Original) -> bool:
    """Keras's own layers neither loop on their inputs nor end the process."""
    if not original.subject.is_keras:
        return True
    for part in original.subject.parts():
        functions = [value for value in objects.contents(part) if inspect.isfunction(value)]
        if objects.is_of_project(part) or any(map(blame.is_project_code, functions)):
            return True
    return False


def _scouts(formats: list[Format]) -> list[Format]:
    """The formats to try in turn: one that runs the model's own code, and then its graph."""
    built_in = [format for format in formats if format._is_built_in]
    with_code = [format for format in built_in if format.facts.exact]
    graphs = [format for format in built_in if isinstance(format, SavedModel)]
    return [*with_code[:1], graphs[0] if graphs else SavedModel()]


def _sent_ahead(original: Original, calls: list[NamedCall], format: Format, trip: Trip) -> Reply:
    """Saves a copy for this alone: the original must not run a trace that saving has made."""
    bundle = trip.bundle
    before = set(bundle.folder.iterdir())
    try:
        with original.subject.tracing_apart():
            alone = replace(trip.request, formats=[format])
            (artifact,) = save.artifacts(original, [format], trip.builder, alone, bundle)
        bundle.write(scout.FILE, [list(call) for call in calls])
        return trip.dispatcher.scout(artifact)
    except (SetupError, UsesPatch):
        raise
    except UsageError as error:  # Such as a local class, which only some formats need.
        return Reply(Outcome.skipped(error))
    finally:
        original.restore()
        bundle.remove(scout.FILE)
        for folder in set(bundle.folder.iterdir()) - before:
            shutil.rmtree(folder, ignore_errors=True)


def _crash_on(call: str, lost: Outcome, calls: list[NamedCall]) -> kinds.VariantEndsProcess:
    lines = [*lost.detail.splitlines(), outputs.line_showing(dict(calls)[call])]
    return kinds.VariantEndsProcess(call, lost.headline, lines)
