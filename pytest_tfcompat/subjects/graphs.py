"""Reading what a graph does from the types of its ops."""

from __future__ import annotations

from typing import Any, Iterable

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


def draws_randomly(graph_def: Any) -> bool:
    return any_draws(op_types(graph_def))


def any_draws(ops: Iterable[str]) -> bool:
    drawing = ("Random", "Rng", "Multinomial", "TruncatedNormal", "CandidateSampler", "Timestamp")
    return any(word in op for op in ops for word in drawing)


def calls_python(graph_def: Any) -> bool:
    return bool({"PyFunc", "PyFuncStateless", "EagerPyFunc"} & op_types(graph_def))


def touches_files(graph_def: Any) -> bool:
    """Such a signature takes a path, and a generated one would leave a file behind."""
    ops = {"Save", "SaveV2", "SaveSlices", "Restore", "RestoreV2", "ReadFile", "WriteFile"}
    return bool(ops & op_types(graph_def))


def op_types(graph_def: Any) -> set[str]:
    """Of the graph and of the functions that it calls, but not of others in its library."""
    functions = {function.signature.name: function for function in graph_def.library.function}
    found: set[str] = set()
    pending = list(graph_def.node)
    while pending:
        node = pending.pop()
        found.add(node.op)
        called = [node.op]
        if functions and node.op != "Const":
            for value in node.attr.values():
                called += [one.name for one in (value.func, *value.list.func)]
        for name in called:
            if name in functions:
                pending += functions.pop(name).node_def
    return found
