"""After a failure: tries suspects, within a time budget, and notes in the bundle what was shown."""

from __future__ import annotations

import dataclasses
import logging
import time
from dataclasses import replace

from ..bundle import records
from ..bundle.description import Value
from ..bundle.folder import Bundle
from ..errors import secrets
from ..formats.base import Format
from ..pipeline.dispatch import Attempt
from ..pipeline.request import Request
from ..pipeline.surroundings import quiet
from ..report import activity
from ..results import UsageError
from ..subjects.description.describe import noting_faults
from ..subjects.original import Original
from . import graph_trials, locate
from .lab import Lab, OutOfTime
from .reload import originals
from .suspect import LoadSuspect, SaveSuspect, Suspect, When
from .suspects import SUSPECTS
from .suspects.compile_arguments import CompileArgument
from .suspects.load_options import LoadOption


@activity.timed(activity.EXPLAINING, "looking for the cause of a failure")
def explain(
    attempts: list[Attempt],
    bundle: Bundle,
    request: Request,
    original: Original | None = None,
    formats: list[Format] | None = None,
) -> None:
    """Adds a proof to the bundle for each failure. Without an original, only loading can vary."""
    if not request.explain:
        return
    deadline = time.monotonic() + request.explain
    for attempt in filter(_is_worth_it, attempts):
        assert attempt.artifact is not None
        format = formats[attempt.artifact.position] if formats else None
        lab = Lab(bundle, request, attempts, attempt, deadline, original, format)
        try:
            # An experiment that fails is no news to the user.
            with noting_faults(bundle.description), quiet(logging.CRITICAL):
                _experiment(lab)
        except OutOfTime:
            lab.proof.gave_up = request.explain
        finally:
            if original:
                original.restore()
        lab.proof.cure = [_with_strings_withheld(suspect) for suspect in lab.proof.cure]
        key = attempt.outcome.fingerprint(attempt.artifact.folder)
        with noting_faults(bundle.description):
            stored = records.to_json(lab.proof)
            # A suspect's mistyped field raises here, where it hides no failure.
            records.from_json(type(lab.proof), stored)
            bundle.proofs[key] = stored


def _is_worth_it(attempt: Attempt) -> bool:
    outcome = attempt.outcome
    # A converter that aborts is worth a search. A load that hangs would only use up the time.
    has_symptom = outcome.error or outcome.differences or outcome.lost_settings or outcome.crashed
    is_known = outcome.served or outcome.states_its_cause or outcome.is_usual_rounding
    return bool(outcome.failed and attempt.artifact and has_symptom and not is_known)


def _experiment(lab: Lab) -> None:
    try:
        if lab.was_loaded_elsewhere and not _fails_where_it_was_saved(lab):
            return
        if lab.has_model and lab.format.facts.loads_code and lab.failure.stage != "save":
            _search_in_fresh_process(lab)
        else:
            _try_other_ways_to_save(lab)
    except UsageError:
        pass  # An experiment cannot be made here. The failure stands all the same.


def _fails_where_it_was_saved(lab: Lab) -> bool:
    if lab.failure.stage == "save":
        return True
    at_home = lab.load_again()
    if at_home.passed:
        lab.proof.passes_at_home = "version" if lab.attempt.load_in else "device"
        return False
    if not lab.failure.is_like(at_home):
        return False
    lab.proof.cleared.append("version")
    return True


def _search_in_fresh_process(lab: Lab) -> None:
    if lab.original.subject.in_graph_mode or lab.failure.crashed:
        return
    kinds = [kind for kind in SUSPECTS if issubclass(kind, LoadSuspect)]
    try:
        originals.write(lab.original, kinds, lab.bundle)
        shown = lab.search()
    finally:
        lab.bundle.remove(originals.FILE)  # It holds private values, which no bundle may keep.
    lab.proof.cure = shown.cure
    lab.proof.cleared += shown.cleared
    lab.proof.load_error, lab.proof.rebuilt = shown.load_error, shown.rebuilt
    if shown.gave_up:
        raise OutOfTime
    if any(isinstance(suspect, LoadOption) and suspect.is_vague for suspect in shown.cure[:1]):
        lab.proof.cure = CompileArgument.find_cure(lab) or shown.cure
    _try_round(When.RELOADED, lab)


def _try_other_ways_to_save(lab: Lab) -> None:
    _try_round(When.RUNNING, lab)
    if not lab.has_model:
        return
    _try_round(When.SAVING, lab)
    subject = lab.original.subject
    if not lab.facts.is_graph or subject.in_graph_mode or subject.backend:
        return
    if not lab.proof.cure:
        lab.proof.in_graph = graph_trials.fails_before_saving(lab)
    _try_round(When.TRACED, lab)
    lab.failing_part = locate.failing_part(lab)
    _try_round(When.LOCATED, lab)


def _try_round(when: When, lab: Lab) -> None:
    for kind in SUSPECTS:
        if issubclass(kind, SaveSuspect) and kind.when is when and not lab.proof.cure:
            lab.proof.cure = kind.find_cure(lab)


def _with_strings_withheld(suspect: Suspect) -> Suspect:
    """A string is shown if it is the very value that ends the failure, and not a part of that."""
    is_a_string = getattr(suspect, "saved", Value()).type == "str"
    private = () if is_a_string else secrets.private()
    shown = {}
    for field in dataclasses.fields(suspect):
        value = getattr(suspect, field.name)
        if isinstance(value, Value) and value.text is not None:
            text = secrets.with_literals_replaced(value.text, private, secrets.placeholder)
            shown[field.name] = Value(value.type, text)
    return replace(suspect, **shown)  # type: ignore[arg-type]
