"""Lets a loaded model try the variants of the inputs, before the original gets them.

A made-up input can crash a kernel or send compiled code into an endless loop. Only another
process can be rid of those.
"""

from __future__ import annotations

import inspect
import itertools
from dataclasses import replace
from typing import Any, Iterator

from ..bundle.folder import Bundle
from ..bundle.manifest import Artifact
from ..bundle.observation import NamedCall
from ..bundle.outcome import Outcome
from ..errors import blame
from ..findings import kinds
from ..subjects import objects
from ..subjects.original import Original
from . import observe, scout
from .dispatch import Dispatcher
from .request import Request

_NOT_GIVEN = 'the original never got this input; if neither must take it, pass allow=["variants"]'


def is_needed(original: Original, request: Request) -> bool:
    """Keras's own layers neither loop on their inputs nor end the process."""
    subject = original.subject
    if request.isolation == "none":
        return False
    if not subject.is_keras:
        return True
    for part in subject.parts():
        held = [value for value in objects.contents(part) if inspect.isfunction(value)]
        if any(map(blame.is_project_code, [type(part), *held])):
            return True
    return False


def safe_variants(
    original: Original,
    calls: list[NamedCall],
    saving: Iterator[Artifact],
    bundle: Bundle,
    dispatcher: Dispatcher,
) -> tuple[list[NamedCall], list[Artifact]]:
    """Returns the calls that are safe to make, and the artifacts that it took from `saving`."""
    taken = list(itertools.islice(saving, 1))
    has_lost_a_process = False
    for index, artifact in enumerate(taken):
        bundle.write(scout.FILE, [list(call) for call in calls])
        taken[index] = dispatcher.converted(artifact)
        wait = dispatcher.start_scout(taken[index])
        taken.extend(itertools.islice(saving, 1))  # Saves the next format while this one loads.
        reply = wait()
        bundle.remove(scout.FILE)
        outcome = reply.outcome
        original.findings += [kinds.EndlessVariant(name) for name in reply.endless]
        if outcome.is_lost and taken[index].outcome is None:
            has_lost_a_process = True
            dispatcher.settle(taken[index], _as_failure(outcome, dict(calls)))
        calls = [call for call in calls if call.name not in (*reply.endless, outcome.call)]
        if outcome.passed or not calls:
            return calls, taken
    # Nothing could try them. They are made under the time limit alone, unless there is a danger.
    return [] if has_lost_a_process else calls, taken


def _as_failure(lost: Outcome, inputs: dict[str, Any]) -> Outcome:
    if lost.call is None:
        return lost
    # Without its call, which the bundle will not hold, and which no experiment may repeat.
    failure = replace(lost, call=None).with_findings([kinds.VariantEndsProcess(lost.call)])
    return failure.with_remarks(observe.witness(inputs[lost.call]), _NOT_GIVEN)
