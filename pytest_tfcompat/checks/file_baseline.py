"""A baseline of a trained file: the stored copy must still run, and today's file must match it."""

from __future__ import annotations

import contextlib
import shutil
from dataclasses import replace
from pathlib import Path
from typing import Any, Iterator

from ..bundle.folder import Bundle, temporary, writing_to
from ..bundle.manifest import Artifact, Manifest
from ..bundle.observation import FIRST, Observation
from ..formats import registry
from ..pipeline import reference, user_files, weaknesses
from ..pipeline.dispatch import Attempt, Dispatcher
from ..pipeline.request import Request, is_path
from ..pipeline.surroundings import leaving_no_trace
from ..probes import output_paths
from ..results import Report
from . import conclusion, match

__tracebackhide__ = True


def check(
    baseline: Bundle, model: Any, request: Request, parent: Path, artifacts: list[Artifact]
) -> Report:
    """`model` is today's file; or a live model, with its own weights."""
    old = baseline.manifest
    expected = Observation.read(baseline)
    first = expected.outputs[FIRST]
    rtol = output_paths.tolerance_by_path(request.rtol, old.output_names, first, "rtol")
    atol = output_paths.tolerance_by_path(request.atol, old.output_names, first, "atol")
    manifest = replace(old, rtol=rtol or old.rtol, atol=atol or old.atol)
    manifest = replace(manifest, allow=request.allow or None)
    stored = next(one for one in old.artifacts if one.copied)
    with copied(baseline, manifest, parent) as bundle, leaving_no_trace(request):
        with Dispatcher(bundle, request, is_confined=True) as dispatcher:
            for artifact in artifacts:
                dispatcher.submit(_with_todays_code(artifact, request, bundle))
            if not is_path(model):
                live = match.of_live(
                    "code", match.live_model(model, None, request)[0], bundle, request
                )
                attempts = [*dispatcher.attempts(), live]
            else:
                file = user_files.copy_in(model, request, bundle)
                file = replace(file, position=len(old.artifacts) + 1)
                attempts = match.of_file("code", model, file, stored, request, bundle, dispatcher)
        if not bundle.outlives_check and any(_left_a_command(one) for one in attempts):
            bundle.seal(dispatcher.artifacts)
    findings = reference.of_a_reference(weaknesses.find(expected, old.random))
    return conclusion.report(bundle, attempts, request, findings)


@contextlib.contextmanager
def copied(baseline: Bundle, manifest: Manifest, parent: Path) -> Iterator[Bundle]:
    """A copy to add to or to seal anew, since a check never writes into the user's baseline."""
    with temporary(parent, manifest.device) as copy:
        with writing_to(parent):
            copy.folder.rmdir()
            shutil.copytree(baseline.folder, copy.folder)
        copy.write_manifest(manifest)
        copy.description = baseline.description
        yield copy


def _with_todays_code(artifact: Artifact, request: Request, bundle: Bundle) -> Artifact:
    """Refers to the classes anew, since they may have moved."""
    if artifact.outcome is not None:
        return artifact
    given = None if artifact.copied else request.format_object(artifact.name)
    format = given or registry.restore(artifact.format, bundle.folder)
    artifact = replace(artifact, format=registry.store(format))
    file = bundle.folder / artifact.folder / format.facts.file
    return user_files.with_code(artifact, format, file, request)


def _left_a_command(attempt: Attempt) -> bool:
    return attempt.outcome.failed and attempt.artifact is not None
