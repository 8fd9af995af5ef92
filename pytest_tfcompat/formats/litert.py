"""Runs a `.tflite` file as an app does: with the default delegates, and its integers scaled.

LiteRT is used where it is installed, and else TensorFlow's interpreter.
"""

from __future__ import annotations

import functools
import importlib
import importlib.util
from typing import Any, Callable, Dict

import numpy as np
import tensorflow as tf

from ..results import UsageError
from ..subjects.flat import Interface
from ..subjects.kinds.converted import FlatModel
from . import flat_files, switches
from .built_in import CannotCheck

#: What the interpreter says of one tensor.
Detail = Dict[str, Any]
#: Arrays by name, in and out.
Run = Callable[[Dict[str, np.ndarray]], Dict[str, np.ndarray]]


def load(content: bytes, interface: Interface | None, key: str | None) -> FlatModel:
    """`interface` is the one that was stored with the file. `key` chooses among signatures."""
    if _lacks_select_ops(content):
        raise CannotCheck("it needs select TensorFlow ops, and no interpreter here runs them")
    interpreter = _interpreter(content)
    if not hasattr(interpreter, "get_signature_list"):
        raise CannotCheck(f"TensorFlow {tf.__version__} cannot call a TFLite model by signature")
    keys = list(interpreter.get_signature_list())
    if keys:
        key = _choose(keys, None if interface else key)
        taken, returned, run = _by_signature(content, interpreter, key)
    else:
        taken, returned, run = _by_index(interpreter)
    names = flat_files.by_name(taken, returned)
    if interface:
        names = interface if keys else Interface(names.inputs, names.outputs, interface.layout)

    def run_scaled(values: list[np.ndarray]) -> list[Any]:
        given = (pair for pair in zip(names.inputs, values) if pair[0] in taken)
        results = run({name: _as_stored(taken[name], one) for name, one in given})
        return [_as_floats(returned[name], results[name]) for name in names.outputs]

    model = FlatModel(run_scaled, {one: _spec(taken.get(one)) for one in names.inputs}, names)
    model.keeps_order, model.signature_keys = False, keys
    model.to_floats = {name: functools.partial(_as_floats, one) for name, one in taken.items()}
    model.is_quantised = interface is None and _is_quantised(interpreter)
    by_index = {detail.get("index"): name for name, detail in taken.items()}
    listed = [by_index.get(detail["index"]) for detail in interpreter.get_input_details()]
    model.by_position = None if len(keys) > 1 or None in listed else list(map(str, listed))
    return model


def _interpreter(content: bytes) -> Any:
    has_litert = importlib.util.find_spec("ai_edge_litert")
    module = importlib.import_module("ai_edge_litert.interpreter") if has_litert else tf.lite
    if not switches.is_off(switches.OPTIMISATION):
        return module.Interpreter(model_content=content)
    plain = (module if has_litert else tf.lite.experimental).OpResolverType
    without = plain.BUILTIN_WITHOUT_DEFAULT_DELEGATES
    return module.Interpreter(model_content=content, experimental_op_resolver_type=without)


def _choose(keys: list[str], key: str | None) -> str:
    if key in keys:
        return str(key)
    if key is not None and len(keys) > 1:
        raise UsageError(f"method={key!r}: the file's signatures are {', '.join(keys)}")
    return "serving_default" if "serving_default" in keys else keys[0]


def _by_signature(
    content: bytes, described: Any, key: str
) -> tuple[dict[str, Detail], dict[str, Detail], Run]:
    """By name, since the converter does not keep the order of inputs and outputs."""
    signatures, runner = described.get_signature_list(), described.get_signature_runner(key)
    sides = []
    for side in ("input", "output"):
        details: Any = getattr(runner, f"get_{side}_details", dict)()
        sides.append({name: details.get(name, {}) for name in signatures[key][f"{side}s"]})
    taken, returned = sides
    runners: list[Any] = []

    def run(values: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        if switches.is_off(switches.STATE):
            runners.clear()
        if not runners:
            # Older interpreters apply the default delegates only if this comes before the runner.
            interpreter = _interpreter(content)
            for name, value in values.items() if len(signatures) == 1 else ():
                if taken[name]:
                    interpreter.resize_tensor_input(taken[name]["index"], value.shape)
            try:
                interpreter.allocate_tensors()
            except RuntimeError:
                # Another signature's free axes, sized 1, can cause this. If not, it recurs below.
                interpreter = _interpreter(content)
            runners.append(interpreter.get_signature_runner(key))
        return runners[0](**values)

    return taken, returned, run


def _by_index(interpreter: Any) -> tuple[dict[str, Detail], dict[str, Detail], Run]:
    """For a user's own file that has no signature."""
    taken = {detail["name"]: detail for detail in interpreter.get_input_details()}
    returned = {detail["name"]: detail for detail in interpreter.get_output_details()}

    def run(values: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        for name, value in values.items():
            interpreter.resize_tensor_input(taken[name]["index"], value.shape)
        interpreter.allocate_tensors()
        for name, value in values.items():
            interpreter.set_tensor(taken[name]["index"], value)
        interpreter.invoke()
        return {name: interpreter.get_tensor(one["index"]) for name, one in returned.items()}

    return taken, returned, run


def _lacks_select_ops(content: bytes) -> bool:
    if b"Flex" not in content:
        return False
    # Use a throwaway interpreter: it sizes free axes as 1, which can fail for a sound model.
    try:
        _interpreter(content).allocate_tensors()
    except RuntimeError as error:
        return "Select TensorFlow op" in str(error)
    return False


def _is_quantised(interpreter: Any) -> bool:
    return any(
        detail["dtype"] == np.float16 or len(detail["quantization_parameters"]["scales"])
        for detail in interpreter.get_tensor_details()
    )


def _scale(detail: Detail) -> tuple[float, int]:
    """A scale of zero marks a tensor that is not quantised."""
    scale, zero = detail.get("quantization", (0.0, 0))
    return (scale, zero) if scale and np.dtype(detail["dtype"]).kind in "iu" else (0.0, 0)


def _as_stored(detail: Detail, value: np.ndarray) -> np.ndarray:
    scale, zero = _scale(detail)
    if scale and value.dtype.kind == "f":
        limits = np.iinfo(detail["dtype"])
        steps = np.clip(np.round(value / scale) + zero, limits.min, limits.max)
        return np.asarray(steps).astype(detail["dtype"])
    return value.astype(bytes) if value.dtype == object else value


def _as_floats(detail: Detail, value: np.ndarray) -> np.ndarray:
    scale, zero = _scale(detail)
    if not scale or value.dtype != detail["dtype"]:
        return value
    return np.asarray((value.astype(np.float32) - zero) * scale, np.float32)


def _spec(detail: Detail | None) -> Any:
    if not detail:
        return tf.TensorSpec(None)
    shape = [None if size < 0 else size for size in detail["shape_signature"]]
    return tf.TensorSpec(shape, tf.float32 if _scale(detail)[0] else detail["dtype"])
