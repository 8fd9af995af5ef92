"""Chooses the device on which the original runs, if the user names none."""

from __future__ import annotations

from dataclasses import replace

from ..results import UsageError
from ..subjects import backends, devices, objects
from .request import Request, is_builder, is_path


def resolved(request: Request, model: object) -> Request:
    """Returns the request with the device of the model's variables, unless the user named one.

    XLA requires a model to run where its variables are. A builder or a file has no variables yet,
    and so keeps the CPU. The device for loading stays the CPU too.
    """
    backend = backends.other_than_tensorflow()
    if backend and objects.is_a(model, "Layer") and request.named_device not in (None, "cpu"):
        raise UsageError(f"device: the plugin cannot place a model of Keras's {backend} backend")
    if request.named_device or is_builder(model) or is_path(model):
        return request
    variables = objects.variables_of(objects.reachable(model))
    variable_devices = [variable.device for variable in variables if variable.is_float]
    return replace(request, device=devices.device_of_variables(variable_devices))
