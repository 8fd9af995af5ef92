"""The `onnx` format: converted by tf2onnx, and run by ONNX Runtime.

tf2onnx first freezes a model and then converts the frozen graph, and the conversion can crash. So
`_save_with` stops it between the two steps, and a child process does the second in `_convert`.
"""

from __future__ import annotations

import contextlib
import importlib.util
import json
import re
import sys
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any, Iterator
from unittest import mock

import numpy as np
import tensorflow as tf
from google.protobuf.message import DecodeError

from .. import internals
from ..bundle.plan import Route
from ..compare.interface import UNNAMED, Signature, Tensor
from ..errors import blame
from ..results import SetupError
from ..subjects.base import Subject
from ..subjects.flat import Interface
from ..subjects.kinds.converted import FlatModel
from ..subjects.kinds.keras_model import KerasModel
from ..subjects.original import Original
from . import flat_files, scripting, switches
from .base import FormatFacts, OtherOption
from .built_in import BuiltIn, CannotCheck, Loading, Saved, Saving, parse_route, why_not_exportable
from .scripting import Scripting

if TYPE_CHECKING:
    from google.protobuf.message import Message
    from onnxruntime import InferenceSession, NodeArg

_INSTALL = 'pip install "pytest-tfcompat[onnx]"'
#: The key "location" of a tensor's external data, as protobuf encodes it.
_LOCATION_KEY = b"\n\x08location"
#: The files that saving leaves for `_convert`: the frozen graph, and the arguments for tf2onnx.
_FROZEN_GRAPH_FILE = "source.pb"
_ARGUMENTS_FILE = "source.json"
#: The newest opset that tf2onnx 1.16 and 1.17 write.
_NEWEST_OPSET = 18
#: TensorFlow's names for the dtypes that ONNX names differently.
_TENSORFLOW_DTYPES = {"float": "float32", "double": "float64"}


class ONNX(BuiltIn):
    """An `.onnx` file, which ONNX Runtime runs on the CPU. It needs the extra `onnx`.

    Args:
        opset: The ONNX opset to convert to. Default: that of tf2onnx.
        route: `"export"` converts with Keras 3's own `model.export`. `"default"` or `None`
            converts with tf2onnx's `from_function`.
    """

    name = "onnx"

    def __init__(self, *, opset: int | None = None, route: str | None = None) -> None:
        self.opset = opset
        self.route = parse_route(route, "ONNX")

    @property
    def facts(self) -> FormatFacts:  # type: ignore[override]
        return FormatFacts(
            title="ONNX file",
            file="model.onnx",
            loads_code=False,
            optimiser="ONNX Runtime's graph optimiser",
            without_optimiser="set the session's graph_optimization_level to ORT_DISABLE_ALL",
            cpu_only=True,
            converts=True,
            renames=self.route == "export",
            copies=60,
        )

    def _save_with(self, saving: Saving, folder: Path) -> Saved:
        convert = _import_extra("tf2onnx.convert")
        original = saving.original
        with _conversion_postponed(convert, folder) as arguments:
            if self.route == "export":
                self._freeze_through_export(original, folder)
                return Saved()
            if original.subject.in_graph_mode:
                interface = self._freeze_session(convert, original)
            else:
                interface = self._freeze_function(convert, original, arguments)
        flat_files.write_interface(folder, interface)
        return Saved()

    def _freeze_through_export(self, original: Original, folder: Path) -> None:
        # `_inapplicable` has made sure that this is a `KerasModel`.
        subject: Any = original.subject
        model = subject.exportable(original.inputs, original.signature)
        # Keras exports a model to ONNX only if it has been called, as any trained one has.
        KerasModel(model).call(original.inputs)
        original.start.restore_contents()
        keywords = {}
        if self.opset is not None:
            keywords["opset_version"] = self.opset
        blame.call(model.export, str(folder / self.facts.file), format="onnx", **keywords)

    def _freeze_session(self, convert: ModuleType, original: Original) -> Interface:
        graph_def, interface = original.flattened().frozen()
        convert.from_graph_def(
            graph_def,
            input_names=interface.inputs,
            output_names=interface.outputs,
            opset=self.opset,
        )
        return interface

    def _freeze_function(
        self, convert: ModuleType, original: Original, arguments: dict[str, Any]
    ) -> Interface:
        """`arguments` is the dict of `_conversion_postponed`, which `from_function` fills here."""
        trace = original.flattened()
        with original.subject.stand_ins.active():
            convert.from_function(trace.function, trace.specs, opset=self.opset)
        new_names = arguments["tensors_to_rename"]
        inputs = [spec.name for spec in trace.specs]
        outputs = [new_names.get(name, name) for name in arguments["output_names"]]
        return Interface(inputs, outputs, trace.layout)

    def _convert(self, folder: Path) -> None:
        graph_file = folder / _FROZEN_GRAPH_FILE
        arguments_file = folder / _ARGUMENTS_FILE
        if not graph_file.exists():
            return  # A project's subclass has converted the graph while saving.
        convert_frozen_graph = internals.ONNX_CONVERSION.get(_import_extra("tf2onnx.convert"))
        arguments = json.loads(arguments_file.read_bytes())
        arguments["output_path"] = str(folder / self.facts.file)
        graph_def = tf.compat.v1.GraphDef.FromString(graph_file.read_bytes())
        blame.call(convert_frozen_graph, graph_def, **arguments)
        graph_file.unlink()
        arguments_file.unlink()

    def _load_with(self, loading: Loading, folder: Path) -> FlatModel:
        session = _open_session(folder / self.facts.file)
        input_specs = {argument.name: _input_spec(argument) for argument in session.get_inputs()}
        output_names = [argument.name for argument in session.get_outputs()]
        by_class = [output.name for output in session.get_outputs() if "map(" in output.type]
        all_names = [*output_names, *(f"{name}_classes" for name in by_class)]
        stored_interface = flat_files.read_interface(folder)
        interface = stored_interface or flat_files.default_interface(input_specs, all_names)

        def run(arrays: list[np.ndarray]) -> list[np.ndarray]:
            feeds = {}
            for name, array in zip(interface.inputs, arrays):
                if name in input_specs:
                    feeds[name] = _decode_strings(array)
            outputs = dict(zip(output_names, session.run(output_names, feeds)))
            for name in by_class:
                outputs[name], outputs[f"{name}_classes"] = _scores_and_classes(outputs[name])
            return [outputs[name] for name in interface.outputs]

        specs = {name: input_specs.get(name, tf.TensorSpec(None)) for name in interface.inputs}
        model = FlatModel(run, specs, interface)
        inputs, outputs = _describe(session.get_inputs()), _describe(session.get_outputs())
        model.interface = {UNNAMED: Signature(inputs, outputs, is_ordered=True)}
        model.likely_shapes = dict.fromkeys(_scalar_inputs(folder / self.facts.file, inputs), ())
        return model

    def _script(self, script: Scripting) -> Route:
        file = scripting.path(self.facts.file)
        if self.route == "export":
            opset = script.keywords(opset_version=self.opset)
            save = [f'model.export({file}, format="onnx"{opset})']
        else:
            arguments = f"function, specs, output_path={file}{script.keywords(opset=self.opset)}"
            save = [*script.flat_function(), f"tf2onnx.convert.from_function({arguments})"]
        load = [
            f"session = onnxruntime.InferenceSession({file})",
            "names = [argument.name for argument in session.get_inputs()]",
        ]
        call = "session.run(None, dict(zip(names, arrays(batch))))"
        return Route(save, load, call, ["import onnxruntime", "import tf2onnx"])

    def _other_options(self, subject: Subject, saving_failed: bool) -> Iterator[OtherOption]:
        if (self.opset or 0) < _NEWEST_OPSET:
            yield self._other_option("opset", _NEWEST_OPSET)

    def _missing_extra(self) -> str | None:
        packages = ("tf2onnx", "onnxruntime")
        missing = [package for package in packages if not importlib.util.find_spec(package)]
        if missing:
            return f"it needs {' and '.join(missing)}: {_INSTALL}"
        return None

    def _engine(self) -> str | None:
        runtime = sys.modules.get("onnxruntime")
        return f"ONNX Runtime {runtime.__version__}" if runtime else None

    def _inapplicable(self, subject: Subject) -> str | None:
        if self.route:
            reason = why_not_exportable(subject, "onnx")
            if reason:
                return reason
        return super()._inapplicable(subject)

    def _companions(self, file: Path) -> list[str]:
        """Returns the files of the model's external data.

        A model of over 2 GB must keep its weights in such files, and any model may.
        """
        content = file.read_bytes()
        if _LOCATION_KEY not in content:
            return []
        onnx = _import_extra("onnx")
        try:
            model = onnx.ModelProto.FromString(content)
        except DecodeError:
            return []  # Loading the file gives the better error.
        return sorted(set(_external_data_files(model)))


@contextlib.contextmanager
def _conversion_postponed(convert: ModuleType, folder: Path) -> Iterator[dict[str, Any]]:
    """Makes tf2onnx write its frozen graph and its arguments into `folder` instead of converting.

    `convert` is the module `tf2onnx.convert`. The block gets a dict, which holds those arguments
    once tf2onnx has been called.
    """
    arguments: dict[str, Any] = {}

    def write_down(frozen_graph: tf.compat.v1.GraphDef, **kwargs: Any) -> tuple[None, None]:
        arguments.update(kwargs, name=tf.compat.as_str(kwargs["name"]), output_path=None)
        (folder / _FROZEN_GRAPH_FILE).write_bytes(blame.call(frozen_graph.SerializeToString))
        (folder / _ARGUMENTS_FILE).write_text(json.dumps(arguments), encoding="utf-8")
        return None, None  # The callers in tf2onnx unpack two results.

    with mock.patch.object(convert, internals.ONNX_CONVERSION.names[0], write_down):
        yield arguments


def _open_session(file: Path) -> InferenceSession:
    runtime = _import_extra("onnxruntime")
    options = runtime.SessionOptions()
    if switches.is_off(switches.OPTIMISATION):
        options.graph_optimization_level = runtime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return runtime.InferenceSession(str(file), options, providers=["CPUExecutionProvider"])


def _external_data_files(message: Message) -> Iterator[str]:
    """Yields the file of each tensor in an ONNX message that has external data.

    Tensors also sit in attributes, subgraphs and functions, so the whole message is searched.
    """
    if hasattr(message, "external_data"):
        for entry in message.external_data:
            if entry.key == "location":
                yield entry.value
        return
    for field, value in message.ListFields():
        if not field.message_type:
            continue
        is_repeated = not hasattr(value, "ListFields")
        children = value if is_repeated else [value]
        for child in children:
            yield from _external_data_files(child)


def _import_extra(module: str) -> ModuleType:
    """Imports a module. A broken installation raises a `SetupError`: the model is not at fault."""
    try:
        return importlib.import_module(module)
    except (ImportError, AttributeError) as error:
        raise SetupError(f"cannot import {module} ({error}): {_INSTALL}") from None


def _scores_and_classes(rows: list[dict[Any, float]]) -> tuple[np.ndarray, np.ndarray]:
    """A classifier may give a dict of scores by class for each row. Those become its columns."""
    scores = [[row[key] for key in sorted(row)] for row in rows]
    return np.array(scores, np.float32), np.array([sorted(row) for row in rows])


def _decode_strings(array: np.ndarray) -> np.ndarray:
    """Turns an array of bytes into one of `str`, since ONNX Runtime would use their `repr`."""
    if array.dtype != object:
        return array
    decode = np.vectorize(bytes.decode, otypes=[object])
    return blame.call(decode, array)


def _scalar_inputs(file: Path, inputs: dict[str, Tensor]) -> list[str]:
    """Tells which of the inputs without axes are scalars, and not of an unknown rank."""
    if all(tensor.shape for tensor in inputs.values()):
        return []
    if not importlib.util.find_spec("onnx"):
        return list(inputs)
    graph = _import_extra("onnx").load(str(file), load_external_data=False).graph
    return [value.name for value in graph.input if value.type.tensor_type.HasField("shape")]


def _describe(arguments: list[NodeArg]) -> dict[str, Tensor]:
    return {argument.name: _as_tensor(argument) for argument in arguments}


def _as_tensor(argument: NodeArg) -> Tensor:
    # ONNX Runtime gives a type as in "tensor(float)", and a free axis as something that is no int.
    dtype = re.sub(r"^tensor\((\w+)\)$", r"\1", argument.type)
    shape = tuple(size if isinstance(size, int) else None for size in argument.shape)
    # It gives an unknown rank as it gives a scalar's, without axes.
    return Tensor(_TENSORFLOW_DTYPES.get(dtype, dtype), shape or None)


def _input_spec(argument: NodeArg) -> tf.TensorSpec:
    tensor = _as_tensor(argument)
    if not argument.type.startswith("tensor("):
        raise CannotCheck(f"its input {argument.name} is a {tensor.dtype}, and no tensor")
    return tf.TensorSpec(tensor.shape, tensor.dtype)
