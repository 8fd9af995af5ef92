"""The message of a result: its findings, its diagnosis, and the commands that repeat it."""

from __future__ import annotations

import shlex
import subprocess
import sys
from pathlib import Path
from typing import Iterable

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

_MOST_DIFFERENCES = _MOST_SETTINGS = 4


def failure(
    bundle: Bundle, attempt: Attempt, request: Request, again: Path
) -> tuple[str, Diagnosis | None]:
    outcome, artifact = attempt.outcome, attempt.artifact
    about = attempt.compares_two_models, attempt.of_todays_code
    failed = diagnosis.Failure(outcome, artifact, bundle.manifest, bundle.evidence, *about)
    headline, *lines = symptom(outcome, _sides(bundle.manifest, attempt))
    lines += outcome.remarks
    found = None
    if not outcome.states_its_cause:
        clue, found = diagnosis.clue(failed), diagnosis.diagnose(failed)
        # A cause that an experiment proved names its own argument.
        proved = {suspect.name for suspect in failed.proof.cure}
        lost = [it for it in outcome.lost_settings if it.argument not in proved]
        lost = lost if outcome.has_symptom else []
        lines += [*filter(None, [clue]), *map(sentences.sentence, lost[:_MOST_SETTINGS])]
        lines += [*advice(found), *diagnosis.shown(failed, found)]
        # The tolerance goes last: a reader who meets it first loosens it, and misses the cause.
        if not outcome.lost_settings and diagnosis.may_be_rounding(failed, found):
            lines += _tolerances_that_pass(outcome)
    failing = verdicts.having(Verdict.FAILED, outcome.findings)
    # Beside an error or a difference, allowing one of these would not end the failure.
    clues = (kinds.SettingLost, kinds.WeightsDiffer) if outcome.has_symptom else ()
    ids = _ids(finding for finding in failing if not isinstance(finding, clues))
    if ids:
        lines.append(way_to_allow(ids))
    if artifact and any(plan.folder == artifact.folder for plan in bundle.read_plans()):
        lines.append(f"script: {_typed(['repro', str(again), f'--format={attempt.name}'])}")
    if artifact and artifact.outcome is None and request.isolation == "process":
        lines.append(f"again: {_command(again, bundle.manifest, attempt)}")
    title = f"{attempt.name}: {headline} ({_setting(bundle, attempt, request)})"
    return "\n  ".join([title, *lines]), found


def symptom(outcome: Outcome, sides: Sides = sentences.ROUND_TRIP) -> list[str]:
    """What went wrong, as a headline and further lines."""
    lines = [outcome.headline, *outcome.detail.splitlines()] if outcome.headline else []
    lines += _of_differences(outcome.differences, outcome.when, sides)
    failing = verdicts.having(Verdict.FAILED, outcome.findings)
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
    reasons = dict.fromkeys(map(sentences.notice, findings))
    way_out = f"to accept a check without that, pass allow={_ids(findings)!r}"
    return "\n  ".join([f"{NOT_CHECKED}: {next(iter(reasons))}", *list(reasons)[1:], way_out])


def way_to_allow(ids: list[str]) -> str:
    return f"if that is intended, pass allow={ids!r}"


def advice(found: Diagnosis | None) -> list[str]:
    return [] if found is None else [f"cause: {found.cause}  [{found.id}]", f"fix:   {found.fix}"]


def _of_differences(differences: list[Difference], when: str, sides: Sides) -> list[str]:
    lines: list[str] = []
    for difference in differences[:_MOST_DIFFERENCES]:
        place, how = sentences.place(difference.place), sentences.how_it_differs(difference, sides)
        lines += [f"{place}: {how}"] if lines else [f"{place} differs {when}", how]
    if len(differences) > _MOST_DIFFERENCES:
        lines.append(f"and {len(differences) - _MOST_DIFFERENCES} more")
    return lines


def _tolerances_that_pass(outcome: Outcome) -> list[str]:
    lines = []
    for found in outcome.differences[:_MOST_DIFFERENCES]:
        is_of_a_call = found.place.quantity is Quantity.OUTPUT and not outcome.in_training
        if is_of_a_call and isinstance(found, BeyondTolerance) and found.passes_with:
            lines.append(sentences.smallest_tolerance(found.passes_with))
    return lines


def _ids(findings: Iterable[Finding]) -> list[str]:
    return list(dict.fromkeys(filter(None, map(verdicts.id_of, findings))))


def _sides(manifest: Manifest, attempt: Attempt) -> Sides:
    if not attempt.compares_two_models:
        return sentences.ROUND_TRIP
    return sentences.BASELINE if manifest.baseline else sentences.MATCH


def _setting(bundle: Bundle, attempt: Attempt, request: Request) -> str:
    saved_with, device = bundle.manifest.saved_with, bundle.manifest.device
    if attempt.outcome.stage == "save":
        parts = [_versions(saved_with, None), device]
    else:
        in_place = request.isolation == "none" or attempt.artifact is None
        parts = [
            _versions(saved_with, attempt.outcome.loaded_with, attempt.compares_two_models),
            " to ".join(dict.fromkeys([device, attempt.load_device])),
            "same process" if in_place else "fresh process",
        ]
    return ", ".join(filter(None, parts))


def _versions(saved: Runtime | None, loaded: Runtime | None, of_two: bool = False) -> str:
    if saved and loaded:
        pairs = (saved.tensorflow, loaded.tensorflow), (saved.keras, loaded.keras)
        if any(one and other and one != other for one, other in pairs):
            words = ("reference on", "subject on") if of_two else ("saved with", "loaded with")
            return f"{words[0]} {saved}; {words[1]} {loaded}"
    return str(saved or loaded or "")


def _command(folder: Path, manifest: Manifest, attempt: Attempt) -> str:
    words = ["verify", str(folder)]
    if attempt.load_in:
        words.append(f"--load-in={attempt.load_in}")
    if attempt.load_device != (manifest.load_device or manifest.device):
        words.append(f"--device={attempt.load_device}")
    return _typed(words)


def _typed(arguments: list[str]) -> str:
    words = ["python", "-m", "pytest_tfcompat", *arguments]
    if sys.platform == "win32":  # cmd.exe keeps single quotes.
        return subprocess.list2cmdline(words)
    return " ".join(map(shlex.quote, words))
