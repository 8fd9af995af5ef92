"""A baseline of a trained file: the stored copy must still run, and today's file must match it."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

from ..bundle.folder import Bundle
from ..bundle.manifest import Artifact
from ..bundle.observation import FIRST, Observation
from ..pipeline import reference, user_files, weaknesses
from ..pipeline.dispatch import Attempt, Dispatcher
from ..pipeline.request import Request, is_path
from ..pipeline.surroundings import leaving_no_trace
from ..probes import output_paths
from ..results import Report
from . import conclusion, match, stored_baseline

__tracebackhide__ = True


def check(
    baseline: Bundle, model: object, request: Request, parent: Path, artifacts: list[Artifact]
) -> Report:
    """Verifies those `artifacts` of the baseline, and compares today's model with the stored file.

    `model` is the path of today's file, or a live model with weights of its own.
    """
    stored = baseline.manifest
    expected = Observation.read(baseline)
    outputs = expected.outputs[FIRST]
    rtol = output_paths.tolerance_by_path(request.rtol, stored.output_names, outputs, "rtol")
    atol = output_paths.tolerance_by_path(request.atol, stored.output_names, outputs, "atol")
    manifest = stored_baseline.with_todays_options(stored, request.allow, rtol, atol)

    with stored_baseline.temporary_copy(baseline, manifest, parent) as bundle, leaving_no_trace(
        request
    ):
        with Dispatcher(bundle, request, is_confined=True) as dispatcher:
            for artifact in artifacts:
                dispatcher.submit(_with_todays_code(artifact, request, bundle))
            attempts = _compare_todays_model(model, request, bundle, dispatcher)
        if not bundle.outlives_check and any(_can_be_repeated(attempt) for attempt in attempts):
            bundle.seal(dispatcher.artifacts)
    findings = reference.findings_for_match(weaknesses.find(expected, stored.random))
    return conclusion.report(bundle, attempts, request, findings)


def _with_todays_code(artifact: Artifact, request: Request, bundle: Bundle) -> Artifact:
    """Refers anew to the classes that the file names, since they may have moved."""
    if artifact.outcome is not None:
        return artifact
    artifact, format = stored_baseline.with_todays_format(artifact, request, bundle)
    file = bundle.folder / artifact.folder / format.facts.file
    return user_files.with_code(artifact, format, file, request)


def _compare_todays_model(
    model: object, request: Request, bundle: Bundle, dispatcher: Dispatcher
) -> list[Attempt]:
    """Returns the attempts of the stored files, followed by those of today's model."""
    if not is_path(model):
        subject, _ = match.build_live_model(model, None, request)
        attempt = match.compare_live_model("code", subject, bundle, request)
        return [*dispatcher.attempts(), attempt]

    stored_artifacts = bundle.manifest.artifacts
    old_file = next(artifact for artifact in stored_artifacts if artifact.copied)
    new_file = user_files.copy_in(model, request, bundle)
    new_file = replace(new_file, position=len(stored_artifacts) + 1)
    return match.compare_file("code", model, new_file, old_file, request, bundle, dispatcher)


def _can_be_repeated(attempt: Attempt) -> bool:
    """Whether it is a file's failure, whose message may give a command that needs the bundle."""
    return attempt.outcome.failed and attempt.artifact is not None
