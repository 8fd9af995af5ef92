"""Tells what a graph does from the types of its ops."""

from __future__ import annotations

from typing import TYPE_CHECKING, Collection, Iterable, Iterator

if TYPE_CHECKING:
    import tensorflow as tf


def _scatter_ops() -> Iterator[str]:
    for prefix in ("Scatter", "ScatterNd", "ResourceScatter", "ResourceScatterNd"):
        for operation in ("Add", "Sub", "Mul", "Div", "Min", "Max", "Update"):
            yield prefix + operation


#: The ops that write to a variable.
WRITING_OPS = {
    "Assign",
    "AssignAdd",
    "AssignAddVariableOp",
    "AssignSub",
    "AssignSubVariableOp",
    "AssignVariableOp",
    "CountUpTo",
    "ResourceCountUpTo",
    "ResourceStridedSliceAssign",
    "RngReadAndSkip",
    "RngSkip",
    "StridedSliceAssign",
    *_scatter_ops(),
}
#: The ops that hold or read a variable.
READING_OPS = {"ReadVariableOp", "ResourceGather", "VarHandleOp", "Variable", "VariableV2"}
VARIABLE_OPS = READING_OPS | WRITING_OPS
#: The ops that read a lookup table.
TABLE_OPS = {"LookupTableFind", "LookupTableFindV2", "LookupTableSizeV2", "LookupTableExportV2"}
#: The ops that write a checkpoint.
SAVING_OPS = {"Save", "SaveV2", "SaveSlices", "MergeV2Checkpoints"}
#: The ops that write files. So does `tf.print`, if its stream starts with `PRINTS_TO_FILE`.
FILE_OPS = {
    *SAVING_OPS,
    "CreateSummaryDbWriter",
    "CreateSummaryFileWriter",
    "DatasetToTFRecord",
    "ExperimentalDatasetToTFRecord",
    "ImportEvent",
    "SaveDataset",
    "SaveDatasetV2",
    "SnapshotDataset",
    "SnapshotDatasetV2",
    "WriteAudioSummary",
    "WriteFile",
    "WriteGraphSummary",
    "WriteHistogramSummary",
    "WriteImageSummary",
    "WriteRawProtoSummary",
    "WriteScalarSummary",
    "WriteSummary",
}
PRINTS_TO_FILE = "file://"

_FILE_READING_OPS = {"Restore", "RestoreV2", "ReadFile"}
_PYTHON_OPS = {"PyFunc", "PyFuncStateless", "EagerPyFunc"}
#: An op whose type contains one of these words can give another result each time that it runs.
_RANDOM_WORDS = ("Random", "Rng", "Multinomial", "TruncatedNormal", "CandidateSampler", "Timestamp")


def draws_randomly(graph_def: tf.compat.v1.GraphDef) -> bool:
    """Whether the graph draws random numbers or reads the clock."""
    return has_random_op(op_types(graph_def))


def has_random_op(ops: Iterable[str]) -> bool:
    """Whether any of these op types draws random numbers or reads the clock."""
    return any(_is_random(op_type) for op_type in ops)


def _is_random(op_type: str) -> bool:
    return any(word in op_type for word in _RANDOM_WORDS)


def calls_python(graph_def: tf.compat.v1.GraphDef) -> bool:
    return bool(_PYTHON_OPS & op_types(graph_def))


def touches_files(graph_def: tf.compat.v1.GraphDef) -> bool:
    """Whether the graph reads or writes a file.

    Such a signature may take a path, and with a generated path it would read or leave a file.
    """
    if _FILE_READING_OPS & op_types(graph_def):
        return True
    return bool(written_file(graph_def))


def written_file(graph_def: tf.compat.v1.GraphDef, ignoring: Collection[str] = ()) -> str | None:
    """Describes a file that the graph writes, if any. Op types in `ignoring` do not count."""
    for node in nodes(graph_def):
        if node.op == "PrintV2" and "output_stream" in node.attr:
            stream = node.attr["output_stream"].s.decode(errors="replace")
            if stream.startswith(PRINTS_TO_FILE):
                return stream[len(PRINTS_TO_FILE) :]
        elif node.op in FILE_OPS and node.op not in ignoring:
            return f"a file, with the op {node.op}"
    return None


def op_types(graph_def: tf.compat.v1.GraphDef) -> set[str]:
    """Returns the types of the ops in the graph and in the functions that it calls."""
    return {node.op for node in nodes(graph_def)}


def part_that_computes(
    graph_def: tf.compat.v1.GraphDef, fetches: Iterable[str], feeds: Iterable[str] = ()
) -> tf.compat.v1.GraphDef:
    """Returns the nodes that a session runs to get these tensors, with the graph's functions."""
    unvisited = {node.name: node for node in graph_def.node}
    for feed in feeds:
        unvisited.pop(op_name(feed), None)
    part = type(graph_def)(library=graph_def.library)
    pending = list(fetches)
    while pending:
        node = unvisited.pop(op_name(pending.pop()), None)
        if node is not None:
            part.node.append(node)
            pending += node.input
    return part


def op_name(reference: str) -> str:
    """Turns a tensor's name, `dense/Relu:0`, or a control input, `^init`, into the op's name."""
    return reference.lstrip("^").partition(":")[0]


def xla_op(graph_def: tf.compat.v1.GraphDef) -> str | None:
    """Returns the type of an op that only XLA can run, if the graph has one."""
    for node in nodes(graph_def):
        must_compile = "_XlaMustCompile" in node.attr and node.attr["_XlaMustCompile"].b
        if must_compile or node.op.startswith("Xla"):
            return str(node.op)
    return None


def nodes(graph_def: tf.compat.v1.GraphDef) -> Iterator[tf.compat.v1.NodeDef]:
    """Yields the nodes of the graph, and of those functions in its library that it calls."""
    unvisited = {function.signature.name: function for function in graph_def.library.function}
    pending = list(graph_def.node)
    while pending:
        node = pending.pop()
        yield node
        # A node names a function either as its op type or in an attribute.
        called_names = [node.op]
        if unvisited and node.op != "Const":
            for attribute in node.attr.values():
                called_names.append(attribute.func.name)
                called_names += [function.name for function in attribute.list.func]
        for name in called_names:
            if name in unvisited:
                pending += unvisited.pop(name).node_def
