"""Places work on a device, and checks that it ran there."""

from __future__ import annotations

import contextlib
import contextvars
import os
from typing import Any, Iterable, Iterator, Sequence

import tensorflow as tf

from .. import internals, options, versions
from ..options import is_gpu
from ..results import UsageError
from . import backends, tracing

_config = tf.config.experimental
#: Whether the work must run on the device of the enclosing `placed_on`.
_device_is_required = contextvars.ContextVar("device_is_required", default=False)
#: Ops that only move or hold values. Their device says nothing about where the work is done.
_PLUMBING_OPS = {
    "Const",
    "Identity",
    "NoOp",
    "PartitionedCall",
    "Placeholder",
    "ReadVariableOp",
    "StatefulPartitionedCall",
    "VarHandleOp",
    "VariableV2",
}


def has_gpu() -> bool:
    """Whether TensorFlow sees a GPU.

    If so, any check may use it, since Keras picks cuDNN and XLA whatever the device scope says.
    """
    return bool(_config.get_visible_devices("GPU"))


def visible_gpus() -> str | None:
    """Returns a value for `CUDA_VISIBLE_DEVICES`, if `set_visible_devices` has hidden some GPUs."""
    physical = _config.list_physical_devices("GPU")
    visible_indices = [physical.index(gpu) for gpu in _config.get_visible_devices("GPU")]
    return narrowed(os.environ.get("CUDA_VISIBLE_DEVICES"), len(physical), visible_indices)


def narrowed(listed: str | None, count: int, places: list[int]) -> str | None:
    """Narrows `listed`, the value of `CUDA_VISIBLE_DEVICES`, to the GPUs at the indices `places`.

    TensorFlow numbers its `count` GPUs in the order in which that variable lists them. Returns
    None if `places` has all of them, in that order.
    """
    if places == list(range(count)):
        return None
    if listed:
        names = [name.strip() for name in listed.split(",")]
    else:
        names = [str(index) for index in range(count)]
    return ",".join(names[place] for place in places) or "-1"


def may_use_gpu() -> bool:
    """Whether TensorFlow, or Keras's other backend, has a GPU."""
    return has_gpu() or backends.has_accelerator()


def device_of_variables(variable_devices: Iterable[str]) -> str:
    """Returns the device that holds all the variables, or else the one TensorFlow would choose."""
    names = set()
    for device in set(variable_devices):
        spec = tf.DeviceSpec.from_string(device)
        names.add(f"{spec.device_type}:{spec.device_index or 0}")
    if len(names) == 1:
        (name,) = names
        if name.startswith(("CPU:", "GPU:")):
            return options.device(name)
    return "gpu" if has_gpu() else "cpu"


def full_name(device: str) -> str:
    """Turns a device as users write it, such as `gpu:1`, into TensorFlow's `/device:GPU:1`."""
    device_type, _, index = device.partition(":")
    return f"/device:{device_type.upper()}:{index or 0}"


def why_unavailable(device: str) -> str | None:
    """Returns the reason why a GPU cannot be used here, or None if the device exists.

    Raises `UsageError` for a CPU that does not exist.
    """
    if device == "cpu":
        return None
    if is_gpu(device):
        _enable_memory_growth()
    names = [logical.name for logical in _config.list_logical_devices()]
    if _includes(names, device):
        return None
    if device == "gpu":
        return "no GPU is available"
    if is_gpu(device):
        return f"there is no {device}"
    raise UsageError(f"there is no device {device}; TensorFlow has {', '.join(names)}")


def _enable_memory_growth() -> None:
    """Without memory growth this process takes the whole GPU, and the fresh process gets none."""
    with contextlib.suppress(RuntimeError, ValueError):
        for gpu in _config.list_physical_devices("GPU"):
            _config.set_memory_growth(gpu, True)


def _includes(full_names: list[str], device: str) -> bool:
    return any(name.endswith(full_name(device)) for name in full_names)


def provide_cpus(count: int) -> None:
    """Splits a fresh process's CPU into `count` logical devices, unless the project's code has."""
    if count <= 1:
        return
    (cpu,) = _config.list_physical_devices("CPU")
    existing = _config.get_virtual_device_configuration(cpu) or ()
    if len(existing) < count:
        logical_devices = [_config.VirtualDeviceConfiguration()] * count
        _config.set_virtual_device_configuration(cpu, logical_devices)


@contextlib.contextmanager
def placed_on(device: str, is_named: bool = True) -> Iterator[None]:
    """Runs the block on a device, in full float32 precision.

    `is_named` says that the device was asked for by name. Unless it is the default CPU,
    `noting_ops` then records where the ops run.
    """
    with contextlib.ExitStack() as stack:
        token = _device_is_required.set(is_named and device != "cpu")
        stack.callback(_device_is_required.reset, token)
        if tf.executing_eagerly() and (device != "cpu" or has_gpu()):
            stack.enter_context(tf.device(full_name(device)))
        if has_gpu() and hasattr(_config, "enable_tensor_float_32_execution"):
            # TensorFloat-32 keeps 10 bits, which no float32 tolerance could allow for.
            was_enabled = _config.tensor_float_32_execution_enabled()
            stack.callback(_config.enable_tensor_float_32_execution, was_enabled)
            _config.enable_tensor_float_32_execution(False)
            if was_enabled:
                stack.enter_context(tracing.compiling_anew())
        stack.enter_context(backends.full_precision())
        yield


def used_by_tensors(values: Iterable[object]) -> set[str]:
    """Returns the devices on which the eager tensors among these values were computed."""
    devices = set()
    for value in values:
        # For the output of a `tf.function`, `.device` would only echo the caller's scope.
        if hasattr(value, "backing_device") and not _is_kept_on_host(value):
            devices.add(value.backing_device)
    return devices


def _is_kept_on_host(tensor: tf.Tensor) -> bool:
    """Tensors of these two dtypes live on the host, wherever they were computed."""
    return tensor.dtype in (tf.string, tf.int32)


@contextlib.contextmanager
def noting_ops(used: set[str]) -> Iterator[None]:
    """Adds to `used` the devices on which the ops of a model's first call run.

    The devices of the outputs alone can mislead, since the last op may be CPU-only. TensorFlow
    shows the ops inside a `tf.function` only the first time that the function runs on a device.
    """
    if used or not _device_is_required.get() or not versions.has_train_step():
        yield
        return

    def note_eager_op(
        op_type: str | bytes,
        inputs: object,
        attrs: object,
        outputs: Sequence[tf.Tensor] | None,
        *args: Any,
        **kwargs: Any,
    ) -> None:
        if _does_work(tf.compat.as_str(op_type)):
            used.update(used_by_tensors(outputs or ()))

    context = internals.CONTEXT.load()()
    with contextlib.ExitStack() as undo:
        internals.ADD_OP_CALLBACK.load()(note_eager_op)
        undo.callback(internals.REMOVE_OP_CALLBACK.load(), note_eager_op)
        internals.COLLECT_GRAPHS.get(context)()
        undo.callback(internals.STOP_COLLECTING.get(context))
        yield
        run_metadata = internals.COLLECTED.get(context)()
        for function_graphs in run_metadata.function_graphs:
            used.update(used_by_graphs(function_graphs.partition_graphs))


def _does_work(op_type: str) -> bool:
    return op_type not in _PLUMBING_OPS and not op_type.startswith("_")


def used_by_graphs(partitions: Iterable[tf.compat.v1.GraphDef]) -> set[str]:
    """Returns the devices on which these partition graphs compute anything."""
    devices = set()
    for graph_def in partitions:
        for node in graph_def.node:
            if _does_work(node.op):
                devices.add(node.device)
    return devices


def refuse_if_out_of_reach(error: BaseException) -> None:
    """Raises `UsageError` if the error says that XLA cannot read a variable on another device.

    The model is not at fault for that.
    """
    if "Trying to access resource" in str(error):
        raise UsageError(
            "the model's variables are on another device than the check, where XLA cannot reach"
            " them: pass a function that builds the model anew, or the model and no device"
        ) from None


def wrong_device_message(device: str | None, used: Iterable[object]) -> str | None:
    """Returns a failure message if none of the work ran on the device that was asked for."""
    names = sorted({str(name) for name in used if name})
    if device is None or device == "cpu":
        return None
    if not names or _includes(names, device):
        return None
    return f"the work was meant for {device} and ran on {', '.join(names)}"
