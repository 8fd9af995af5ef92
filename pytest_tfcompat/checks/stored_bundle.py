"""The `verify` command: checks a bundle that a failed check or a baseline left."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any

from .. import options
from ..bundle.folder import Bundle
from ..formats import table
from ..results import Report
from ..steps import conclusion
from ..steps.dispatch import Dispatcher
from ..steps.request import parse


def check(
    folder: Path, formats: Any = None, load_in: Any = None, device: Any = None, timeout: Any = None
) -> Report:
    bundle = Bundle.open(folder.expanduser().resolve())
    manifest = bundle.manifest
    device, allow = device or manifest.load_device or manifest.device, manifest.allow or ()
    request = parse(load_in=load_in, load_device=device, timeout=timeout, allow=allow)
    names = [table.built_in_name(name) or name for name in options.words(formats)]
    backend = os.environ.get("KERAS_BACKEND") or manifest.backend
    with Dispatcher(bundle, request, backend) as dispatcher:
        for artifact in bundle.select(names):
            dispatcher.submit(artifact)
        return conclusion.report(bundle, dispatcher.attempts(), request)
