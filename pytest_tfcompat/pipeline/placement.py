"""Where the original runs if the user names no device: with its variables, as XLA requires."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from ..results import UsageError
from ..subjects import backends, devices, objects
from .request import Request, is_builder, is_path


def resolved(request: Request, model: Any) -> Request:
    """A builder or a file has no variables yet, and gets the CPU. So does loading."""
    backend = backends.other_than_tensorflow()
    if backend and objects.is_a(model, "Layer") and request.named_device not in (None, "cpu"):
        raise UsageError(f"device: the plugin cannot place a model of Keras's {backend} backend")
    if request.named_device or is_builder(model) or is_path(model):
        return request
    variables = objects.variables_of(objects.reachable(model))
    return replace(
        request, device=devices.device_of_variables(one.device for one in variables if one.is_float)
    )
