"""The `verify` command: checks a bundle that a failed check or a baseline left."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any

from .. import options
from ..bundle.folder import Bundle
from ..bundle.manifest import Artifact, Needs
from ..formats import table
from ..pipeline.dispatch import Dispatcher
from ..pipeline.request import parse
from ..report import activity
from ..results import Report
from . import conclusion


def check(
    folder: Path, formats: Any = None, load_in: Any = None, device: Any = None, timeout: Any = None
) -> Report:
    bundle = Bundle.open(folder.expanduser().resolve())
    manifest = bundle.manifest
    device, allow = device or manifest.load_device or manifest.device, manifest.allow or ()
    request = parse(load_in=load_in, load_device=device, timeout=timeout, allow=allow)
    names = [table.built_in_name(name) or name for name in options.words(formats)]
    backend = os.environ.get("KERAS_BACKEND") or manifest.backend
    artifacts = bundle.select(names)
    announce_imports(bundle, artifacts)
    # The project's own classes may need any variable, as they had in the test.
    is_own_code = any(artifact.needs == Needs.PROJECT_CODE for artifact in artifacts)
    is_confined = not is_own_code or any(artifact.copied for artifact in manifest.artifacts)
    with Dispatcher(bundle, request, backend, is_confined=is_confined) as dispatcher:
        for artifact in artifacts:
            dispatcher.submit(artifact)
        return conclusion.report(bundle, dispatcher.attempts(), request)


def announce_imports(bundle: Bundle, artifacts: list[Artifact]) -> None:
    """A bundle from elsewhere can name any module or file, and importing that runs it."""
    named: dict[str, None] = {}
    for artifact in (artifact for artifact in artifacts if artifact.outcome is None):
        code = [*artifact.modules, *artifact.custom_objects.values()]
        for reference in filter(None, [*code, artifact.builder, artifact.format.class_]):
            file = reference.file and (bundle.folder / reference.file).resolve()
            named[f"{reference.module} ({file})" if file else reference.module] = None
    if named:
        activity.tell(f"importing the code that the bundle names: {', '.join(named)}")
