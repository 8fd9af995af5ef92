"""Finds sparse gradients that are made dense.

The gradient of a gather is sparse: it has only the rows that were gathered. TensorFlow makes it
dense with an `UnsortedSegmentSum` over the gather's indices. It no longer warns of most such cases,
so they are read from the graph.
"""

from __future__ import annotations

from typing import Callable, Iterable, Iterator

import tensorflow as tf

from ..findings.kinds import StepDoubt, StepFault
from ..subjects import graphs
from .findings import fault_or_doubt

_GATHER_OPS = {"Gather", "GatherV2", "GatherNd", "ResourceGather", "ResourceGatherNd"}
#: Ops that read a variable. Some of them are gathers too.
_VARIABLE_OPS = graphs.READING_OPS | {"ResourceGatherNd"}
#: Ops whose output has the values of their inputs, in another shape or dtype.
_REARRANGING_OPS = {"Cast", "ConcatV2", "ExpandDims", "Identity", "Reshape", "Squeeze"}


def check_densified(
    backward: list[tf.Operation],
    variable_name: Callable[[tf.Operation], str],
    sized_graph: tf.Graph | None = None,
) -> Iterator[StepFault]:
    """Yields findings for the gathers whose gradients are made dense.

    Args:
        backward: The ops that compute gradients.
        variable_name: Gives the name of the variable that an op reads.
        sized_graph: The same step traced with known shapes, so that a message can give a size.
    """
    backward_names = {op.name for op in backward}
    for op in backward:
        if op.type != "UnsortedSegmentSum":
            continue
        gather = _gather_behind(op, backward_names)
        if gather is not None:
            yield from _check_gather(gather, variable_name, sized_graph)


def _gather_behind(segment_sum: tf.Operation, backward_names: set[str]) -> tf.Operation | None:
    """The gather of the forward pass whose gradient this sum makes dense.

    Where several gathers fit, it prefers one from a computed tensor, and then the last.
    """
    indices = _origins(segment_sum.inputs[1])
    gathers = []
    for op in segment_sum.graph.get_operations():
        if op.name in backward_names or op.type not in _GATHER_OPS:
            continue
        if _origins(op.inputs[1]) & indices and _may_be_gradient_of(op, segment_sum):
            gathers.append(op)
    if not gathers:
        return None
    for gather in reversed(gathers):
        if not _gathers_from_variable(gather):
            return gather
    return gathers[-1]


def _origins(tensor: tf.Tensor) -> set[str]:
    """The names of the tensors from which this one was made by rearranging alone."""
    op = tensor.op
    if op.type not in _REARRANGING_OPS:
        return {tensor.name}
    if op.type != "ConcatV2":
        return _origins(op.inputs[0])
    names = set()
    for source in list(op.inputs)[:-1]:  # The last input is the axis.
        names |= _origins(source)
    return names


def _may_be_gradient_of(gather: tf.Operation, segment_sum: tf.Operation) -> bool:
    # The gradient of a gather by batch, or along another axis, is dense from the start.
    if "batch_dims" in gather.node_def.attr and gather.get_attr("batch_dims") != 0:
        return False
    dense_gradient = segment_sum.outputs[0]
    if any(op.type == "Transpose" for op in dense_gradient.consumers()):
        return False
    return bool(_source_shape(gather).is_compatible_with(dense_gradient.shape))


def _check_gather(
    gather: tf.Operation, variable_name: Callable[[tf.Operation], str], sized_graph: tf.Graph | None
) -> Iterator[StepFault]:
    """Judges a gather whose gradient is made dense, by what it gathers from."""
    upstream = upstream_of([gather.inputs[0]])
    variables = sorted(
        {variable_name(op) for op in [*upstream, gather] if op.type in _VARIABLE_OPS}
    )
    shape = _source_shape(gather)
    if _gathers_from_variable(gather):
        use = f"{variables[0]} is looked up and also used whole"
        yield StepDoubt("dense-gradient", f"{use}, so its gradient is dense: {_describe(shape)}")
    elif not any(map(_is_model_input, upstream)):
        yield from _check_computed_table(gather, variables)
    elif not shape.is_fully_defined():
        yield _finding_for_activations(gather, upstream, sized_graph)


def _check_computed_table(gather: tf.Operation, variables: list[str]) -> Iterator[StepFault]:
    """For a gather from a tensor that is computed from `variables`, and not from any input."""
    index_ops = upstream_of([gather.inputs[1]])
    if not any(map(_is_model_input, index_ops)):
        return
    source = f"{gather.inputs[0].op.name}, computed from {', '.join(variables[:3])}"
    size = _describe(_source_shape(gather))
    cause = f"{gather.name} gathers from {source}, so the gradient is dense: {size}"
    # It is certain only for a lookup in a single table, by ids that no variable has chosen.
    is_lookup_by_ids = _VARIABLE_OPS.isdisjoint(op.type for op in index_ops)
    is_certain = is_lookup_by_ids and len(variables) == 1
    yield fault_or_doubt("dense-gradient", cause, is_certain=is_certain)


def _finding_for_activations(
    gather: tf.Operation, upstream: list[tf.Operation], sized_graph: tf.Graph | None
) -> StepFault:
    """For a gather from a tensor of unknown size, which is computed from the model's inputs."""
    use = f"{gather.name} gathers from the computed tensor {gather.inputs[0].op.name}"
    cause = f"{use}, so its sparse gradient is made dense: {_describe(_source_shape(gather))}"
    known_shape = _source_shape_in(sized_graph, gather)
    if known_shape.is_fully_defined():
        cause += f"; for this batch {_describe(known_shape)}"
    has_embedding = any(op.type in _GATHER_OPS and _gathers_from_variable(op) for op in upstream)
    # boolean_mask gathers from a computed tensor on purpose, as Keras's masked losses do.
    is_certain = has_embedding and "boolean_mask" not in gather.name
    return fault_or_doubt("dense-gradient", cause, is_certain=is_certain)


def _source_shape(gather: tf.Operation) -> tf.TensorShape:
    """The shape of the tensor or variable that an op gathers from."""
    source = gather.inputs[0]
    if source.dtype.name != "resource":
        return source.shape
    variable = variable_behind(gather)
    if variable is not None:
        return variable.shape
    if source.op.type == "VarHandleOp":
        return tf.TensorShape(source.op.get_attr("shape"))
    return tf.TensorShape(None)


def _source_shape_in(graph: tf.Graph | None, gather: tf.Operation) -> tf.TensorShape:
    """The `_source_shape` of the same gather in another trace. Without one, it is unknown."""
    if graph is not None:
        for op in graph.get_operations():
            if op.name == gather.name and op.type == gather.type:
                return _source_shape(op)
    return tf.TensorShape(None)


def variable_behind(op: tf.Operation) -> tf.Variable | None:
    """The variable that an op of a traced function reads. In a plain graph, it is None."""
    handle = op.inputs[0] if op.inputs else None
    for variable in getattr(op.graph, "variables", ()):
        if _captured_handle(op.graph, variable) is handle:
            return variable
    return None


def _captured_handle(graph: tf.Graph, variable: tf.Variable) -> tf.Tensor | None:
    """The tensor that stands for a variable inside a traced function."""
    for outer, inner in graph.captures:
        if outer is variable.handle:
            return inner
    return None


def _gathers_from_variable(gather: tf.Operation) -> bool:
    source = gather.inputs[0].op
    while source.type == "Identity":
        source = source.inputs[0].op
    return gather.type in _VARIABLE_OPS or source.type in _VARIABLE_OPS - _GATHER_OPS


def _is_model_input(op: tf.Operation) -> bool:
    if not op.type.startswith(("Placeholder", "IteratorGetNext")):
        return False
    # What a traced function captures, such as a variable, is a placeholder too.
    captures = getattr(op.graph, "internal_captures", ())
    return not any(op.outputs[0] is capture for capture in captures)


def upstream_of(tensors: Iterable[tf.Tensor]) -> list[tf.Operation]:
    """Every op that these tensors depend on, the ops that make them included."""
    ops_by_name: dict[str, tf.Operation] = {}
    pending = [tensor.op for tensor in tensors]
    while pending:
        op = pending.pop()
        if op.name not in ops_by_name:
            ops_by_name[op.name] = op
            pending.extend(tensor.op for tensor in op.inputs)
    return list(ops_by_name.values())


def _describe(shape: tf.TensorShape) -> str:
    if shape.rank is None:
        return "unknown shape"
    size = f"{shape.num_elements():,} values" if shape.is_fully_defined() else "unknown size"
    return f"shape {tuple(shape.as_list())}, {size}"
