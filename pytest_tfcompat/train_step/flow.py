"""The ops of a step's forward pass, in one form for TensorFlow, JAX and PyTorch."""

from __future__ import annotations

import enum
import os
import re
import sys
from dataclasses import dataclass, field
from typing import Hashable, Iterable, NamedTuple

import tensorflow as tf

from ..bundle import tree
from ..bundle.tree import Tree
from ..errors import blame

#: Matches the name of one of Keras's losses that compare value by value, or of an op inside it.
_ELEMENTWISE_LOSS = re.compile(
    r"(?i)mean_(squared|absolute)|\b(mse|mae|mape|msle)(_\d+)?\b|huber|log_?cosh"
    r"|binary_\w*crossentropy"
)
#: Matches the name of an op of any replica but the first.
_LATER_REPLICA = re.compile(r"(^|/)replica_[1-9]")
#: Ops whose output says nothing about the values of their input.
_SHAPE_OPS = {"Shape", "Size", "Rank"}


class Kind(enum.Enum):
    #: The output is still the label, if the first input is.
    PASSES_ON = enum.auto()
    DIFFERENCE = enum.auto()
    PRODUCT = enum.auto()
    OTHER = enum.auto()


_KINDS_IN_GRAPH = {
    **dict.fromkeys(("Cast", "Identity", "EnsureShape", "StopGradient"), Kind.PASSES_ON),
    **dict.fromkeys(("Sub", "SquaredDifference"), Kind.DIFFERENCE),
    "Mul": Kind.PRODUCT,
}


class Value(NamedTuple):
    """A tensor. Its shape is None unless all of it is known."""

    key: Hashable
    shape: tuple[int, ...] | None


class Op(NamedTuple):
    #: What a message calls it.
    name: str
    kind: Kind
    inputs: list[Value]
    outputs: list[Value]
    #: Whether it is part of a library's loss that compares value by value.
    in_library_loss: bool = False


@dataclass
class Flow:
    #: The path of each label, by its key.
    labels: dict[Hashable, str]
    #: The keys of the variables.
    variables: set[Hashable]
    #: In the order of running.
    ops: list[Op] = field(default_factory=list)


def flow_of_graph(graph: tf.Graph, labels: Tree, backward: list[tf.Operation]) -> Flow:
    """The ops of the first replica that compute values from other tensors, without gradients."""
    flow = Flow(
        {leaf.name: path for path, leaf in tree.leaves(labels) if isinstance(leaf, tf.Tensor)},
        {tensor.name for tensor in graph.internal_captures if tensor.dtype.name == "resource"},
    )
    backward_names = {op.name for op in backward}
    for op in graph.get_operations():
        if op.name in backward_names or _LATER_REPLICA.search(op.name):
            continue
        if len(op.inputs) == 0 or op.type in _SHAPE_OPS:
            continue
        in_loss = bool(_ELEMENTWISE_LOSS.search(op.name))
        kind = _KINDS_IN_GRAPH.get(op.type, Kind.OTHER)
        if in_loss and op.type in ("ExpandDims", "Squeeze"):
            kind = Kind.PASSES_ON
        flow.ops.append(Op(op.name, kind, _values(op.inputs), _values(op.outputs), in_loss))
    return flow


def _values(graph_tensors: Iterable[tf.Tensor]) -> list[Value]:
    values = []
    for tensor in graph_tensors:
        shape = tuple(tensor.shape.as_list()) if tensor.shape.is_fully_defined() else None
        values.append(Value(tensor.name, shape))
    return values


class Origin:
    """Which code made an op on JAX or PyTorch. Ops have no names there, so the stack must tell.

    Args:
        frames: The file and the function of each frame, innermost first.
        backend: The name of the backend's package.
    """

    def __init__(self, frames: Iterable[tuple[str, str]], backend: str) -> None:
        keras_folder = _folder("keras")
        passed_over = (_folder(backend), _folder(__name__.partition(".")[0]))
        #: The innermost function of the project's, or the loss of Keras's that holds the op.
        self.function = "the step"
        #: Whether the op is in Keras's code for any loss, which gives labels the outputs' rank.
        self.in_keras_loss = False
        self.in_elementwise_loss = False
        for file, function in frames:
            if file.startswith(keras_folder):
                if os.path.basename(os.path.dirname(file)) == "losses":
                    self.in_keras_loss = True
                if _ELEMENTWISE_LOSS.search(function):
                    self.function, self.in_elementwise_loss = function, True
                    break
            elif not file.startswith(passed_over) and not blame.is_standard_library(file):
                self.function = function
                break

    def op(self, name: str, kind: Kind, inputs: list[Value], outputs: list[Value]) -> Op:
        return Op(f"{self.function}/{name}", kind, inputs, outputs, self.in_elementwise_loss)


def _folder(package: str) -> str:
    return os.path.dirname(sys.modules[package].__file__ or "") + os.sep
