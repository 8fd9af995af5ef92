"""ONNX: converted by tf2onnx, run by ONNX Runtime."""

from __future__ import annotations

import contextlib
import importlib.util
import json
from pathlib import Path
from typing import Any, Iterator
from unittest import mock

import numpy as np
import tensorflow as tf
from google.protobuf.message import DecodeError

from .. import internals
from ..bundle.plan import Route
from ..errors import blame
from ..results import SetupError
from ..subjects.base import Subject
from ..subjects.flat import Interface
from ..subjects.kinds.converted import FlatModel
from ..subjects.kinds.keras_model import KerasModel
from ..subjects.original import Original
from . import flat_files, scripting, switches
from .base import FormatFacts, OtherOption
from .built_in import BuiltIn, Loading, Saved, Saving, exports_to, parse_route
from .scripting import Scripting

_INSTALL = 'pip install "pytest-tfcompat[onnx]"'
#: How protobuf writes the key of a tensor's external data.
_LOCATION_KEY = b"\n\x08location"
#: What is left for `_convert`.
_FROZEN, _ARGUMENTS = "source.pb", "source.json"
#: The newest that tf2onnx 1.16 and 1.17 write.
_NEWEST_OPSET = 18
_DTYPES = {"float": "float32", "double": "float64"}


class ONNX(BuiltIn):
    """An `.onnx` file.

    `opset` is tf2onnx's; None takes its default. `route="export"` converts with Keras 3's `export`.
    """

    name = "onnx"

    def __init__(self, *, opset: int | None = None, route: str | None = None) -> None:
        self.opset, self.route = opset, parse_route(route, "ONNX")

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
        """Only freezes the model. A child runs `_convert`, since a converter can crash."""
        convert, original = _imported("tf2onnx.convert"), saving.original
        file = str(folder / self.facts.file)
        with _conversion_put_off(convert, folder) as arguments:
            if self.route == "export":
                self._export(original, file)
                return Saved()
            graph = original.flattened()
            if original.subject.in_graph_mode:
                graph_def, interface = graph.frozen()
                names = {"input_names": interface.inputs, "output_names": interface.outputs}
                convert.from_graph_def(graph_def, **names, opset=self.opset)
            else:
                with original.subject.stand_ins.active():
                    convert.from_function(graph.function, graph.specs, opset=self.opset)
                renamed = arguments["tensors_to_rename"]
                outputs = [renamed.get(name, name) for name in arguments["output_names"]]
                interface = Interface([spec.name for spec in graph.specs], outputs, graph.layout)
        flat_files.write_interface(folder, interface)
        return Saved()

    def _export(self, original: Original, file: str) -> None:
        subject: Any = original.subject
        model = subject.exportable(original.inputs, original.signature)
        # Keras exports to ONNX only a model that was called, as any trained one has been.
        KerasModel(model).call(original.inputs)
        original.start.restore_contents()
        opset = {} if self.opset is None else {"opset_version": self.opset}
        blame.call(model.export, file, format="onnx", **opset)

    def _convert(self, folder: Path) -> None:
        graph, stored = folder / _FROZEN, folder / _ARGUMENTS
        if not graph.exists():
            return  # A project's subclass has converted it while saving.
        convert = internals.ONNX_CONVERSION.get(_imported("tf2onnx.convert"))
        arguments = {
            **json.loads(stored.read_bytes()),
            "output_path": str(folder / self.facts.file),
        }
        blame.call(convert, tf.compat.v1.GraphDef.FromString(graph.read_bytes()), **arguments)
        graph.unlink()
        stored.unlink()

    def _load_with(self, loading: Loading, folder: Path) -> Any:
        runtime, file = _imported("onnxruntime"), str(folder / self.facts.file)
        options = runtime.SessionOptions()
        if switches.is_off(switches.OPTIMISATION):
            options.graph_optimization_level = runtime.GraphOptimizationLevel.ORT_DISABLE_ALL
        session = runtime.InferenceSession(file, options, providers=["CPUExecutionProvider"])
        taken = {one.name: _spec(one) for one in session.get_inputs()}
        returned = [one.name for one in session.get_outputs()]
        interface = flat_files.read_interface(folder) or flat_files.by_name(taken, returned)

        def run(values: list[np.ndarray]) -> list[Any]:
            given = zip(interface.inputs, values)
            feeds = {name: _text(value) for name, value in given if name in taken}
            return session.run(interface.outputs, feeds)

        specs = {name: taken.get(name, tf.TensorSpec(None)) for name in interface.inputs}
        return FlatModel(run, specs, interface)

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
        missing = [one for one in ("tf2onnx", "onnxruntime") if not importlib.util.find_spec(one)]
        return f"it needs {' and '.join(missing)}: {_INSTALL}" if missing else None

    def _inapplicable(self, subject: Subject) -> str | None:
        refused = exports_to(subject, "onnx") if self.route else None
        return refused or super()._inapplicable(subject)

    def _companions(self, file: Path) -> list[str]:
        """A model of over 2 GB must keep its weights in other files, and any model may."""
        content = file.read_bytes()
        if _LOCATION_KEY not in content:
            return []
        onnx = _imported("onnx")
        with contextlib.suppress(DecodeError):  # Loading gives the better error.
            return sorted(set(_locations(onnx.ModelProto.FromString(content))))
        return []


@contextlib.contextmanager
def _conversion_put_off(tf2onnx: Any, folder: Path) -> Iterator[dict[str, Any]]:
    """In the block, tf2onnx only writes its frozen graph and arguments down. Gives the latter."""
    arguments: dict[str, Any] = {}

    def write_down(frozen_graph: Any, **given: Any) -> tuple[None, None]:
        arguments.update(given, name=tf.compat.as_str(given["name"]), output_path=None)
        (folder / _FROZEN).write_bytes(blame.call(frozen_graph.SerializeToString))
        (folder / _ARGUMENTS).write_text(json.dumps(arguments), encoding="utf-8")
        return None, None

    with mock.patch.object(tf2onnx, internals.ONNX_CONVERSION.names[0], write_down):
        yield arguments


def _locations(message: Any) -> Iterator[str]:
    """Tensors also sit in attributes, subgraphs and functions, so the whole message is searched."""
    if hasattr(message, "external_data"):
        yield from (entry.value for entry in message.external_data if entry.key == "location")
        return
    for field, value in message.ListFields():
        if field.message_type:
            for item in [value] if hasattr(value, "ListFields") else value:
                yield from _locations(item)


def _imported(module: str) -> Any:
    """Reports a broken installation as a `UsageError`, since the model is not at fault."""
    try:
        return importlib.import_module(module)
    except (ImportError, AttributeError) as error:
        raise SetupError(f"cannot import {module} ({error}): {_INSTALL}") from None


def _text(value: np.ndarray) -> np.ndarray:
    """Decodes strings: given bytes, ONNX Runtime would use their `repr`."""
    decode = np.vectorize(bytes.decode, otypes=[object])
    return blame.call(decode, value) if value.dtype == object else value


def _spec(argument: Any) -> Any:
    dtype = argument.type[len("tensor(") : -1]
    shape = [size if isinstance(size, int) else None for size in argument.shape]
    return tf.TensorSpec(shape, _DTYPES.get(dtype, dtype))
