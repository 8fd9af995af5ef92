"""What `baseline.py` and `file_baseline.py` share: fitting a stored baseline to today's check."""

from __future__ import annotations

import contextlib
import shutil
from dataclasses import replace
from pathlib import Path
from typing import Iterator

from ..bundle.folder import Bundle, temporary, writing_to
from ..bundle.manifest import Artifact, Manifest
from ..formats import registry
from ..formats.base import Format
from ..pipeline.request import Request

__tracebackhide__ = True


def with_todays_format(
    artifact: Artifact, request: Request, bundle: Bundle
) -> tuple[Artifact, Format]:
    """Returns the artifact with its format stored anew, and that format.

    A `Format` object that the test passes today replaces the stored one, whose class may have
    moved. The copy of a user's own file keeps the format that it was recognised as.
    """
    passed = None if artifact.copied else request.format_object(artifact.name)
    format = passed or registry.restore(artifact.format, bundle.folder)
    return replace(artifact, format=registry.store(format)), format


def with_todays_options(
    manifest: Manifest, allow: list[str], rtol: dict[str, float], atol: dict[str, float]
) -> Manifest:
    """Returns the manifest with today's `allow`, and today's tolerances where there are any."""
    return replace(
        manifest, rtol=rtol or manifest.rtol, atol=atol or manifest.atol, allow=allow or None
    )


@contextlib.contextmanager
def temporary_copy(baseline: Bundle, manifest: Manifest, parent: Path) -> Iterator[Bundle]:
    """Gives a copy of the baseline with that manifest, to add to or to seal anew.

    A check never writes into the user's baseline itself.
    """
    with temporary(parent, manifest.device) as copy:
        with writing_to(parent):
            copy.folder.rmdir()
            shutil.copytree(baseline.folder, copy.folder)
        copy.write_manifest(manifest)
        copy.description = baseline.description
        yield copy
