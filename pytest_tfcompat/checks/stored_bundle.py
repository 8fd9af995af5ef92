"""The `verify` command: checks a bundle that a failed check or a baseline left."""

from __future__ import annotations

import os
from pathlib import Path

from .. import options
from ..bundle.folder import Bundle
from ..bundle.manifest import Artifact, Needs
from ..bundle.references import Reference, file_of
from ..formats import table
from ..pipeline.dispatch import Dispatcher
from ..pipeline.request import parse
from ..report import activity
from ..results import Report
from . import conclusion


def check(
    folder: Path,
    formats: object = None,
    load_in: object = None,
    device: object = None,
    timeout: object = None,
) -> Report:
    """Verifies the bundle's files again. The options are as the user has typed them.

    By default every file is loaded, on the device and with the backend that the bundle names.
    """
    bundle = Bundle.open(folder.expanduser().resolve())
    manifest = bundle.manifest
    request = parse(
        load_in=load_in,
        load_device=device or manifest.load_device or manifest.device,
        timeout=timeout,
        allow=manifest.allow or (),
    )
    names = [table.built_in_name(name) or name for name in options.words(formats)]
    backend = os.environ.get("KERAS_BACKEND") or manifest.backend
    artifacts = bundle.select(names)
    _announce_imports(bundle, artifacts)

    # The project's own classes may need any environment variable, as they had in the test. So the
    # loads are confined only if they run none of those, or if the bundle holds a user's own file.
    runs_project_code = any(artifact.needs == Needs.PROJECT_CODE for artifact in artifacts)
    holds_users_file = any(artifact.copied for artifact in manifest.artifacts)
    is_confined = holds_users_file or not runs_project_code
    with Dispatcher(bundle, request, backend, is_confined=is_confined) as dispatcher:
        for artifact in artifacts:
            dispatcher.submit(artifact)
        return conclusion.report(bundle, dispatcher.attempts(), request)


def _announce_imports(bundle: Bundle, artifacts: list[Artifact]) -> None:
    """Tells the user which code loading will import.

    A bundle from elsewhere can name any module or file, and importing that runs it.
    """
    names = []
    for artifact in artifacts:
        if artifact.outcome is not None:
            continue  # It is not going to be loaded.
        for reference in _references_in(artifact):
            file = file_of(reference, bundle.folder)
            if file:
                names.append(f"{reference.module} ({file})")
            else:
                names.append(reference.module)
    if names:
        listed = ", ".join(dict.fromkeys(names))
        activity.tell(f"importing the code that the bundle names: {listed}")


def _references_in(artifact: Artifact) -> list[Reference]:
    references = [*artifact.modules, *artifact.custom_objects.values()]
    if artifact.builder:
        references.append(artifact.builder)
    if artifact.format.class_:
        references.append(artifact.format.class_)
    return references
