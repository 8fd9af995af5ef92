"""Reading what a graph does from the types of its ops."""

from __future__ import annotations

from typing import Any, Collection, Iterable, Iterator

_SCATTERS = ("Add", "Sub", "Mul", "Div", "Min", "Max", "Update")
WRITING_OPS = {
    *(f"Assign{how}{kind}" for how in ("", "Add", "Sub") for kind in ("", "VariableOp")),
    *(
        f"{kind}Scatter{nd}{how}"
        for kind in ("", "Resource")
        for nd in ("", "Nd")
        for how in _SCATTERS
    ),
    *("CountUpTo", "ResourceCountUpTo", "StridedSliceAssign", "ResourceStridedSliceAssign"),
    *("RngReadAndSkip", "RngSkip"),
}
READING_OPS = {"ReadVariableOp", "ResourceGather", "VarHandleOp", "Variable", "VariableV2"}
VARIABLE_OPS = READING_OPS | WRITING_OPS
TABLE_OPS = {"LookupTableFind", "LookupTableFindV2", "LookupTableSizeV2", "LookupTableExportV2"}
SAVING_OPS = {"Save", "SaveV2", "SaveSlices", "MergeV2Checkpoints"}
_SUMMARIES = ("", "Audio", "Graph", "Histogram", "Image", "RawProto", "Scalar")
#: The ops that write files. So does `tf.print`, if its stream starts with `PRINTS_TO_FILE`.
FILE_OPS = {
    *SAVING_OPS,
    *(f"Write{kind}Summary" for kind in _SUMMARIES),
    *("WriteFile", "CreateSummaryFileWriter", "CreateSummaryDbWriter", "ImportEvent"),
    *("DatasetToTFRecord", "ExperimentalDatasetToTFRecord", "SaveDataset", "SaveDatasetV2"),
    *("SnapshotDataset", "SnapshotDatasetV2"),
}
PRINTS_TO_FILE = "file://"


def draws_randomly(graph_def: Any) -> bool:
    return any_draws(op_types(graph_def))


def any_draws(ops: Iterable[str]) -> bool:
    drawing = ("Random", "Rng", "Multinomial", "TruncatedNormal", "CandidateSampler", "Timestamp")
    return any(word in op for op in ops for word in drawing)


def calls_python(graph_def: Any) -> bool:
    return bool({"PyFunc", "PyFuncStateless", "EagerPyFunc"} & op_types(graph_def))


def touches_files(graph_def: Any) -> bool:
    """Such a signature may take a path, and a generated one would read or leave a file."""
    reading = {"Restore", "RestoreV2", "ReadFile"} & op_types(graph_def)
    return bool(reading or written_file(graph_def))


def written_file(graph_def: Any, ignoring: Collection[str] = ()) -> str | None:
    """What the graph writes, in words, if it writes any file. `ignoring` has types of ops."""
    for node in _nodes(graph_def):
        if node.op == "PrintV2" and "output_stream" in node.attr:
            stream = node.attr["output_stream"].s.decode(errors="replace")
            if stream.startswith(PRINTS_TO_FILE):
                return stream[len(PRINTS_TO_FILE) :]
        elif node.op in FILE_OPS and node.op not in ignoring:
            return f"a file, with the op {node.op}"
    return None


def op_types(graph_def: Any) -> set[str]:
    return {node.op for node in _nodes(graph_def)}


def _nodes(graph_def: Any) -> Iterator[Any]:
    """Of the graph and of the functions that it calls, but not of others in its library."""
    functions = {function.signature.name: function for function in graph_def.library.function}
    pending = list(graph_def.node)
    while pending:
        node = pending.pop()
        yield node
        called = [node.op]
        if functions and node.op != "Const":
            for value in node.attr.values():
                called += [one.name for one in (value.func, *value.list.func)]
        for name in called:
            if name in functions:
                pending += functions.pop(name).node_def
