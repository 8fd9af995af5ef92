"""Placing work on a device, and seeing that it ran there."""

from __future__ import annotations

import contextlib
import contextvars
import os
from typing import Any, Iterable, Iterator

import tensorflow as tf

from .. import internals, options, versions
from ..options import is_gpu
from ..results import UsageError
from . import backends, tracing

_config = tf.config.experimental
#: Whether the work must run on the device of the present `placed_on`.
_is_judged = contextvars.ContextVar("is_judged", default=False)
#: Ops that move or hold values. Where they are says nothing of where the work is done.
_PLUMBING = {"Const", "Identity", "NoOp", "Placeholder", "ReadVariableOp", "VarHandleOp"}
_PLUMBING |= {"PartitionedCall", "StatefulPartitionedCall", "VariableV2"}


def has_gpu() -> bool:
    """If so, any check may use it: Keras picks cuDNN and XLA whatever the device scope says."""
    return bool(_config.get_visible_devices("GPU"))


def visible_gpus() -> str | None:
    """A value for `CUDA_VISIBLE_DEVICES`, if `set_visible_devices` has hidden some of the GPUs."""
    physical, visible = _config.list_physical_devices("GPU"), _config.get_visible_devices("GPU")
    places = [physical.index(gpu) for gpu in visible]
    return narrowed(os.environ.get("CUDA_VISIBLE_DEVICES"), len(physical), places)


def narrowed(listed: str | None, count: int, places: list[int]) -> str | None:
    """TensorFlow numbers the `count` GPUs in the order that CUDA's variable has `listed`."""
    if places == list(range(count)):
        return None
    names = [name.strip() for name in listed.split(",")] if listed else list(map(str, range(count)))
    return ",".join(names[place] for place in places) or "-1"


def may_use_gpu() -> bool:
    return has_gpu() or backends.has_accelerator()


def home(variable_devices: Iterable[str]) -> str:
    """The one device that holds the variables; else the one that TensorFlow would choose."""
    specs = map(tf.DeviceSpec.from_string, set(variable_devices))
    names = {f"{one.device_type}:{one.device_index or 0}" for one in specs}
    if len(names) == 1 and min(names).startswith(("CPU:", "GPU:")):
        return options.device(min(names))
    return "gpu" if has_gpu() else "cpu"


def full_name(device: str) -> str:
    kind, _, index = device.partition(":")
    return f"/device:{kind.upper()}:{index or 0}"


def missing(device: str) -> str | None:
    """Why that GPU cannot be used here. Raises for a CPU that does not exist."""
    if device == "cpu":
        return None
    if is_gpu(device):
        # Without memory growth this process takes the whole GPU, and the child gets none.
        with contextlib.suppress(RuntimeError, ValueError):
            for gpu in _config.list_physical_devices("GPU"):
                _config.set_memory_growth(gpu, True)
    names = [logical.name for logical in _config.list_logical_devices()]
    if any(name.endswith(full_name(device)) for name in names):
        return None
    if is_gpu(device):
        return "no GPU is available" if device == "gpu" else f"there is no {device}"
    raise UsageError(f"there is no device {device}; TensorFlow has {', '.join(names)}")


def provide_cpus(count: int) -> None:
    """In a fresh process: split the CPU into logical devices, unless the project's code has."""
    if count > 1:
        (cpu,) = _config.list_physical_devices("CPU")
        if len(_config.get_virtual_device_configuration(cpu) or ()) < count:
            parts = [_config.VirtualDeviceConfiguration()] * count
            _config.set_virtual_device_configuration(cpu, parts)


@contextlib.contextmanager
def placed_on(device: str, is_named: bool = True) -> Iterator[None]:
    with contextlib.ExitStack() as stack:
        stack.callback(_is_judged.reset, _is_judged.set(is_named and device != "cpu"))
        if tf.executing_eagerly() and (device != "cpu" or has_gpu()):
            stack.enter_context(tf.device(full_name(device)))
        if has_gpu() and hasattr(_config, "enable_tensor_float_32_execution"):
            # TensorFloat-32 keeps 10 bits, which no float32 tolerance could allow for.
            enabled = _config.tensor_float_32_execution_enabled()
            stack.callback(_config.enable_tensor_float_32_execution, enabled)
            _config.enable_tensor_float_32_execution(False)
            if enabled:
                stack.enter_context(tracing.compiling_anew())
        stack.enter_context(backends.full_precision())
        yield


def of_tensors(values: Iterable[Any]) -> set[str]:
    """Where they were computed. `.device` would echo the caller's scope for a `tf.function`."""
    eager = (one for one in values if hasattr(one, "backing_device"))
    # These two dtypes live on the host, wherever they were computed.
    return {one.backing_device for one in eager if one.dtype not in (tf.string, tf.int32)}


@contextlib.contextmanager
def noting_ops(used: set[str]) -> Iterator[None]:
    """Adds the devices of a first call's ops. Its outputs can mislead: the last op may be CPU-only.

    TensorFlow shows the ops inside a `tf.function` only the first time that it runs on a device.
    """
    if used or not _is_judged.get() or not versions.has_train_step():
        yield
        return

    def note(op_type: str, inputs: Any, attrs: Any, outputs: Any, *more: Any, **named: Any) -> None:
        used.update(of_tensors(outputs or ()) if _is_work(tf.compat.as_str(op_type)) else ())

    context = internals.CONTEXT.load()()
    with contextlib.ExitStack() as undo:
        internals.ADD_OP_CALLBACK.load()(note)
        undo.callback(internals.REMOVE_OP_CALLBACK.load(), note)
        internals.COLLECT_GRAPHS.get(context)()
        undo.callback(internals.STOP_COLLECTING.get(context))
        yield
        functions = internals.COLLECTED.get(context)().function_graphs
        used |= of_graphs(graph for one in functions for graph in one.partition_graphs)


def _is_work(op_type: str) -> bool:
    return op_type not in _PLUMBING and not op_type.startswith("_")


def of_graphs(partitions: Iterable[Any]) -> set[str]:
    nodes = (node for graph in partitions for node in graph.node)
    return {one.device for one in nodes if _is_work(one.op)}


def refuse_if_out_of_reach(error: BaseException) -> None:
    """XLA cannot read a variable on another device. The model is not at fault for that."""
    if "Trying to access resource" in str(error):
        raise UsageError(
            "the model's variables are on another device than the check, where XLA cannot reach"
            " them: pass a function that builds the model anew, or the model and no device"
        ) from None


def strayed(device: str | None, used: Iterable[Any]) -> str | None:
    """The failure's text, if none of the work ran on the device that was asked for."""
    names = sorted({str(name) for name in used if name})
    if device is None or device == "cpu":
        return None
    if not names or any(name.endswith(full_name(device)) for name in names):
        return None
    return f"the work was meant for {device} and ran on {', '.join(names)}"
