"""Sparse gradients that are made dense. Read from the graph: TensorFlow no longer warns of most."""

from __future__ import annotations

from typing import Any, Callable, Iterable, Iterator

import tensorflow as tf

from ..findings.kinds import StepDoubt, StepFault
from ..subjects import graphs
from .findings import fault_if

_GATHERS = {"Gather", "GatherV2", "GatherNd", "ResourceGather", "ResourceGatherNd"}
_VARIABLES = graphs.READING_OPS | {"ResourceGatherNd"}
_REARRANGING = {"Cast", "ConcatV2", "ExpandDims", "Identity", "Reshape", "Squeeze"}


def densified(
    backward: list[Any], variable_name: Callable[[Any], str], sizes: Any = None
) -> Iterator[StepFault]:
    """`backward` are the ops that compute gradients; `sizes`, the graph with known shapes.

    TensorFlow makes a gather's sparse gradient dense by a segment sum over the gather's indices.
    """
    of_gradients = {op.name for op in backward}
    for summed in (op for op in backward if op.type == "UnsortedSegmentSum"):
        indices = _origins(summed.inputs[1])
        forward = (op for op in summed.graph.get_operations() if op.name not in of_gradients)
        gathers = [op for op in forward if op.type in _GATHERS and _origins(op.inputs[1]) & indices]
        gathers = [op for op in gathers if _fits(op, summed)]
        computed = [gather for gather in gathers if not _reads_variable(gather)]
        for gather in (computed or gathers)[-1:]:
            yield from _judge(gather, variable_name, sizes)


def _judge(gather: Any, variable_name: Callable[[Any], str], sizes: Any) -> Iterator[StepFault]:
    source = gather.inputs[0]
    upstream = upstream_of([source])
    tables = sorted({variable_name(op) for op in [*upstream, gather] if op.type in _VARIABLES})
    shape = _shape(gather)
    if _reads_variable(gather):
        use = f"{tables[0]} is looked up and also used whole"
        cause = f"{use}, so its gradient is dense: {_size(shape)}"
        yield StepDoubt("dense-gradient", cause)
    elif not any(map(_is_data, upstream)):
        chosen_by = upstream_of([gather.inputs[1]])
        by_ids = _VARIABLES.isdisjoint(op.type for op in chosen_by)
        origin = f"{source.op.name}, computed from {', '.join(tables[:3])}"
        cause = f"{gather.name} gathers from {origin}, so the gradient is dense: {_size(shape)}"
        if any(map(_is_data, chosen_by)):
            yield fault_if(by_ids and len(tables) == 1)("dense-gradient", cause)
    elif not shape.is_fully_defined():
        ops = sizes.get_operations() if sizes else ()
        known = [_shape(op) for op in ops if op.name == gather.name and op.type == gather.type]
        is_known = known and known[0].is_fully_defined()
        here = f"; for this batch {_size(known[0])}" if is_known else ""
        use = f"{gather.name} gathers from the computed tensor {source.op.name}"
        cause = f"{use}, so its sparse gradient is made dense: {_size(shape)}{here}"
        behind_embedding = any(op.type in _GATHERS and _reads_variable(op) for op in upstream)
        # boolean_mask gathers from a computed tensor on purpose, as Keras's masked losses do.
        certain = behind_embedding and "boolean_mask" not in gather.name
        yield fault_if(certain)("dense-gradient", cause)


def _origins(tensor: Any) -> set[str]:
    if tensor.op.type not in _REARRANGING:
        return {tensor.name}
    sources = list(tensor.op.inputs)[:-1] if tensor.op.type == "ConcatV2" else [tensor.op.inputs[0]]
    return {name for source in sources for name in _origins(source)}


def _fits(gather: Any, summed: Any) -> bool:
    # The gradient of a gather by batch, or along another axis, is dense from the start.
    along_rows = "batch_dims" not in gather.node_def.attr or gather.get_attr("batch_dims") == 0
    transposed = any(op.type == "Transpose" for op in summed.outputs[0].consumers())
    fits = bool(_shape(gather).is_compatible_with(summed.outputs[0].shape)) if along_rows else False
    return fits and not transposed


def _shape(gather: Any) -> Any:
    source = gather.inputs[0]
    if source.dtype.name != "resource":
        return source.shape
    variable = variable_behind(gather)
    if variable is not None:
        return variable.shape
    return tf.TensorShape(source.op.get_attr("shape") if source.op.type == "VarHandleOp" else None)


def _capture_of(graph: Any, variable: Any) -> Any:
    return next((inner for outer, inner in graph.captures if outer is variable.handle), None)


def variable_behind(op: Any) -> Any:
    """The variable that an op of a traced function reads; None in a plain graph."""
    handle = op.inputs[0] if op.inputs else None
    variables = getattr(op.graph, "variables", ())
    return next((one for one in variables if _capture_of(op.graph, one) is handle), None)


def _reads_variable(gather: Any) -> bool:
    source = gather.inputs[0].op
    while source.type == "Identity":
        source = source.inputs[0].op
    return gather.type in _VARIABLES or source.type in _VARIABLES - _GATHERS


def _is_data(op: Any) -> bool:
    if not op.type.startswith(("Placeholder", "IteratorGetNext")):
        return False
    return not any(op.outputs[0] is one for one in getattr(op.graph, "internal_captures", ()))


def upstream_of(tensors: Iterable[Any]) -> list[Any]:
    found: dict[str, Any] = {}
    pending = [tensor.op for tensor in tensors]
    while pending:
        op = pending.pop()
        if op.name not in found:
            found[op.name] = op
            pending += [tensor.op for tensor in op.inputs]
    return list(found.values())


def _size(shape: Any) -> str:
    if shape.rank is None:
        return "unknown shape"
    count = f"{shape.num_elements():,} values" if shape.is_fully_defined() else "unknown size"
    return f"shape {tuple(shape.as_list())}, {count}"
