"""A frozen graph: one GraphDef in which the variables have become constants."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import tensorflow as tf

from ..bundle.plan import Route
from ..errors import blame
from ..subjects import devices, graphs
from ..subjects.objects import is_a
from ..subjects.original import Original
from ..subjects.variables import size_in_bytes
from . import flat_files, scripting, switches
from .base import FormatFacts
from .built_in import BuiltIn, Loading, Saved, Saving
from .scripting import Scripting

v1 = tf.compat.v1
_PROTOBUF_LIMIT = 2**31 - 1


class Frozen(BuiltIn):
    """A `.pb` file, run alone in an empty graph."""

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

    def _save_with(self, saving: Saving, folder: Path) -> Saved:
        graph_def, interface = saving.original.flattened().frozen()
        (folder / self.facts.file).write_bytes(blame.call(graph_def.SerializeToString))
        flat_files.write_interface(folder, interface)
        return Saved()

    def _load_with(self, loading: Loading, folder: Path) -> Any:
        graph_def = blame.call(v1.GraphDef.FromString, (folder / self.facts.file).read_bytes())
        left = sorted(graphs.op_types(graph_def) & graphs.VARIABLE_OPS)
        if left:
            blame.raise_model_fault(
                ValueError(f"the frozen graph still holds variable ops: {', '.join(left)}")
            )
        for node in graph_def.node:
            node.device = ""
        with tf.Graph().as_default() as graph, graph.device(devices.full_name(loading.device)):
            v1.import_graph_def(graph_def, name="")
        interface = flat_files.read_interface(folder) or flat_files.by_name(*_ends(graph))
        session = flat_files.new_session(graph, loading.device)
        model = flat_files.run_in_session(session, interface, loading.device)
        # A TF1 graph keeps its saver, which no output depends on.
        model.writes = graphs.written_file(graph_def, ignoring=graphs.SAVING_OPS)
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
        size = size_in_bytes([*original.read, *(original.subject.weights() or ())])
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
        if "ReadFile" in op_types and any(is_a(one, "Asset") for one in original.subject.parts()):
            return "a frozen graph cannot hold the model's asset file"
        return None


def _ends(graph: Any) -> tuple[list[str], list[str]]:
    """The placeholders, and the tensors that nothing reads."""
    ops = graph.get_operations()
    computed = (op for op in ops if op.outputs and op.type not in ("Const", "Placeholder"))
    return (
        [op.outputs[0].name for op in ops if op.type == "Placeholder"],
        [op.outputs[0].name for op in computed if not any(one.consumers() for one in op.outputs)],
    )
