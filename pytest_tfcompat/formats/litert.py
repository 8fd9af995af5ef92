"""Runs a `.tflite` file as an app does: with the default delegates, and with its integers scaled.

The interpreter is LiteRT's if that is installed, and else TensorFlow's.
"""

from __future__ import annotations

import functools
import importlib
from typing import Any, Callable, Dict, Iterable, NamedTuple

import numpy as np
import tensorflow as tf

from ..compare.interface import UNNAMED, Signature, Tensor
from ..subjects import signature_keys
from ..subjects.flat import Interface, numbered
from ..subjects.kinds.converted import FlatModel, RuntimeState
from . import flat_files, switches, tflite_ops
from .built_in import CannotCheck

#: What an interpreter says about one tensor, such as its index, dtype, shape and quantisation. It
#: is empty for a signature's tensor if the interpreter cannot describe those.
Detail = Dict[str, Any]
#: What `get_signature_runner` returns. It takes arrays as keyword arguments, and returns a dict.
SignatureRunner = Callable[..., Dict[str, np.ndarray]]


class _EntryPoint(NamedTuple):
    """A way to call a file: one of its signatures, or its main graph if it has no signature."""

    inputs: dict[str, Detail]
    outputs: dict[str, Detail]
    #: Takes and returns arrays by name. They have the file's own dtypes, and are not scaled.
    run: Callable[[dict[str, np.ndarray]], dict[str, np.ndarray]]
    #: Makes the next call the first of a new interpreter.
    start_anew: Callable[[], None]


def load(content: bytes, interface: Interface | None, key: str | None) -> FlatModel:
    """Returns a model that runs the file, and takes and returns floats where that is quantised.

    Args:
        content: The bytes of the file.
        interface: The interface that was stored with the file, or None if none was.
        key: The signature to call, if a user's own file has several.

    Raises:
        CannotCheck: No interpreter here can run the file.
    """
    if _lacks_select_ops(content):
        raise CannotCheck("it needs select TensorFlow ops, and no interpreter here runs them")
    interpreter = _interpreter(content)
    if not hasattr(interpreter, "get_signature_list"):
        raise CannotCheck(f"TensorFlow {tf.__version__} cannot call a TFLite model by signature")

    keys = list(interpreter.get_signature_list())
    if keys:
        key = signature_keys.choose(keys, None if interface else key)
        entry_point = _signature_entry_point(content, interpreter, key)
    else:
        entry_point = _main_graph_entry_point(content, interpreter)

    model = _scaling_model(entry_point, _interface_to_call(entry_point, interface, bool(keys)))
    if len(keys) <= 1:
        model.by_position = _by_position(entry_point.inputs, interpreter.get_input_details())
    if interface is None:
        model.method = key if keys else None
        model.is_quantised = _is_quantised(interpreter)
        model.interface = _describe(content, interpreter)
        model.open_signature = functools.partial(load, content, None)
        model.writes = tflite_ops.written_file(content, model.method)
        if tflite_ops.has_state(content):
            model.state = RuntimeState(entry_point.start_anew)
    return model


def _interpreter(content: bytes) -> tf.lite.Interpreter:
    """Makes a new interpreter. It has the default delegates, unless an experiment has them off."""
    has_litert = tflite_ops.has_litert()
    module = importlib.import_module("ai_edge_litert.interpreter") if has_litert else tf.lite
    if not switches.is_off(switches.OPTIMISATION):
        return module.Interpreter(model_content=content)
    resolver_types = module.OpResolverType if has_litert else tf.lite.experimental.OpResolverType
    resolver = resolver_types.BUILTIN_WITHOUT_DEFAULT_DELEGATES
    return module.Interpreter(model_content=content, experimental_op_resolver_type=resolver)


def _lacks_select_ops(content: bytes) -> bool:
    """Whether the file needs select TensorFlow ops ("Flex" ops) that the interpreter lacks."""
    if b"Flex" not in content:
        return False
    # Use a throwaway interpreter: it sizes free axes as 1, which can fail for a sound model.
    try:
        _interpreter(content).allocate_tensors()
    except RuntimeError as error:
        return "Select TensorFlow op" in str(error)
    return False


def _signature_entry_point(
    content: bytes, interpreter: tf.lite.Interpreter, key: str
) -> _EntryPoint:
    """Calls a signature by its names, since the converter does not keep the order of tensors.

    `interpreter` only describes the signature. The first call makes another one to run it.
    """
    signatures = interpreter.get_signature_list()
    describing_runner = interpreter.get_signature_runner(key)
    inputs = _details_by_name(describing_runner, "get_input_details", signatures[key]["inputs"])
    outputs = _details_by_name(describing_runner, "get_output_details", signatures[key]["outputs"])
    runner: SignatureRunner | None = None

    def start_anew() -> None:
        nonlocal runner
        runner = None

    def run(arrays: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        nonlocal runner
        if runner is None:
            shapes_by_index = {}
            if len(signatures) == 1:
                shapes_by_index = _shapes_by_index(inputs, arrays)
            runner = _new_runner(content, key, shapes_by_index)
        return runner(**arrays)

    return _EntryPoint(inputs, outputs, run, start_anew)


def _details_by_name(
    runner: SignatureRunner, getter_name: str, names: Iterable[str]
) -> dict[str, Detail]:
    """Describes a signature's inputs or outputs. Each detail is empty if the getter is missing."""
    details = {}
    if hasattr(runner, getter_name):
        details = getattr(runner, getter_name)()
    return {name: details.get(name, {}) for name in names}


def _shapes_by_index(
    inputs: dict[str, Detail], arrays: dict[str, np.ndarray]
) -> dict[int, tuple[int, ...]]:
    """Returns the shape of each array under the index of its tensor, where that index is known."""
    shapes = {}
    for name, array in arrays.items():
        if inputs[name]:
            shapes[inputs[name]["index"]] = array.shape
    return shapes


def _new_runner(
    content: bytes, key: str, shapes_by_index: dict[int, tuple[int, ...]]
) -> SignatureRunner:
    """Returns the signature's runner from a new interpreter, whose inputs have these shapes."""
    interpreter = _interpreter(content)
    for index, shape in shapes_by_index.items():
        interpreter.resize_tensor_input(index, shape)
    try:
        # Older interpreters apply the default delegates only if this precedes making the runner.
        interpreter.allocate_tensors()
    except RuntimeError:
        # Allocating can fail because the free axes of another signature are sized 1, so go on
        # without it. An error with any other cause comes again when the runner is called.
        interpreter = _interpreter(content)
    return interpreter.get_signature_runner(key)


def _main_graph_entry_point(content: bytes, interpreter: tf.lite.Interpreter) -> _EntryPoint:
    """Calls a user's own file that has no signature, by the indices of its tensors."""
    inputs = _named(interpreter.get_input_details(), "input")
    outputs = _named(interpreter.get_output_details(), "output")
    allocated_shapes: list[tuple[int, ...]] | None = None

    def start_anew() -> None:
        nonlocal interpreter, allocated_shapes
        interpreter, allocated_shapes = _interpreter(content), None

    def run(arrays: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        nonlocal allocated_shapes
        shapes = [array.shape for array in arrays.values()]
        if shapes != allocated_shapes:
            allocated_shapes = None
            for name, array in arrays.items():
                interpreter.resize_tensor_input(inputs[name]["index"], array.shape)
            interpreter.allocate_tensors()
            allocated_shapes = shapes
        for name, array in arrays.items():
            interpreter.set_tensor(inputs[name]["index"], array)
        interpreter.invoke()
        return {name: interpreter.get_tensor(detail["index"]) for name, detail in outputs.items()}

    return _EntryPoint(inputs, outputs, run, start_anew)


def _named(details: list[Detail], stem: str) -> dict[str, Detail]:
    """Files tensors under their names, or numbers them all if a name is blank or repeated."""
    by_name = {detail["name"]: detail for detail in details if detail["name"]}
    if len(by_name) == len(details):
        return by_name
    return numbered(stem, details)


def _interface_to_call(
    entry_point: _EntryPoint, stored: Interface | None, has_signatures: bool
) -> Interface:
    """Returns the names under which the entry point is called, and the layout of its outputs."""
    if stored is None:
        return flat_files.default_interface(entry_point.inputs, entry_point.outputs)
    if has_signatures:
        return stored
    # The stored names are those of a signature, so only the stored layout applies.
    return Interface(list(entry_point.inputs), list(entry_point.outputs), stored.layout)


def _scaling_model(entry_point: _EntryPoint, interface: Interface) -> FlatModel:
    """Wraps the entry point in a model that quantises its inputs and dequantises its outputs."""
    inputs, outputs = entry_point.inputs, entry_point.outputs

    def run_scaled(arrays: list[np.ndarray]) -> list[np.ndarray]:
        feeds = {}
        for name, array in zip(interface.inputs, arrays):
            if name in inputs:
                feeds[name] = _to_file_dtype(inputs[name], array)
        if switches.is_off(switches.STATE):
            entry_point.start_anew()
        results = entry_point.run(feeds)
        return [_dequantise(outputs[name], results[name]) for name in interface.outputs]

    specs = {name: _input_spec(inputs.get(name)) for name in interface.inputs}
    model = FlatModel(run_scaled, specs, interface)
    model.keeps_order = False
    for name, detail in inputs.items():
        model.to_floats[name] = functools.partial(_dequantise, detail)
        scale, zero_point = _scale_and_zero_point(detail)
        if scale:
            limits = np.iinfo(detail["dtype"])
            lowest, highest = int(limits.min) - zero_point, int(limits.max) - zero_point
            model.ranges[name] = (lowest * scale, highest * scale)
    return model


def _by_position(by_name: dict[str, Detail], listed: list[Detail]) -> list[str] | None:
    """Returns the names in the interpreter's order, or None if a listed tensor has none."""
    unlisted = dict(by_name)
    names = []
    for detail in listed:
        of_index = [name for name in unlisted if unlisted[name].get("index") == detail["index"]]
        if not of_index:
            return None
        names.append(of_index[0])
        del unlisted[of_index[0]]
    return names


def _describe(content: bytes, interpreter: tf.lite.Interpreter) -> dict[str, Signature]:
    """Returns what the file declares: for each signature, and to clients that go by index."""
    main_graph = _main_graph_entry_point(content, interpreter)
    described = {UNNAMED: _as_signature(main_graph.inputs, main_graph.outputs, is_ordered=True)}
    keys = list(interpreter.get_signature_list())
    for key in keys:
        inputs, outputs, _, _ = _signature_entry_point(content, interpreter, key)
        input_order = _by_position(inputs, interpreter.get_input_details())
        output_order = _by_position(outputs, interpreter.get_output_details())
        # Only a file's sole signature is its main graph, which clients also reach by index.
        if len(keys) == 1 and input_order and output_order:
            inputs = {name: inputs[name] for name in input_order}
            outputs = {name: outputs[name] for name in output_order}
            described[key] = _as_signature(inputs, outputs, is_ordered=True)
        else:
            described[key] = _as_signature(inputs, outputs, is_ordered=False)
    return described


def _as_signature(
    inputs: dict[str, Detail], outputs: dict[str, Detail], is_ordered: bool
) -> Signature:
    return Signature(
        {name: _as_tensor(detail) for name, detail in inputs.items()},
        {name: _as_tensor(detail) for name, detail in outputs.items()},
        is_ordered=is_ordered,
    )


def _as_tensor(detail: Detail) -> Tensor:
    if not detail:
        return Tensor("unknown", None)
    dtype = np.dtype(detail["dtype"]).name
    return Tensor(dtype, tuple(_declared_shape(detail)), *_scale_and_zero_point(detail))


def _declared_shape(detail: Detail) -> list[int | None]:
    return [None if size < 0 else int(size) for size in detail["shape_signature"]]


def _is_quantised(interpreter: tf.lite.Interpreter) -> bool:
    """Whether any tensor in the file is float16, or has a quantisation scale."""
    for detail in interpreter.get_tensor_details():
        if detail["dtype"] == np.float16 or len(detail["quantization_parameters"]["scales"]):
            return True
    return False


def _scale_and_zero_point(detail: Detail) -> tuple[float, int]:
    """Returns a tensor's quantisation. The scale is zero unless it holds quantised integers."""
    scale, zero_point = detail.get("quantization", (0.0, 0))
    if scale and np.dtype(detail["dtype"]).kind in "iu":
        return scale, zero_point
    return 0.0, 0


def _to_file_dtype(detail: Detail, array: np.ndarray) -> np.ndarray:
    """Quantises floats for a quantised input, and turns an array of strings into one of bytes."""
    scale, zero_point = _scale_and_zero_point(detail)
    if scale and array.dtype.kind == "f":
        limits = np.iinfo(detail["dtype"])
        steps = np.clip(np.round(array / scale) + zero_point, limits.min, limits.max)
        return np.asarray(steps).astype(detail["dtype"])
    if array.dtype == object:
        return array.astype(bytes)
    return array


def _dequantise(detail: Detail, array: np.ndarray) -> np.ndarray:
    """Turns a quantised tensor's integers into floats. Any other array is returned as it is."""
    scale, zero_point = _scale_and_zero_point(detail)
    if not scale or array.dtype != detail["dtype"]:
        return array
    return np.asarray((array.astype(np.float32) - zero_point) * scale, np.float32)


def _input_spec(detail: Detail | None) -> tf.TensorSpec:
    """Returns what a caller must pass for an input, which is float32 if the input is quantised."""
    if not detail:
        return tf.TensorSpec(None)
    shape = _declared_shape(detail)
    scale, _ = _scale_and_zero_point(detail)
    if scale:
        return tf.TensorSpec(shape, tf.float32)
    return tf.TensorSpec(shape, detail["dtype"])
