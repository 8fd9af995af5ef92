"""The `frozen` format: one GraphDef in which the variables have become constants."""

from __future__ import annotations

from pathlib import Path

import tensorflow as tf

from .. import options
from ..bundle.plan import Route
from ..compare.interface import UNNAMED, Signature, Tensor
from ..errors import blame
from ..options import Names
from ..subjects import devices, graphs
from ..subjects.kinds.converted import FlatModel
from ..subjects.objects import is_a
from ..subjects.original import Original
from ..subjects.tensors import Declared
from ..subjects.variables import size_in_bytes
from . import flat_files, graph_ends, scripting, switches
from .base import FormatFacts
from .built_in import BuiltIn, Loading, Saved, Saving
from .scripting import Scripting

v1 = tf.compat.v1

#: The most bytes that a protobuf can hold.
_PROTOBUF_LIMIT = 2**31 - 1


class Frozen(BuiltIn):
    """A frozen graph: a `.pb` file, which is run alone in an empty graph.

    A frozen graph cannot hold a lookup table, state, an asset file, or more than 2 GB. As a default
    format it is then skipped, with the reason. If you ask for it by name, it fails.

    Args:
        outputs: For a file that you pass as a path: the names of the ops or tensors to fetch.
            Default: those that nothing else in the graph uses.
    """

    name = "frozen"
    facts = FormatFacts(
        title="frozen graph",
        file="model.pb",
        file_with_paths="model.pb",
        same_kernels=True,
        loads_code=False,
        optimiser="Grappler",
        without_optimiser=switches.WITHOUT_GRAPPLER,
        copies=14,
    )

    def __init__(self, *, outputs: Names = None) -> None:
        self.outputs = [str(name) for name in options.words(outputs)]

    def _save_with(self, saving: Saving, folder: Path) -> Saved:
        graph_def, interface = saving.original.flattened().frozen()
        content = blame.call(graph_def.SerializeToString)
        (folder / self.facts.file).write_bytes(content)
        flat_files.write_interface(folder, interface)
        return Saved()

    def _load_with(self, loading: Loading, folder: Path) -> FlatModel:
        content = (folder / self.facts.file).read_bytes()
        graph_def = blame.call(v1.GraphDef.FromString, content)
        _require_no_variables(graph_def)
        graph = _import_onto_device(graph_def, loading.device)

        interface = flat_files.read_interface(folder)
        session = flat_files.new_session(graph, loading.device)
        if interface:
            model = flat_files.session_as_model(session, interface, loading.device)
            model.writes = graphs.written_file(graph_def, ignoring=graphs.SAVING_OPS)
            return model

        outputs = graph_ends.outputs(graph, self.outputs)
        inputs = graph_ends.inputs(graph, outputs)
        interface = flat_files.default_interface(list(inputs), list(outputs))
        model = flat_files.session_as_model(session, interface, loading.device)
        flat_files.add_graph(model, graph_def, inputs, interface.outputs)
        model.interface = {UNNAMED: Signature(_describe(inputs), _describe(outputs))}
        return model

    def _script(self, script: Scripting) -> Route:
        save = [
            *script.flat_function(),
            "frozen = convert_variables_to_constants_v2(function.get_concrete_function())",
            '(folder / "model.pb").write_bytes(frozen.graph.as_graph_def().SerializeToString())',
            '(folder / "outputs.txt").write_text(" ".join(out.name for out in frozen.outputs))',
        ]
        load = [
            *scripting.IN_NEW_SESSION,
            '    graph_def = tf.compat.v1.GraphDef.FromString((folder / "model.pb").read_bytes())',
            '    tf.import_graph_def(graph_def, name="")',
            'fetches = (folder / "outputs.txt").read_text().split()',
        ]
        feeds = '{f"input_{n}:0": array for n, array in enumerate(arrays(batch))}'
        module = "tensorflow.python.framework.convert_to_constants"
        imports = [f"from {module} import convert_variables_to_constants_v2"]
        return Route(save, load, f"session.run(fetches, {feeds})", imports)

    def _too_large(self, original: Original) -> str | None:
        weights = original.subject.weights() or []
        size = size_in_bytes([*original.read, *weights])
        if size <= _PROTOBUF_LIMIT:
            return None
        limit = "a frozen graph, being a protobuf, holds at most 2 GB"
        return f"the weights take {size / 2**30:.2f} GiB, and {limit}"

    def _obstacle(self, original: Original) -> str | None:
        op_types = original.flattened().op_types()
        if op_types & graphs.TABLE_OPS:
            return "a frozen graph cannot hold the model's lookup table"
        if op_types & graphs.WRITING_OPS:
            return "a frozen graph cannot hold state, and the model writes to a variable"
        if "ReadFile" in op_types and any(is_a(part, "Asset") for part in original.subject.parts()):
            return "a frozen graph cannot hold the model's asset file"
        return None


def _require_no_variables(graph_def: tf.compat.v1.GraphDef) -> None:
    variable_ops = sorted(graphs.op_types(graph_def) & graphs.VARIABLE_OPS)
    if variable_ops:
        problem = f"the frozen graph still holds variable ops: {', '.join(variable_ops)}"
        blame.raise_model_fault(ValueError(problem))


def _import_onto_device(graph_def: tf.compat.v1.GraphDef, device: str) -> tf.Graph:
    """Imports the nodes into a new graph. It clears the devices that they were saved with."""
    for node in graph_def.node:
        node.device = ""
    with tf.Graph().as_default() as graph, graph.device(devices.full_name(device)):
        v1.import_graph_def(graph_def, name="")
    return graph


def _describe(tensors: dict[str, tf.Tensor]) -> dict[str, Tensor]:
    return {
        name: Tensor(tensor.dtype.name, Declared(tensor).shape) for name, tensor in tensors.items()
    }
