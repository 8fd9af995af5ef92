"""Finds the inputs and outputs of a frozen graph, which does not say what they are."""

from __future__ import annotations

from typing import Callable, Iterable

import tensorflow as tf

from .. import spelling
from ..results import UsageError
from ..subjects import graphs

#: The ops that give a value without computing it.
_SOURCES = ("Const", "Placeholder", "PlaceholderWithDefault")
#: The ops that leave their input's rank and last axis as they are.
_ELEMENTWISE = ("Add", "AddV2", "Cast", "Identity", "Mul", "Pad", "RealDiv", "Sub")
_CONVOLUTIONS = ("Conv2D", "DepthwiseConv2dNative")
#: Each matrix product, with the attribute that transposes its second input.
_PRODUCTS = {"BatchMatMulV2": "adj_y", "MatMul": "transpose_b"}


def outputs(graph: tf.Graph, named: list[str]) -> dict[str, tf.Tensor]:
    """Returns the tensors that the user has named, or else a guess, by their full names."""
    tensors = [_find(graph, name) for name in named] or _unused_results(graph)
    if not tensors:
        remedy = spelling.advice("outputs", ["NAME"])
        raise UsageError(f"the graph shows no output: {remedy}")
    return {tensor.name: tensor for tensor in tensors}


def inputs(graph: tf.Graph, fetched: Iterable[str]) -> dict[str, tf.Tensor]:
    """Returns the placeholders that these tensors depend on, by name."""
    fetched_ops = [graph.get_tensor_by_name(name).op for name in fetched]
    needed = _reached(fetched_ops, _sources_of)
    tensors = [op.outputs[0] for op in graph.get_operations() if op in needed and op.outputs]
    return {tensor.name: tensor for tensor in tensors if tensor.op.type == "Placeholder"}


def likely_shape(tensor: tf.Tensor) -> tuple[int | None, ...] | None:
    """For an input without a shape: the one that the first convolution or product needs."""
    for op in tensor.consumers():
        is_first_input = op.inputs[0] is tensor
        if op.type in _CONVOLUTIONS and is_first_input and op.inputs[1].shape.rank == 4:
            channels = op.inputs[1].shape.as_list()[2]
            if op.get_attr("data_format") == b"NCHW":
                return None, channels, None, None
            return None, None, None, channels
        if op.type in _PRODUCTS and is_first_input and op.inputs[1].shape.rank == 2:
            is_transposed = op.get_attr(_PRODUCTS[op.type])
            return None, op.inputs[1].shape.as_list()[int(is_transposed)]
        shape = likely_shape(op.outputs[0]) if op.type in _ELEMENTWISE else None
        if shape:
            return shape
    return None


def was_written_as_scalar(placeholder: tf.compat.v1.NodeDef) -> bool:
    """Early releases wrote no shape as they wrote a scalar's, so an old graph's is read as none."""
    if "shape" not in placeholder.attr:
        return False
    return not placeholder.attr["shape"].shape.unknown_rank


def _find(graph: tf.Graph, name: str) -> tf.Tensor:
    try:
        return graph.get_tensor_by_name(name if ":" in name else f"{name}:0")
    except (KeyError, ValueError):
        ends = ", ".join(tensor.op.name for tensor in _unused_results(graph)) or "none"
        problem = f"the graph has no tensor {name!r}; those at its end: {ends}"
        raise UsageError(f"{spelling.name('outputs')}: {problem}") from None


def _unused_results(graph: tf.Graph) -> list[tf.Tensor]:
    """The first result of each op that computes from the inputs, and that no other op needs.

    A graph that was frozen whole also holds its saver, its summaries and its optimizer's leftovers.
    """
    ops = graph.get_operations()
    placeholders = [op for op in ops if _is_input(op)]
    of_inputs = _reached(placeholders, _readers_of) if placeholders else set(ops)
    # TensorFlow puts its own ops into scopes, so a constant result outside of any is the user's.
    of_state = _reached([op for op in ops if op.op_def.is_stateful], _readers_of)
    of_inputs.update(op for op in ops if "/" not in op.name and op not in of_state)
    saving = [op for op in ops if op.type in graphs.SAVING_OPS]
    of_saver = {op for op in ops if any(control in saving for control in op.control_inputs)}
    # What follows a TF1 conditional's Switch, up to its Merge, has a value only on one branch.
    switches = [op for op in ops if op.type in ("Switch", "RefSwitch")]
    in_branch = _reached(switches, _readers_within_branch)

    results = []
    for op in ops:
        if not op.outputs or op.type in _SOURCES or op.type.endswith("Summary"):
            continue
        is_unused = all(_only_shows(reader) for reader in _readers_of(op))
        if is_unused and op in of_inputs and op not in of_saver and op not in in_branch:
            results.append(op.outputs[0])
    return results


def _is_input(op: tf.Operation) -> bool:
    """A string with a default is the saver's path, and such a flag is Keras's learning phase."""
    if op.type == "PlaceholderWithDefault":
        return op.outputs[0].dtype not in (tf.string, tf.bool)
    return bool(op.type == "Placeholder")


def _only_shows(reader: tf.Operation) -> bool:
    """A histogram or an image may be of an output. A scalar is a metric, and may need labels."""
    return bool(reader.type.endswith("Summary") and reader.type != "ScalarSummary")


def _sources_of(op: tf.Operation) -> list[tf.Operation]:
    return [*(tensor.op for tensor in op.inputs), *op.control_inputs]


def _readers_of(op: tf.Operation) -> list[tf.Operation]:
    readers = []
    for tensor in op.outputs:
        readers += tensor.consumers()
    return readers


def _readers_within_branch(op: tf.Operation) -> list[tf.Operation]:
    return [reader for reader in _readers_of(op) if reader.type not in ("Merge", "Exit")]


def _reached(
    starts: list[tf.Operation], neighbours: Callable[[tf.Operation], list[tf.Operation]]
) -> set[tf.Operation]:
    reached = set(starts)
    pending = list(starts)
    while pending:
        for op in neighbours(pending.pop()):
            if op not in reached:
                reached.add(op)
                pending.append(op)
    return reached
