"""The message of a result: its findings, its diagnosis, and the commands that repeat it."""

from __future__ import annotations

import shlex
import subprocess
import sys
from dataclasses import replace
from pathlib import Path
from typing import Iterable

from .. import spelling
from ..bundle.folder import Bundle
from ..bundle.manifest import Manifest
from ..bundle.outcome import Outcome
from ..findings import kinds, verdicts
from ..findings.differences import BeyondTolerance, Difference, Quantity
from ..findings.kinds import Finding
from ..findings.verdicts import Verdict
from ..pipeline.dispatch import Attempt
from ..pipeline.request import Request
from ..report import sentences
from ..report.sentences import Sides
from ..results import NOT_CHECKED, Diagnosis
from ..versions import Runtime
from . import diagnosis
from .failure import Failure

_MOST_DIFFERENCES = 4
_MOST_SETTINGS = 4


def for_failure(
    bundle: Bundle, attempt: Attempt, request: Request, again: Path
) -> tuple[str, Diagnosis | None]:
    """`again` is the folder that the commands in the message are given."""
    outcome = attempt.outcome
    headline, *lines = symptom(outcome, _sides(bundle.manifest, attempt))
    lines += outcome.remarks
    cause = None
    if not outcome.states_its_cause:
        failure = Failure(
            outcome, attempt.artifact, bundle, attempt.compares_two_models, attempt.of_todays_code
        )
        cause = diagnosis.diagnose(failure)
        lines += _explanation(failure, cause)
    ids = _ids_that_would_end(outcome)
    if ids:
        lines.append(way_to_allow(ids))
    lines += _commands(bundle, attempt, request, again)
    title = f"{attempt.name}: {headline} ({_circumstances(bundle.manifest, attempt, request)})"
    return "\n  ".join([title, *lines]), cause


def symptom(outcome: Outcome, sides: Sides = sentences.ROUND_TRIP) -> list[str]:
    """What went wrong, as a headline and further lines."""
    lines = [outcome.headline, *outcome.detail.splitlines()] if outcome.headline else []
    lines += _lines_of_differences(outcome.differences, outcome.when, sides)
    failing = verdicts.with_verdict(Verdict.FAILED, outcome.findings)
    if not outcome.has_symptom and any(lost in failing for lost in outcome.lost_settings):
        failing_first = sorted(outcome.lost_settings, key=lambda lost: lost not in failing)
        lines.append("a constructor argument is lost")
        lines += map(sentences.sentence, failing_first[:_MOST_SETTINGS])
    for finding in outcome.findings:
        if isinstance(finding, kinds.WeightsDiffer) and outcome.has_symptom:
            lines += sentences.which_weights_differ(finding)
        elif finding in failing and not isinstance(finding, (Difference, kinds.SettingLost)):
            lines += sentences.sentence(finding).splitlines()
    return lines


def not_checked(findings: list[Finding]) -> str:
    first, *others = dict.fromkeys(map(sentences.notice, findings))
    way_out = f"to accept a check without that, {spelling.to_allow(*_ids(findings))}"
    return "\n  ".join([f"{NOT_CHECKED}: {first}", *others, way_out])


def way_to_allow(ids: list[str]) -> str:
    return f"if that is intended, {spelling.to_allow(*ids)}"


def advice(cause: Diagnosis | None) -> list[str]:
    if cause is None:
        return []
    return [f"cause: {cause.cause}  [{cause.id}]", f"fix:   {cause.fix}"]


def _explanation(failure: Failure, cause: Diagnosis | None) -> list[str]:
    outcome = failure.outcome
    clue = diagnosis.clue(failure)
    lines = [clue] if clue else []
    if outcome.has_symptom:
        # A cause that an experiment has proved names its own argument.
        proved = {suspect.name for suspect in failure.proof.cure}
        others = [lost for lost in outcome.lost_settings if lost.argument not in proved]
        lines += map(sentences.sentence, others[:_MOST_SETTINGS])
    lines += [*advice(cause), *diagnosis.lines_of_proof(failure, cause)]
    # The tolerance goes last: a reader who meets it first loosens it, and misses the cause.
    if not outcome.lost_settings and diagnosis.may_be_rounding(failure, cause):
        lines += _tolerances_that_pass(outcome)
    return lines


def _lines_of_differences(differences: list[Difference], when: str, sides: Sides) -> list[str]:
    lines: list[str] = []
    for difference in differences[:_MOST_DIFFERENCES]:
        place, how = sentences.place(difference.place), sentences.how_it_differs(difference, sides)
        if lines:
            lines.append(f"{place}: {how}")
        else:
            lines += [f"{place} differs {when}", how]
    if len(differences) > _MOST_DIFFERENCES:
        lines.append(f"and {len(differences) - _MOST_DIFFERENCES} more")
    return lines


def _tolerances_that_pass(outcome: Outcome) -> list[str]:
    lines = []
    for difference in outcome.differences[:_MOST_DIFFERENCES]:
        is_of_a_call = difference.place.quantity is Quantity.OUTPUT and not outcome.in_training
        if is_of_a_call and isinstance(difference, BeyondTolerance) and difference.passes_with:
            lines.append(sentences.smallest_tolerance(difference.passes_with))
    return lines


def _ids_that_would_end(outcome: Outcome) -> list[str]:
    failing = verdicts.with_verdict(Verdict.FAILED, outcome.findings)
    if outcome.has_symptom:
        # Beside an error or a difference these are only clues, and allowing them ends nothing.
        clues = kinds.SettingLost, kinds.WeightsDiffer
        failing = [finding for finding in failing if not isinstance(finding, clues)]
    return _ids(failing)


def _ids(findings: Iterable[Finding]) -> list[str]:
    ids = dict.fromkeys(map(verdicts.id_of, findings))
    return [id for id in ids if id]


def _sides(manifest: Manifest, attempt: Attempt) -> Sides:
    if _is_second_run_of_a_file(attempt):
        return sentences.TWO_RUNS
    if not attempt.compares_two_models:
        is_resumed = manifest.course and attempt.outcome.stage == "resume"
        return sentences.RESUMED if is_resumed else sentences.ROUND_TRIP
    return sentences.BASELINE if manifest.baseline else sentences.MATCH


def _is_second_run_of_a_file(attempt: Attempt) -> bool:
    """Whether the record is of a user's file, and the attempt has loaded the very same file."""
    is_users_file = attempt.artifact is not None and bool(attempt.artifact.copied)
    return is_users_file and not attempt.compares_two_models


def _circumstances(manifest: Manifest, attempt: Attempt, request: Request) -> str:
    """The versions, the devices and the process."""
    if attempt.outcome.stage == "save":
        parts = [str(manifest.saved_with or ""), manifest.device]
    else:
        is_in_place = request.isolation == "none" or attempt.artifact is None
        parts = [
            _versions(manifest.saved_with, attempt),
            " to ".join(dict.fromkeys([manifest.device, attempt.load_device])),
            "same process" if is_in_place else "fresh process",
        ]
    return ", ".join(filter(None, parts))


def _versions(saved: Runtime | None, attempt: Attempt) -> str:
    loaded = attempt.outcome.loaded_with
    if saved is None or loaded is None:
        return str(saved or loaded or "")
    pairs = (saved.tensorflow, loaded.tensorflow), (saved.keras, loaded.keras)
    has_other_version = any(before and now and before != now for before, now in pairs)
    has_other_backend = saved.keras and loaded.keras and saved.backend != loaded.backend
    if not (has_other_version or has_other_backend):
        return str(replace(saved, engine=loaded.engine))
    if attempt.compares_two_models:
        return f"reference on {saved}; subject on {loaded}"
    if _is_second_run_of_a_file(attempt):
        return f"first in {saved}; then in {loaded}"
    return f"saved with {saved}; loaded with {loaded}"


def _commands(bundle: Bundle, attempt: Attempt, request: Request, again: Path) -> list[str]:
    artifact, manifest = attempt.artifact, bundle.manifest
    if artifact is None:
        return []
    lines = []
    if any(plan.folder == artifact.folder for plan in bundle.read_plans()):
        lines.append(f"script: {_as_typed(['repro', str(again), f'--format={attempt.name}'])}")
    if artifact.outcome is None and request.isolation == "process":
        words = ["verify", str(again)]
        if attempt.load_in:
            words.append(f"--load-in={attempt.load_in}")
        if attempt.load_device != (manifest.load_device or manifest.device):
            words.append(f"--device={attempt.load_device}")
        lines.append(f"again: {_as_typed(words)}")
    return lines


def _as_typed(arguments: list[str]) -> str:
    words = ["python", "-m", "pytest_tfcompat", *arguments]
    if sys.platform == "win32":  # cmd.exe keeps single quotes.
        return subprocess.list2cmdline(words)
    return " ".join(map(shlex.quote, words))
